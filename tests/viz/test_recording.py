"""What VIZ records, read back from the JSON in its page."""

import json
import os
import re
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import gradine
from gradine import GlobalCounters, Tensor, Variable

BUILD = Path(gradine.__file__).parents[2]
PAGE = "gradine-viz.html"
PRELUDE = "import os, signal, sys\nfrom gradine import *\n"
STAGES = ["tensor ops", "fused kernel", "decomposed", "loop nest", "legalised"]
SUM = "Tensor([1.0, 2.0, 3.0]).sum().item()"
TRAINING = """
    conv = nn.Conv2d(16, 16, 3, padding=1)
    optimizer = nn.optim.SGD(nn.state.get_parameters(conv), lr=0.1)
    images = Tensor([1.0] * 8192).reshape(2, 16, 16, 16).contiguous().realize()

    @TinyJit
    def step(x):
        optimizer.zero_grad()
        features = conv(x)
        loss = features.max_pool2d().softmax().square().sum()
        loss.backward()
        optimizer.step()
        return loss

    with Context(TRAINING=1):
        for _ in range(5):
            step(images).item()
    print(GlobalCounters.kernel_count, GlobalCounters.global_ops, GlobalCounters.global_mem)
"""


def run(folder, command, **environment):
    environment = {**os.environ, "DEV": "INTERP", "VIZ": "1", **environment}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace")


def python(folder, script, name="script.py", **environment):
    (folder / name).write_text(PRELUDE + textwrap.dedent(script))
    return run(folder, [sys.executable, name], **environment)


def read(page):
    (text,) = re.findall(r'<script type="application/json" id="recording">(.*?)</script>', page.read_text(), re.S)
    assert not set(text) & set("<>&")
    return json.loads(text)


def record(folder, script, **options):
    done = python(folder, script, **options)
    assert done.returncode == 0 and done.stderr.startswith(f"gradine: wrote {PAGE}\n"), done.stderr
    return read(folder / PAGE)


def origins(document, kernel=None):
    kernels = document["kernels"] if kernel is None else [kernel]
    return [document["origins"][number] for each in kernels for number in each["origins"]]


def details(document):
    return [json.loads(document["details"][kernel["detail"]]) for kernel in document["kernels"]]


def events(document, kind):
    """The device, start, duration and subject of each."""
    tracks = [(document["devices"][t["device"]]["name"], t["events"]) for t in document["tracks"] if t["kind"] == kind]
    return [(device, *flat[i : i + 3]) for device, flat in tracks for i in range(0, len(flat), 3)]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    done = python(folder, TRAINING, DEV="CPU", VIZ="2")
    assert (done.returncode, done.stderr) == (0, f"gradine: wrote {PAGE} and gradine-trace.json\n")
    return folder, [int(word) for word in done.stdout.split()]


@pytest.fixture(scope="module")
def training(trained):
    return read(trained[0] / PAGE)


