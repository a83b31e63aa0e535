"""Keeps the list of public names, which no later version may lose.

Run it with the module and the command on the paths. It fails if a listed name is gone, if a name is not listed yet, or
if a public declaration mentions an internal type. With --add it lists the new names.
"""

from __future__ import annotations

import argparse
import ast
import importlib
import inspect
import json
import pkgutil
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
LIST = ROOT / "tools" / "public_names.txt"

# A kind and a name, and then its parts: the parameters of a Python function, the ways to call a C++ one, a struct's
# fields, a field's type, or the flags of a command.
Names = dict[tuple[str, str], list[str]]
Declaration = dict[str, Any]

SCOPES = {"NamespaceDecl", "CXXRecordDecl", "EnumDecl"}
LEAVES = {"FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl", "FieldDecl", "VarDecl", "EnumConstantDecl"}
LEAVES |= {"TypeAliasDecl", "ConceptDecl", "FunctionTemplateDecl"}
ORDERED_KINDS = {"python", "c++-struct"}

# What every class has, or what only serves to make and print its objects.
UNLISTED_DUNDERS = {"__init__", "__new__", "__init_subclass__", "__repr__", "__getattr__", "__setattr__", "__del__"}
UNLISTED_DUNDERS |= {"__delattr__", "__getnewargs__", "__replace__", "__annotate__", "__annotate_func__"}
# Pickles name it.
KEPT_PRIVATE = [("gradine.tensor", "_unpickle")]
# Users get these from `dtypes`, and never make one.
NOT_CALLED = {"DType"}


def headers() -> list[str]:
    return sorted(path.relative_to(ROOT / "include").as_posix() for path in (ROOT / "include").rglob("*.h"))


def public_declarations(scope: Declaration, prefix: str) -> Iterator[tuple[str, Declaration]]:
    is_visible = scope.get("tagUsed") != "class"
    for member in scope.get("inner", []):
        if member.get("kind") == "AccessSpecDecl":
            is_visible = member["access"] != "private"
        if member.get("kind") == "FriendDecl":
            member = member.get("inner", [{}])[0]
        elif "parentDeclContextId" in member:  # the definition of what a class has declared
            continue
        name, kind = member.get("name"), member.get("kind")
        if not is_visible or name in (None, "internal") or member.get("isImplicit") or kind not in SCOPES | LEAVES:
            continue
        yield prefix + name.replace(" ", ""), member
        if kind in SCOPES:
            yield from public_declarations(member, f"{prefix}{name}::")


def cpp_declarations(source: str) -> Iterator[tuple[str, Declaration]]:
    command = ["clang++-19", "-std=c++20", f"-I{ROOT}/include", "-fsyntax-only", "-xc++", "-"]
    command += ["-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=gradine"]
    dump = subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout
    for namespace in re.split(r"^(?=\{)", dump, flags=re.MULTILINE)[1:]:
        yield from public_declarations(json.loads(namespace), "gradine::")


def cpp_parts(declaration: Declaration) -> list[str]:
    """A function has one for each number of arguments, so it may gain a parameter that has a default."""

    def type_of(typed: Declaration) -> str:
        return re.sub(r"\bconst\b|gradine::|std::|[ &]", "", typed["type"]["qualType"])

    inner, kind = declaration.get("inner", []), declaration["kind"]
    if kind == "CXXRecordDecl":
        return [name for name, member in public_declarations(declaration, "") if is_own_field(name, member)]
    if kind == "FieldDecl":
        return [type_of(declaration)]
    if kind not in ("FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl"):
        return []
    taken = [each for each in inner if each.get("kind") == "ParmVarDecl"]
    required = sum("init" not in each for each in taken)
    return [f"({','.join(map(type_of, taken[:count]))})" for count in range(required, len(taken) + 1)]


def is_own_field(name: str, member: Declaration) -> bool:
    return member["kind"] == "FieldDecl" and "::" not in name


def cpp_names(declarations: Iterable[tuple[str, Declaration]]) -> Names:
    names: Names = {}
    for name, declaration in declarations:
        parts = names.setdefault(("c++-struct" if declaration["kind"] == "CXXRecordDecl" else "c++", name), [])
        parts += [part for part in cpp_parts(declaration) if part not in parts]
    return names


def parameters(value: object) -> list[str]:
    if not inspect.isfunction(value) and not inspect.ismethod(value) and not inspect.isclass(value):
        return []
    try:
        listed = inspect.signature(value).parameters.values()
    except ValueError:  # it is compiled
        return []
    return [each.name for each in listed if each.name != "self" and not each.kind.name.startswith("VAR")]


def assigned_attributes(owner: type) -> Iterator[str]:
    """Those that its methods give `self`. Many are the names of saved tensors."""
    if not any(map(inspect.isfunction, vars(owner).values())) or issubclass(owner, tuple):
        return
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(owner)))):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self":
            yield node.attr


