"""PyTorch's formats, written here opcode by opcode. tests/peers has files from PyTorch itself."""

import argparse
import collections
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from made_files import GRID, STATE, Opcodes, call, checkpoint, legacy_checkpoint, named, opcodes, view, zipped

from gradine import GlobalCounters, Tensor
from gradine.nn.state import load, torch_load

FORMATS = {
    "zip": checkpoint,
    "big-endian": lambda value: checkpoint(value, "big"),
    "compressed": lambda value: checkpoint(value, compression=zipfile.ZIP_DEFLATED),
    "legacy": legacy_checkpoint,
}


def loaded(value):
    return torch_load(Tensor(checkpoint(value)))


@pytest.mark.parametrize("make", FORMATS.values(), ids=FORMATS)
def test_strides_and_offsets_load_with_no_kernel(tmp_path, make):
    views = [view((2, 3), (3, 1)), view((3, 2), (1, 3)), view((2,), (3,), 2), view((), (), 4), view((0, 2), (2, 1), 9)]
    (path := tmp_path / "model.pt").write_bytes(make([*views, view((2, 2), (1, 1))]))
    GlobalCounters.reset()
    expected = [GRID.tolist(), GRID.T.tolist(), [2, 5], 4, [], [[0, 1], [1, 2]]]
    assert [tensor.tolist() for tensor in torch_load(path)] == expected
    assert GlobalCounters.kernel_count == 0


def test_a_stride_of_zero_takes_no_memory():
    vast = loaded(view((1 << 40, 3), (0, 2)))
    assert vast[12345].tolist() == [0, 2, 4]


def test_tied_weights_are_one_tensor():
    first, second = loaded([view((6,), (1,)), view((6,), (1,))])
    first.assign(Tensor.ones(6))
    assert second.tolist() == [1] * 6


def test_torch_load_keeps_the_nesting_and_load_joins_the_names():
    assert loaded(STATE)["inner"]["step"] == 7
    assert list(load(Tensor(checkpoint({**STATE, 3: [None, view((), ())]})))) == ["w", "inner.t", "3.1"]
    assert list(load(Tensor(checkpoint(view((), ()))))) == ["tensor"]
    with pytest.raises(ValueError, match=r"has 'inner\.t' twice"):
        load(Tensor(checkpoint({**STATE, "inner.t": view((), ())})))


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_plain_data_in_every_protocol(protocol):
    shared = ["é" * 300, b"\0\xff", b""]
    plain = {
        "numbers": [None, True, False, 0, 255, 256, -1, 1 << 31, -(1 << 40), 1 << 63, -(1 << 100), 0.1],
        "containers": [(), (1,), (1, 2), (1, 2, 3), (1, 2, 3, 4), {1, 2}, shared, shared, list(range(1500))],
        (1, 2): [collections.OrderedDict(a=1), collections.Counter("aab"), collections.defaultdict(list, a=[1])],
        "numpy": [np.float64(0.1), np.float32(2), np.int8(-3), np.uint64(2**64 - 1), np.True_],
    }
    others = [argparse.Namespace(rate=1), Path("/a/b"), Path("c")]
    got = torch_load(Tensor(zipped({"m/data.pkl": pickle.dumps([plain, others], protocol)})))
    assert got == [plain, [{"rate": 1}, "/a/b", "c"]]


def test_numpy_arrays_become_tensors():
    arrays = [GRID, GRID.T, GRID.astype(">i2")]
    got = torch_load(Tensor(zipped({"m/data.pkl": pickle.dumps(arrays, 2)})))
    assert [tensor.tolist() for tensor in got] == [array.tolist() for array in arrays]


@pytest.mark.parametrize("make", [checkpoint, legacy_checkpoint])
def test_a_pickle_that_would_run_code_runs_nothing_and_is_refused_by_name(tmp_path, make):
    trace = tmp_path / "trace"
    making = call("os", "mkdir", str(trace))
    hidden = Opcodes(making + b"0" + opcodes(STATE))
    by_stack = Opcodes(opcodes("os") + opcodes("mkdir") + b"\x93" + opcodes((str(trace),)) + b"R")
    for value in (making, {**STATE, "extra": making}, hidden, by_stack):
        for function in (torch_load, load):
            with pytest.raises(ValueError, match=r"needs 'os\.mkdir'.* no code is run"):
                function(Tensor(make(value)))
    assert not trace.exists()


DOUBLINGS = Opcodes(b"Nq\0" + b"h\0\x86q\0" * 60)  # a tree with 2^60 leaves


@pytest.mark.parametrize(
    ("value", "fault"),
    [
        (view((7,), (1,)), "reaches past the 24 bytes"),
        (view((2, 2), (1 << 62, 1 << 62)), "reaches past"),
        (view((1,), (1,), 6), "reaches past"),
        (view((2,), (-1,), 3), "negative stride"),
        (view((2,), (1, 1)), "1 sizes and 2 strides"),
        (view((-1,), (1,)), "impossible shape"),
        (view((2,), (1,), count=9), "'0' has 24 bytes, and the pickle claims 36"),
        (view("2", (1,)), "malformed arguments for torch._utils._rebuild_tensor_v2"),
        (named("torch", "ComplexFloatStorage"), "needs 'torch.ComplexFloatStorage'"),
        (call("__torch__.net", "Net"), "TorchScript is not supported"),
        (call("torch", "Tensor"), "calls 'torch.Tensor'"),
        (Opcodes(b"]q\0h\0a"), "holds itself"),
        (Opcodes(b"N" + b"\x85" * 100_000), "nested over 64 deep"),
        (DOUBLINGS, "more than the 8388608 values"),
        (Opcodes(b"}]Ns"), "as a key"),
        (Opcodes(b"h\7"), "an object that it has not made"),
        (Opcodes(b"N(\x85"), "too few objects"),
        (Opcodes(b"(ios\nmkdir\n"), "opcode 0x69 is not supported"),
        (Opcodes(b"\x8d" + b"\x7f" * 8), "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_pickle_is_named(value, fault):
    with pytest.raises(ValueError, match=fault):
        loaded(value)
