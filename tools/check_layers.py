#!/usr/bin/env python3
"""Checks that each folder includes only what lies below it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may include itself and the folders of earlier rows, but not a neighbour in its row.
LAYERS = [
    ["gradine"],
    ["support"],
    ["ir"],
    ["symbolic"],
    ["kernel"],
    ["fusion", "codegen"],
    ["runtime"],
    ["sharding"],
    ["backends", "tensor"],
    ["distributed", "jit"],
    ["export", "viz"],
]
LEVELS = {folder: level for level, row in enumerate(LAYERS) for folder in row}

# These are written on the public API. Each may also include itself, the folders listed and these headers.
FOR_CLIENTS = {f"support/{name}.h" for name in ("arithmetic", "environment", "fail", "fail_file", "interrupt", "words")}
CLIENTS = {
    "nn": [],
    "io": [],
    "net": ["io"],
    "text": ["io"],
    "models": ["io", "net", "text"],
    "onnx": ["io"],
    "cli": ["io", "net", "text", "models", "onnx"],
    "bindings": ["io"],
}
# What a folder may take from one that is otherwise closed to it.
BORROWED = {
    "export": {"io/atomic_file.h", "io/folders.h"},
    "viz": {"io/atomic_file.h", "text/unicode.h"},
    "net": {"support/library.h"},
    "cli": {"backends/amd/isa/assembly.h", "support/process.h"},
    "nn": {"distributed/hooks.h", "tensor/handle.h"},
    "models": {"tensor/primitives.h"},
    "onnx": {
        *(f"tensor/{name}.h" for name in ("capture", "ops/common", "primitives", "relabel")),
        *(f"support/{name}.h" for name in ("fork_safe_mutex", "lru_cache")),
        "ir/origin.h",
    },
    "bindings": {"distributed/hooks.h", "ir/origin.h", "runtime/trace.h", "tensor/handle.h"},
}

# What an include path is relative to.
INCLUDE_ROOTS = ["include", "src", "python"]
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]')


def may_include(source: str, header: str) -> bool:
    """Both are paths as an include spells them, such as "ir/node.h"."""
    ours, theirs = source.split("/"), header.split("/")
    if ours[0] == theirs[0] == "backends":
        # The files directly in backends/ are what the back ends share, and what registers them.
        return len(ours) == 2 or len(theirs) == 2 or ours[1] == theirs[1]
    if theirs[0] in (ours[0], "gradine") or header in BORROWED.get(ours[0], ()):
        return True
    if ours[0] in CLIENTS:
        return header in FOR_CLIENTS or theirs[0] in CLIENTS[ours[0]]
    return theirs[0] in LEVELS and LEVELS[theirs[0]] < LEVELS[ours[0]]


def violations(root: Path) -> Iterator[str]:
    sources = {
        path.relative_to(root / include_root).as_posix(): path
        for include_root in INCLUDE_ROOTS
        for path in sorted((root / include_root).rglob("*"))
        if path.suffix in (".h", ".cpp", ".inc")
    }
    for source, path in sources.items():
        folder = source.split("/")[0]
        if folder not in LEVELS and folder not in CLIENTS:
            yield f"{path.relative_to(root)}: {folder} has no place in the layers of {Path(__file__).name}"
            continue
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            if not (match := INCLUDE.match(line)):
                continue
            quote, header = match.groups()
            if header in sources:
                if not may_include(source, header):
                    yield f"{path.relative_to(root)}:{number}: {folder} may not include {header}"
            elif quote == '"':
                yield f'{path.relative_to(root)}:{number}: "{header}" is not the "folder/file.h" of a header here'


def main() -> int:
    found = list(violations(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1]))
    print("\n".join(found) or "The folders' includes follow the layers.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
