import subprocess
from pathlib import Path

import pytest

from gradine import _core


@pytest.fixture(scope="session")
def built_examples(tmp_path_factory):
    """The folder of the C++ examples, built against an install."""
    folder = tmp_path_factory.mktemp("examples")
    for arguments in (
        ["--install", Path(_core.__file__).parents[2], "--prefix", folder / "prefix"],
        ["-S", Path(__file__).parents[2] / "examples", "-B", folder, f"-DCMAKE_PREFIX_PATH={folder}/prefix"],
        ["--build", folder, "--parallel"],
    ):
        subprocess.run(["cmake", *arguments], check=True)
    return folder