def members(value: object, owner: type) -> list[str]:
    ours = [each for each in (*owner.__mro__, type(owner)) if each.__module__.startswith("gradine")]
    inherited = {name for base in owner.__mro__ if base.__module__ == "builtins" for name in vars(base)}
    found = set(dir(value)) - inherited
    for each in ours:
        found |= {*vars(each), *inspect.get_annotations(each), *assigned_attributes(each)}
    methods = {name for each in ours for name, member in vars(each).items() if inspect.isroutine(member)}
    methods |= {"__call__"} if inspect.isfunction(owner.__call__) else set()
    dunders = {name for name in methods - UNLISTED_DUNDERS if name.startswith("__")}
    return sorted({name for name in found if not name.startswith("_")} | dunders)


def python_names() -> Iterator[tuple[str, list[str]]]:
    package = importlib.import_module("gradine")
    inner = [module.name for module in pkgutil.walk_packages(package.__path__, "gradine.") if "._" not in module.name]
    described = set()
    for module in map(importlib.import_module, ["gradine", *inner]):
        for name in module.__all__:
            value = getattr(module, name)
            is_first = id(value) not in described
            described.add(id(value))
            yield f"{module.__name__}.{name}", parameters(value) if is_first and name not in NOT_CALLED else []
            owner = value if inspect.isclass(value) else type(value)
            if not is_first or not owner.__module__.startswith("gradine"):
                continue
            for member in members(value, owner):
                is_operator = member.startswith("__") and member != "__call__"
                method = None if is_operator else getattr(owner, member, None)
                yield f"{module.__name__}.{name}.{member}", parameters(method)
    for path, name in KEPT_PRIVATE:
        yield f"{path}.{name}", parameters(getattr(importlib.import_module(path), name))


def commands(*words: str) -> Iterator[tuple[str, list[str]]]:
    text = subprocess.run([*words, "--help"], stdout=subprocess.PIPE, text=True, check=True).stdout
    flags = re.findall(r"^  (-[-\w,]+)", text, flags=re.MULTILINE)
    yield ".".join(words), sorted(",".join(flags).split(","))
    listed = text.partition("Subcommands:\n")[2].partition("\n\n")[0]
    for word in re.findall(r"^  (\w+)", listed, flags=re.MULTILINE):
        yield from commands(*words, word)


def settings() -> list[str]:
    """Those in the reference's tables that the library reads."""
    text = (ROOT / "docs" / "reference.md").read_text().partition("## Settings")[2].partition("\n## ")[0]
    documented = re.findall(r"`([A-Z_0-9]+)`", "".join(re.findall(r"^\|[^|]*", text, flags=re.MULTILINE)))
    sources = "".join(path.read_text() for path in (ROOT / "src").rglob("*.cpp"))
    return [name for name in documented if f'"{name}"' in sources]


def present_names() -> tuple[Names, list[str]]:
    """Also those whose declarations mention an internal type."""
    declarations = list(cpp_declarations("".join(f'#include "{header}"\n' for header in headers())))
    names: Names = {("header", header): [] for header in headers()}
    names |= cpp_names(declarations)
    names |= {("python", name): parts for name, parts in python_names()}
    names |= {("command", name): parts for name, parts in commands("gradine")}
    names |= {("setting", name): [] for name in settings()}
    return names, [name for name, each in declarations if "internal::" in each.get("type", {}).get("qualType", "")]


def read_names(text: str) -> Names:
    return {(kind, name): parts for kind, name, *parts in map(str.split, text.splitlines())}


def lost(listed: Names, present: Names) -> Iterator[str]:
    for (kind, name), parts in listed.items():
        if (kind, name) not in present:
            yield f"{kind} {name} is gone"
        elif missing := [part for part in parts if part not in present[kind, name]]:
            yield f"{kind} {name} has lost {', '.join(missing)}"
        elif kind in ORDERED_KINDS and present[kind, name][: len(parts)] != parts:
            yield f"{kind} {name} has changed its order"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--add", action="store_true", help="list the new names, unless one is lost")
    adds = parser.parse_args().add
    listed = read_names(LIST.read_text())
    present, leaks = present_names()
    faults = [*lost(listed, present), *(f"c++ {name} mentions an internal type" for name in leaks)]
    if adds and not faults:
        LIST.write_text("".join(" ".join([*key, *parts]) + "\n" for key, parts in sorted(present.items())))
    elif not faults:
        new = [" ".join(key) for key, parts in present.items() if listed.get(key) != parts]
        faults = [f"{name} is new: if it is to be kept for good, run tools/public_names.py --add" for name in new]
    print("\n".join(faults) or f"All {len(present)} public names are there.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