def test_the_totals_are_those_of_the_counters(trained, training):
    kernels = training["kernels"]
    assert sum(kernel["calls"] for kernel in kernels) == trained[1][0] == len(events(training, "kernels"))
    assert [sum(kernel[key] for kernel in kernels) for key in ("flops", "bytes")] == trained[1][1:]
    assert [kernel["total"] for kernel in kernels] == sorted((kernel["total"] for kernel in kernels), reverse=True)
    for number, kernel in enumerate(kernels):
        times = sorted(duration for _, _, duration, what in events(training, "kernels") if what == number)
        assert sum(times) == pytest.approx(kernel["total"], abs=0.002 * len(times))
        assert times[(len(times) - 1) // 2] - 0.01 <= kernel["median"] <= times[len(times) // 2] + 0.01


def test_a_processor_has_a_roofline_whose_probe_is_not_recorded(training):
    (device,) = training["devices"]
    assert device["name"] == "CPU" and device["gflops"] > 0 and device["gbps"] > 0
    assert not any("512" in label for label in training["labels"] if label.startswith("compile"))
    assert training["memory"][0]["peak"] < 4 << 20


def test_kernels_name_their_ops_and_lines_and_those_of_the_forward_pass(training):
    assert all(kernel["origins"] for kernel in training["kernels"])
    found = {(o["op"].split(".")[-1], o["gradient"], o["function"], o["text"]) for o in origins(training)}
    layer = "Conv2d" if sys.version_info >= (3, 11) else "call"
    assert {(layer, gradient, "step", "features = conv(x)") for gradient in (False, True)} <= found
    assert ("step", False, "step", "optimizer.step()") in found
    assert {(op, gradient) for op, gradient, *_ in found} >= {("softmax", False), ("max_pool2d", True)}
    for origin in origins(training):
        assert Path(origin["file"]).read_text().splitlines()[origin["line"] - 1].strip() == origin["text"]


def test_each_kernel_has_its_stages_rewrites_and_code(training):
    for detail in details(training):
        assert [stage["name"] for stage in detail["stages"]] == STAGES
        assert all(stage["roots"] for stage in detail["stages"])
        assert all(operand < i for i, node in enumerate(detail["nodes"]) for operand in node[3:])
        passes = [rewrite for rewrite in detail["rewrites"] if rewrite["kind"] == "pass"]
        assert {"fuse", "lower"} <= {rewrite["name"] for rewrite in passes}
        assert all(first["after"] == second["before"] for first, second in zip(passes, passes[1:]))
        assert all(rewrite["before"] != rewrite["after"] for rewrite in detail["rewrites"])
        assert detail["source"] and "ret" in detail["disassembly"] and detail["source"] != detail["disassembly"]
    assert any(rewrite["kind"] == "rule" for detail in details(training) for rewrite in detail["rewrites"])


def test_the_timeline_and_the_trace_for_perfetto_agree(trained, training):
    everything = [event for kind in ("compiling", "kernels", "copies") for event in events(training, kind)]
    assert events(training, "compiling") and events(training, "copies")
    assert all(0 <= start <= start + duration <= training["duration"] + 0.01 for _, start, duration, _ in everything)
    trace = json.loads((trained[0] / "gradine-trace.json").read_text())["traceEvents"]
    assert sorted((e["ts"], e["dur"]) for e in trace if e["ph"] == "X") == sorted(e[1:3] for e in everything)
    assert [e["args"]["bytes"] for e in trace if e["ph"] == "C"] == training["memory"][0]["points"][1::2]


def test_a_scope_records_only_itself_even_of_kernels_that_were_compiled_before(tmp_path):
    script = """
        x = Tensor([1.0] * 1000).realize()
        x.sum().item(), x.max().item()
        with Context(VIZ=1):
            (x + x).realize()
            x.sum().item()
            x.sum().item()  # again
        x.max().item()
    """
    document = record(tmp_path, script, VIZ="0")
    lines = {kernel["calls"]: [o["text"] for o in origins(document, kernel)] for kernel in document["kernels"]}
    assert lines == {1: ["(x + x).realize()"], 2: ["x.sum().item()", "x.sum().item()  # again"]}
    assert all(detail["source"] for detail in details(document))
    assert document["devices"] == [{"name": "INTERP", "gflops": None, "gbps": None}]
    assert document["memory"][0]["peak"] >= 8000 > document["memory"][0]["points"][-1] >= 4000


def test_nothing_is_written_while_it_is_off(tmp_path):
    assert python(tmp_path, SUM, VIZ="0").stderr == ""
    assert os.listdir(tmp_path) == ["script.py"]


def test_counters_follow_the_sizes_that_are_launched():
    left, right = Tensor.ones(64, 32).contiguous().realize(), Tensor.ones(32, 8).contiguous().realize()
    for rows in (3, 64):
        GlobalCounters.reset()
        (left[: Variable("rows", 1, 64).bind(rows)] @ right).realize()
        assert GlobalCounters.global_ops == 2 * rows * 32 * 8
        assert GlobalCounters.global_mem == 4 * (rows * 32 + 32 * 8 + rows * 8)


def test_the_page_follows_them_too(tmp_path):
    script = """
        x = Tensor([1.0] * 100)
        for size in (3, 10):
            x[: Variable("size", 1, 100).bind(size)].sum().item()
    """
    (kernel,) = record(tmp_path, script)["kernels"]
    assert (kernel["calls"], kernel["flops"], kernel["bytes"]) == (2, 13, 4 * 15)


@pytest.mark.parametrize(
    ("device", "source", "disassembly"),
    [("CPU:LLVM", "define", "ret"), ("MOCK+AMD:RDNA3", "s_endpgm", "s_endpgm"), ("NULL:PTX", ".entry", None)],
)
def test_a_device_shows_its_own_code(tmp_path, device, source, disassembly):
    document = record(tmp_path, SUM, DEV=device)
    (detail,) = details(document)
    assert source in detail["source"]
    assert disassembly in detail["disassembly"] if disassembly else detail["disassembly"] == ""
    if device != "CPU:LLVM":
        assert all(each["gflops"] is None for each in document["devices"])
        copies = {document["labels"][what] for *_, what in events(document, "copies")}
        assert {"copy 12 bytes from the host", "copy 4 bytes to the host"} <= copies


def test_a_schedule_that_was_searched_for_is_the_one_shown(tmp_path):
    script = "x = Tensor([[1.0] * 64] * 64)\n(x @ x).realize()"
    options = {"DEV": "CPU", "BEAM": "1", "BEAM_SECONDS": "1", "XDG_CACHE_HOME": str(tmp_path)}
    assert python(tmp_path, script, **options).returncode == 0
    document = read(tmp_path / PAGE)
    assert all(detail["source"] for detail in details(document))
    assert any(label.startswith("search") for label in document["labels"])


def test_each_device_of_a_set_and_each_thread_is_recorded(tmp_path):
    script = """
        import threading
        def work():
            with Context(VIZ=1):
                x = Tensor([[1.0] * 4] * 4).shard(("INTERP:1", "INTERP:2"), axis=0)
                (x @ x.T).exp().realize()
        threads = [threading.Thread(target=work) for _ in range(3)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
    """
    document = record(tmp_path, script, VIZ="0")
    for device in ("INTERP:1", "INTERP:2"):
        own = [kernel for kernel in document["kernels"] if document["devices"][kernel["device"]]["name"] == device]
        calls = [kernel["calls"] for kernel in own if "matmul" in {o["op"] for o in origins(document, kernel)}]
        assert calls and sum(calls) % 3 == 0
    for track in document["tracks"]:
        starts, durations = track["events"][0::3], track["events"][1::3]
        assert all(start + time <= later + 0.001 for start, time, later in zip(starts, durations, starts[1:]))


def test_an_onnx_operation_is_an_origin_in_python_and_in_the_command(tmp_path):
    script = """
        from onnx import TensorProto, helper, save
        from gradine.nn.onnx import OnnxRunner
        x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [3]) for name in "xy")
        graph = helper.make_graph([helper.make_node("Exp", ["x"], ["y"], name="growth")], "graph", [x], [y])
        save(helper.make_model(graph), "model.onnx")
        OnnxRunner("model.onnx")({"x": Tensor([1.0, 2.0, 3.0])})["y"].realize()
    """
    assert ("Exp growth", 9) in {(origin["op"], origin["line"]) for origin in origins(record(tmp_path, script))}
    (tmp_path / PAGE).unlink()
    np.save(tmp_path / "x.npy", np.ones(3, np.float32))
    assert run(tmp_path, [BUILD / "gradine", "run", "model.onnx", "--input", "x=x.npy"]).returncode == 0
    assert "Exp growth" in {origin["op"] for origin in origins(read(tmp_path / PAGE))}


def test_a_program_in_cpp_names_its_ops_and_lines(tmp_path):
    done = run(tmp_path, [BUILD / "gradine_recorded"], DEV="CPU")
    assert (done.returncode, done.stderr) == (0, f"gradine: wrote {PAGE}\n")
    document = read(tmp_path / PAGE)
    found = {(o["op"], o["gradient"], o["function"], o["text"]) for o in origins(document)}
    line = "const gradine::Tensor product = weights.matmul(weights);"
    assert {("Tensor::matmul", gradient, "main", line) for gradient in (False, True)} <= found
    assert document["devices"][0]["gflops"] > 0


@pytest.mark.parametrize(
    ("ending", "status"),
    [("1 / 0", 1), ("signal.signal(2, signal.default_int_handler)\nsignal.raise_signal(2)", -signal.SIGINT)],
)
def test_it_is_written_after_an_exception_or_ctrl_c(tmp_path, ending, status):
    assert python(tmp_path, f"{SUM}\n{ending}").returncode == status
    assert len(read(tmp_path / PAGE)["kernels"]) == 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("flags", [[], ["--checkpoint", "run"]], ids=["interrupted", "saved"])
def test_the_command_writes_it_before_it_dies_of_a_signal(tmp_path, stop, flags):
    command = [BUILD / "gradine", "train", "bert", "--layers", "1", "--steps", "100000", "--eval-every", "1", *flags]
    environment = {**os.environ, "VIZ": "1"}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True) as training:
        assert any(line.startswith("step 1 ") for line in training.stdout)
        training.send_signal(stop)
        training.communicate()
    assert training.returncode == -stop
    assert any(origin["gradient"] for origin in origins(read(tmp_path / PAGE)))


