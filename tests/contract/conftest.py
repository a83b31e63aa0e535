import os
import subprocess
import sys

import pytest

from gradine import Tensor, TinyJit


@pytest.fixture(autouse=True)
def seeded():
    Tensor.manual_seed(0)


@pytest.fixture(params=["plain", "jitted"])
def maybe_jit(request):
    """Runs a test once with a decorator that does nothing, and once with TinyJit."""
    return TinyJit if request.param == "jitted" else lambda function: function


@pytest.fixture
def python():
    """Runs a program in a new process with more environment variables, and gives what it printed."""

    def run(program, **environment):
        command = [sys.executable, "-W", "ignore", "-c", f"from gradine import *\n{program}"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60, env=os.environ | environment)
        assert result.returncode == 0, result.stderr
        return (result.stdout + result.stderr).strip()

    return run
