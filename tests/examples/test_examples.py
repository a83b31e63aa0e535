"""The programs in examples/ that download nothing. tests/published runs the others."""

import re
import subprocess
import sys
from pathlib import Path

from gradine import _core

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def assert_learns_and_restores(command, folder):
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    trained, restored = re.findall(r"accuracy ([\d.]+)%", output)
    assert float(trained) > 95 and restored == trained and (folder / "mlp.safetensors").exists()


def test_training_in_python(tmp_path):
    assert_learns_and_restores([sys.executable, EXAMPLES / "train_mlp.py"], tmp_path)


def test_every_cpp_example_builds_against_an_install_and_training_works(tmp_path):
    prefix, build = tmp_path / "prefix", tmp_path / "build"
    subprocess.run(["cmake", "--install", Path(_core.__file__).parents[2], "--prefix", prefix], check=True)
    subprocess.run(["cmake", "-S", EXAMPLES, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}"], check=True)
    subprocess.run(["cmake", "--build", build], check=True)
    assert [source.name for source in EXAMPLES.glob("*.cpp") if not (build / source.stem).exists()] == []
    assert_learns_and_restores([build / "train_mlp"], tmp_path)