def test_a_forked_child_writes_nothing(tmp_path):
    script = f"""
        {SUM}
        if os.fork() == 0:
            sys.exit({SUM} != 6)
        print(os.wait()[1], os.listdir())
    """
    assert python(tmp_path, script).stdout == "0 ['script.py']\n"
    assert read(tmp_path / PAGE)["kernels"][0]["calls"] == 1


def test_a_rank_has_its_number_in_the_name(tmp_path):
    python(tmp_path, SUM, VIZ="2", OMPI_COMM_WORLD_RANK="1", OMPI_COMM_WORLD_SIZE="2", OMPI_COMM_WORLD_LOCAL_RANK="1")
    assert sorted(os.listdir(tmp_path)) == ["gradine-trace.rank1.json", "gradine-viz.rank1.html", "script.py"]


def test_a_failure_to_write_is_a_warning(tmp_path):
    (tmp_path / PAGE).mkdir()
    done = python(tmp_path, SUM)
    assert done.returncode == 0 and done.stderr.startswith("gradine: warning:") and PAGE in done.stderr


def test_any_text_stays_text(tmp_path):
    line = SUM + '  # </script><!-- "\\ \t& é \u2028.'
    (origin,) = origins(record(tmp_path, line, name=os.fsdecode(b"<b>\xff\x01.py")))
    assert origin["text"] == line and origin["file"].endswith("<b>\ufffd\x01.py")


