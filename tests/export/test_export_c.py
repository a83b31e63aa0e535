import ctypes
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from export_cases import CASES, assert_same, normal, weight
from exported_c import WARNINGS, Model, run

from gradine import Context, Tensor, Variable, export_c

JOB = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int)
PARALLEL_FOR = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, JOB, ctypes.c_void_p)

# What it is planned for, the compiler, and what that may use: without -march, no more than every such processor has.
BUILDS = [
    (None, "gcc", ["-O2", "-march=native"]),
    ("avx512", "clang-19", ["-O1", "-std=c11"]),
    pytest.param(None, "clang-19", ["-O2", "-march=native"], marks=pytest.mark.full),
    pytest.param("avx2", "gcc", ["-O2", "-std=c11"], marks=pytest.mark.full),
    pytest.param("neon", "gcc", ["-O2", "-march=native"], marks=pytest.mark.full),
    pytest.param("x86-64", "clang", ["-O2", "-march=native"], marks=pytest.mark.full),
]


def check(model, case):
    for call, expected in zip(case.calls, case.outcomes()):
        assert_same(model.run(call.arrays, call.sizes), expected)


@pytest.mark.parametrize(("arch", "compiler", "flags"), BUILDS, ids=lambda value: "".join(value or "host"))
@pytest.mark.parametrize("name", CASES)
def test_it_does_what_the_function_does(name, arch, compiler, flags, tmp_path):
    case = CASES[name]()
    export_c(case.function, case.examples(), tmp_path, arch=arch)
    model = Model(tmp_path, compiler, flags)
    assert model.load() is None
    check(model, case)


def test_loading_again_resets_the_state_and_a_cache_is_written_in_place(tmp_path):
    case = CASES["cache_at_a_position"]()
    export_c(case.function, case.examples(), tmp_path)
    assert "memcpy" not in (tmp_path / "model.c").read_text().partition("model_status model_run")[2]
    model = Model(tmp_path)
    for _ in range(2):
        model.load()
        check(model, CASES["cache_at_a_position"]())


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    """Six equal layers, planned for four threads."""
    folder, x = tmp_path_factory.mktemp("layers"), normal(96, 128)
    weights = [weight(128, 128, seed=seed) for seed in range(6)]

    def function(x):
        return x.sequential([lambda x, w=w: (x @ (w * 2).tanh().T).relu() for w in weights])

    export_c(function, Tensor(x), folder, threads=4)
    return folder, x, [x.ravel(), function(Tensor(x)).numpy().ravel()]


def test_equal_kernels_appear_once_and_work_on_weights_is_done_at_load(layers):
    source = (layers[0] / "model.c").read_text()
    kernels = re.findall(r"^static KERNEL\(\w+\)(.*?)^}", source, re.MULTILINE | re.DOTALL)
    load, _, call = source.partition("model_status model_load")[2].partition("model_status model_run")
    assert len(set(kernels)) == len(kernels) < 6
    assert call.count("LAUNCH") == 6 and load.count("LAUNCH") >= 6
    assert "weights +" not in call


def test_it_needs_no_allocator_and_no_threads_and_defines_only_its_own_names(layers):
    run("gcc", "-O1", "-fno-stack-protector", "-c", layers[0] / "model.c", "-o", layers[0] / "model.o")
    assert set(run("nm", "-uj", layers[0] / "model.o").split()) <= {"memcmp", "memcpy", "memset"}
    defined = run("nm", "-gj", "--defined-only", layers[0] / "model.o").split()
    assert defined == ["model_load", "model_message", "model_run"]
    run("g++", *WARNINGS, "-pedantic", "-fsyntax-only", "-x", "c++", layers[0] / "model.h")


def test_it_runs_on_the_callers_threads_in_any_order(layers):
    folder, x, expected = layers
    counts = []

    @PARALLEL_FOR
    def parallel_for(_pool, count, job, context):
        counts.append(count)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda index: job(context, index), reversed(range(count))))

    model = Model(folder)
    model.load(parallel_for=parallel_for)
    assert_same(model.run([x]), expected)
    assert max(counts) == model.number("THREADS") == 4


POOL_DRIVER = """
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include "model.h"

static char weights[MODEL_WEIGHTS_BYTES];
static float input[MODEL_INPUT0_COUNT], alone[MODEL_OUTPUT0_COUNT];

static void* call(void* threaded) {
  void* workspace = malloc(MODEL_WORKSPACE_BYTES);
  float* output = threaded ? malloc(sizeof alone) : alone;
  if (model_load(workspace, MODEL_WORKSPACE_BYTES, weights, sizeof weights, threaded ? model_pthreads : 0, 0)) abort();
  for (int i = 0; i < (threaded ? 3 : 1); ++i) {
    if (model_run(workspace, input, output) || memcmp(output, alone, sizeof alone)) abort();
    if (i == 0) usleep(50000);
    if (i == 1) model_stop_pthreads();
  }
  free(workspace);
  if (threaded) free(output);
  return 0;
}

int main(void) {
  if (!fread(weights, sizeof weights, 1, stdin) || !fread(input, sizeof input, 1, stdin)) abort();
  call(0);
  pthread_t other;
  pthread_create(&other, 0, call, "threaded");
  call("threaded");
  pthread_join(other, 0);
  model_stop_pthreads();
}
"""


