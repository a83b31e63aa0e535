"""CPU:C: what compilers and sanitizers find in its kernels, and how it finds a compiler."""

import os
import platform
import shutil
import subprocess
import sys

import pytest
import small_programs
from corpus import snippet_kernels, workload_kernels, workload_names

from gradine import Device

STRICT = "-Wall -Werror"
ADD_ONE = "from gradine import Tensor; assert (Tensor([1, 2, 3]) + 1).tolist() == [2, 3, 4]"
# Each op that has an instruction of its own on some processor, and a masked load and store.
INSTRUCTIONS = """
x = Tensor(np.ones((64, 67), np.float32))
Tensor.realize((x.sqrt() + x.floor() + x.trunc() + x.round() + x.exp()).half(), x.half().realize().float().pad((3, 2)))
(x.double() @ x.double().T).realize()
"""


def python(*arguments, **variables):
    variables = os.environ | {"GRADINE_DEV": "CPU:C"} | {name: str(value) for name, value in variables.items()}
    return subprocess.run([sys.executable, *arguments], env=variables, capture_output=True, text=True)


def installed(program):
    assert shutil.which(program), f"install {program}"
    return program


def succeeds(done):
    assert done.returncode == 0, done.stderr[-4000:]


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_kernels_are_right_without_warnings_or_undefined_behaviour(compiler):
    traps = "-fsanitize=undefined -fsanitize-undefined-trap-on-error"
    succeeds(python(small_programs.__file__, *small_programs.PROGRAMS, CC=f"{installed(compiler)} {STRICT} {traps}"))


@pytest.fixture(scope="module")
def address_sanitizer():
    """In its form for operating systems, it adds only calls to the code, which our loader can resolve."""
    libraries = [
        subprocess.check_output([installed("gcc"), f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    return {
        "CC": "gcc -fsanitize=kernel-address -fno-sanitize-recover=kernel-address",
        "LD_PRELOAD": " ".join(libraries),
        "ASAN_OPTIONS": "detect_leaks=0",
    }


def test_kernels_stay_within_their_memory(address_sanitizer):
    succeeds(python(small_programs.__file__, *small_programs.PROGRAMS, **address_sanitizer))


def test_the_sanitizer_would_notice_a_stray_read(address_sanitizer):
    program = """
import numpy as np
from gradine import Tensor
short = np.ones(960, np.float32)  # whole vectors, since a read across the end has another name
(Tensor.from_blob(short.ctypes.data, (1024,), dtype="float32", device="CPU:C") + 1).realize()
"""
    assert "heap-buffer-overflow" in python("-c", program, **address_sanitizer).stderr


@pytest.mark.parametrize("architecture", ["x86-64", "avx2", "avx512", "neon"])
def test_both_renderers_compile_for_each_architecture(architecture):
    for compiler in ("gcc", "clang-19"):
        program = f"import numpy as np\nfrom gradine import Tensor\n{INSTRUCTIONS}"
        succeeds(python("-c", program, GRADINE_DEV=f"NULL:C:{architecture}", CC=f"{installed(compiler)} {STRICT}"))
    assert all("define void" in kernel.source for kernel in snippet_kernels(f"NULL:LLVM:{architecture}", INSTRUCTIONS))


def test_the_least_architecture_gives_the_same_values():
    device = "CPU:C:" + ("X86-64" if platform.machine() == "x86_64" else "NEON")
    assert Device.canonicalize(device.lower()) == device
    succeeds(python(small_programs.__file__, "products", "reductions", GRADINE_DEV=device))


@pytest.mark.full
@pytest.mark.parametrize("workload", workload_names())
def test_a_workload_compiles_without_warnings(workload, tmp_path):
    sources = []
    for number, kernel in enumerate(workload_kernels("NULL:C", [workload])):
        sources.append(tmp_path / f"{number}_{kernel.name}.c")
        sources[-1].write_text(kernel.source)
    for compiler in ("gcc", "clang-19"):
        command = [installed(compiler), *STRICT.split(), "-march=native", "-fsyntax-only", *sources]
        succeeds(subprocess.run(command, capture_output=True, text=True))


def test_a_missing_compiler_says_what_to_do(tmp_path):
    assert "install gcc or clang" in python("-c", ADD_ONE, PATH=tmp_path, CC="").stderr
    assert "'no-such-cc', which CC names" in python("-c", ADD_ONE, CC="no-such-cc -O1").stderr


def test_a_compilers_complaint_is_raised():
    assert "no-such-option" in python("-c", ADD_ONE, CC="cc --no-such-option").stderr.partition("failed:")[2]


def test_objects_are_kept_and_bad_ones_cost_only_time(tmp_path):
    compiler, log = tmp_path / "counting-cc", tmp_path / "log"
    compiler.write_text(f'#!/bin/sh\necho >> "{log}"\nexec cc "$@"\n')
    compiler.chmod(0o700)

    def compilations(options=""):
        log.write_text("")
        succeeds(python("-c", ADD_ONE, CC=f"{compiler} {options}", XDG_CACHE_HOME=tmp_path))
        return len(log.read_text())

    assert [compilations(), compilations(), compilations("-g")] == [1, 0, 1]
    for entry in tmp_path.glob("gradine/kernels/*/*"):
        entry.write_bytes(b"garbage")
    assert [compilations(), compilations()] == [1, 0]
