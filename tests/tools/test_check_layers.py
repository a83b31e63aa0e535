import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "tools" / "check_layers.py"


def check(root, source, header):
    for path, text in [(header, ""), (source, f'#include <vector>\n#include "{header.split("/", 1)[1]}"\n')]:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    return subprocess.run([sys.executable, SCRIPT, root], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("src/jit/a.cpp", "src/ir/b.h"),
        ("src/support/a.cpp", "include/gradine/b.h"),
        ("src/backends/registry.cpp", "src/backends/cpu/b.h"),
        ("src/backends/cpu/a.cpp", "src/backends/shared.h"),
        ("src/cli/a.cpp", "src/models/b.h"),
        ("python/bindings/a.cpp", "src/support/fail.h"),
    ],
)
def test_an_edge_to_a_lower_layer_passes(tmp_path, source, header):
    assert check(tmp_path, source, header).returncode == 0


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("src/ir/a.cpp", "src/kernel/b.h"),
        ("src/fusion/a.cpp", "src/codegen/b.h"),
        ("src/tensor/a.cpp", "src/backends/cpu/b.h"),
        ("src/backends/interp/a.cpp", "src/backends/cpu/b.h"),
        ("src/nn/a.cpp", "src/support/thread_pool.h"),
        ("src/jit/a.cpp", "src/nn/b.h"),
        ("include/gradine/a.h", "src/support/fail.h"),
    ],
)
def test_any_other_edge_is_named(tmp_path, source, header):
    result = check(tmp_path, source, header)
    assert result.returncode == 1
    assert result.stdout.startswith(f"{source}:2:")


def test_a_new_folder_must_be_given_a_layer(tmp_path):
    assert "extras has no place" in check(tmp_path, "src/extras/a.cpp", "src/ir/b.h").stdout
