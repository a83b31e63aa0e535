import runpy
import subprocess
import sys
from pathlib import Path

import pytest

TOOL = Path(__file__).parents[2] / "tools" / "public_names.py"


def test_no_public_name_is_lost_or_added_by_accident():
    result = subprocess.run([sys.executable, TOOL], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("present", "complaints"),
    [
        ("python f x y\ncommand g --a --b", []),
        ("python f x y z\ncommand g --a --aa --b\npython new", []),
        ("command g --a --b", ["python f is gone"]),
        ("python f x\ncommand g --b", ["python f has lost y", "command g has lost --a"]),
        ("python f y x\ncommand g --a --b", ["python f has changed its order"]),
    ],
)
def test_what_counts_as_a_loss(present, complaints):
    tool = runpy.run_path(TOOL)
    listed = tool["read_names"]("python f x y\ncommand g --a --b")
    assert list(tool["lost"](listed, tool["read_names"](present))) == complaints


@pytest.mark.parametrize(
    ("before", "after", "is_kept"),
    [
        ("void f(int a);", "void f(int b, bool more = true);", True),
        ("void f(int a);", "void f(int a, bool more);", False),
        ("void f(int a = 1);", "void f(int a);", False),
        ("void f(int a); void f(double a);", "void f(int a);", False),
        ("struct S { int a, b; };", "struct S { int a, b, c; };", True),
        ("struct S { int a, b; };", "struct S { int b, a; };", False),
        ("struct S { int a; };", "struct S { bool a; };", False),
        ("class S { int a; };", "class S {};", True),
    ],
)
def test_a_change_to_a_header_is_a_loss_if_it_can_break_a_caller(before, after, is_kept):
    tool = runpy.run_path(TOOL)
    listed, present = (
        tool["cpp_names"](tool["cpp_declarations"](f"namespace gradine {{ {text} }}")) for text in (before, after)
    )
    assert listed and (list(tool["lost"](listed, present)) == []) == is_kept
