"""Uses the copy of Gradine that pip installed into this interpreter's environment. check.sh runs it."""

import os
import platform
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import gradine
from gradine import Tensor, TinyJit, _core, nn

package = Path(gradine.__file__).parent
command = Path(sys.prefix) / "bin" / "gradine"


def output(*arguments):
    return subprocess.run(arguments, check=True, stdout=subprocess.PIPE, text=True).stdout


assert package.is_relative_to(sys.prefix), package

x = Tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
assert (x @ x + 1).numpy().tolist() == [[8.0, 11.0], [16.0, 23.0]]
(x * x).sum().backward()
assert x.grad.tolist() == [[2.0, 4.0], [6.0, 8.0]]
double = TinyJit(lambda t: t * 2)
assert [double(Tensor([i])).item() for i in range(4)] == [0, 2, 4, 6]

assert (package / "py.typed").is_file() and (package / "_core.pyi").is_file()
for documented in (gradine, Tensor, Tensor.conv2d, TinyJit, nn.Linear, nn.optim.Adam):
    assert documented.__doc__, documented

assert output(command, "--version") == f"gradine {metadata.version('gradine')}\n"
assert re.search(r"^test accuracy: \d", output(command, "train", "mnist", "--steps", "2"), re.MULTILINE)

linked = re.findall(r"lib(?:fmt|xxhash|LLVM)\S*", output("ldd", command, _core.__file__))
assert not linked, f"a wheel cannot count on {linked}"

# On x86-64 the same runs with neither LLVM nor a C compiler to be had.
if platform.machine() == "x86_64":
    os.environ.update(GRADINE_LLVM_PATH="/nonexistent", CC="/nonexistent", PATH="")
    assert "test accuracy" in output(command, "train", "mnist", "--steps", "2")
    assert output(sys.executable, "-c", "import gradine; print(gradine.Tensor([0.0]).double().cos().item())") == "1.0\n"