@pytest.mark.parametrize("sanitizer", ["thread", "address,undefined"])
def test_its_own_pool_gives_the_same_bits_to_two_callers_and_can_sleep_and_stop(layers, sanitizer, tmp_path):
    folder, x, _ = layers
    (tmp_path / "main.c").write_text(POOL_DRIVER)
    flags = ["-O1", "-march=native", f"-fsanitize={sanitizer}", "-fno-sanitize-recover", "-DMODEL_PTHREADS", "-pthread"]
    run("gcc", *WARNINGS, *flags, "-I", folder, tmp_path / "main.c", folder / "model.c", "-o", tmp_path / "main")
    assert run(tmp_path / "main", stdin=(folder / "model.weights").read_bytes() + x.tobytes()) == ""


def test_it_takes_only_its_own_weights(tmp_path):
    def export(folder, w, factor):
        export_c(lambda x: x * w * factor, Tensor([1.0, 2.0]), tmp_path / folder)
        return np.fromfile(tmp_path / folder / "model.weights", np.uint8)

    own = export("own", Tensor([3.0, 4.0]), 2)
    model, x = Model(tmp_path / "own"), [np.array([1, 2], np.float32)]
    assert own[:16].tobytes() == b"GRADINEW\1\0\0\0\0\0\0\0"
    assert "has not made this workspace ready" in model.run(x)
    assert "smaller than" in model.load(workspace_bytes=model.number("WORKSPACE_BYTES") - 1)
    assert "not a weights file" in model.load(own[:63])
    assert "not a weights file" in model.load(own[::-1].copy())
    assert "another version" in model.load(np.concatenate([own[:8], [2], own[9:]]).astype(np.uint8))
    assert "other code" in model.load(export("other", Tensor([3.0, 4.0]), 3))
    assert model.load(export("trained", Tensor([5.0, 6.0]), 2)) is None
    assert np.frombuffer(model.run(x)[1], np.float32).tolist() == [10, 24]
    assert "cut short" in model.load(own[:-1])
    assert "has not made this workspace ready" in model.run(x)


def test_sizes_with_any_names_and_expressions_are_checked(tmp_path):
    a, b = Variable('*/ "); #error\n`${x}`\\', 0, 9), Variable("int", -4, 4)
    x = np.arange(8, dtype=np.float32)
    held = Variable("held", 0, 3).bind(2)

    def function(x, start, shift):
        return x[start // 2 + shift % 3 + held : start // 2 + shift % 3 + held + 2]

    export_c(function, (Tensor(x), a.bind(1), b.bind(0)), tmp_path, name="Net_2")
    model = Model(tmp_path, name="Net_2")
    assert "int64_t size0_error_x /* from 0 to 9 */" in model.header
    model.load()
    for start, shift in np.ndindex(10, 9):
        first = start // 2 + (shift - 4) % 3 + 2
        expected = [x, x[first : first + 2]] if first + 2 <= 8 else "a size is out of range"
        assert_same(model.run([x], [start, shift - 4]), expected)


@pytest.mark.parametrize(("arch", "flags"), [("avx512", ["-march=x86-64-v4"]), ("neon", [])])
def test_the_instructions_of_other_processors_build(arch, flags, tmp_path):
    w = weight(40, 40)
    export_c(lambda x: (x @ w).sqrt().floor().pad((0, 1)).half(), Tensor(normal(9, 40)), tmp_path, arch=arch)
    triple, instruction = ("aarch64-linux-gnu", "fmla") if arch == "neon" else ("x86_64-linux-gnu", r"vfmadd\w+.*zmm")
    for compiler in ([f"{triple}-gcc"], ["clang-19", f"--target={triple}"]):
        assert re.search(instruction, run(*compiler, *WARNINGS, *flags, "-O2", "-S", tmp_path / "model.c", "-o", "-"))


@pytest.mark.parametrize("device", ["INTERP:GPU", "CPU:C"])
def test_the_files_do_not_depend_on_where_the_tensors_are(device, tmp_path):
    def export(folder):
        w = weight(8, 8)
        export_c(lambda x: x @ w, Tensor(normal(4, 8)), tmp_path / folder)
        return {file.name: file.read_bytes() for file in (tmp_path / folder).iterdir()}

    with Context(DEV=device, BEAM=1):
        there = export("there")
    assert there == export("here") and sorted(there) == ["model.c", "model.h", "model.weights"]


@pytest.mark.full
def test_resnet50_builds_without_warnings_in_under_a_megabyte_and_gives_the_jits_results():
    report = run(sys.executable, Path(__file__).parents[2] / "bench" / "export.py", "--turns", "0")
    sizes = [int(size.replace(",", "")) for size in re.findall(r"has ([\d,]+) bytes", report)]
    assert len(sizes) == 3 and max(sizes) < 1_000_000 and report.count("results differ") == 2


@pytest.mark.full
@pytest.mark.parametrize("arch", ["x86-64", "avx2", "avx512", "neon"])
def test_resnet50s_source_is_under_a_megabyte_for_any_vector_unit(arch, tmp_path):
    program = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parents[2] / "bench")!r})
import engines, gradine, layers, workloads
engine = engines.Lazy("gradine")
work = workloads.WORKLOADS["resnet50"](layers.Layers(engine))
gradine.export_c(work.forward, [engine.tensor(array) for array in work.inputs()], sys.argv[1], arch="{arch}")
"""
    run(sys.executable, "-c", program, tmp_path)
    assert (tmp_path / "model.c").stat().st_size < 1_000_000