def test_past_the_bound_events_are_dropped_and_totals_stay_exact(tmp_path):
    script = """
        @TinyJit
        def chain(x):
            for _ in range(100):
                x = (x.flip(0) + x).contiguous()
            return x
        x = Tensor([1.0, 2.0])
        for _ in range(2500):
            chain(x).realize()
        print(GlobalCounters.kernel_count)
    """
    launches = int(python(tmp_path, script, DEV="NULL", VIZ="2").stdout)
    document = read(tmp_path / PAGE)
    assert sum(kernel["calls"] for kernel in document["kernels"]) == launches >= 250_000
    assert document["dropped"]["events"] >= launches - len(events(document, "kernels")) >= 50_000
    assert all(path.stat().st_size < 32e6 for path in tmp_path.iterdir())


def test_past_the_bound_memory_is_thinned_out_and_keeps_its_peaks_and_its_end(tmp_path):
    script = """
        def hold(elements):
            return Tensor.ones(elements).contiguous().realize()
        hold(3000)
        for _ in range(40_000):
            hold(16)
        kept = hold(2000)
    """
    levels = record(tmp_path, script, DEV="NULL")["memory"][0]["points"][1::2]
    assert len(levels) <= 50_000 and max(levels) >= 12_000
    assert 8000 <= max(levels[-5:]) < 12_000
