"""Files that the safetensors library and PyTorch write are read here, and the reverse."""

import collections
import inspect
import io
import json

import numpy as np
import pytest
import safetensors.torch
import tinygrad.llm.gguf
import tinygrad.nn.state
import torch

from gradine import Tensor, dtypes
from gradine.nn import state

DTYPES = {
    getattr(torch, name): getattr(dtypes, name.replace("float8_", "fp8").removesuffix("fn"))
    for name in (
        *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
        *("float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64"),
    )
}


def of_every_dtype():
    tensors = {str(dtype): (torch.rand(3, 5) * 100).to(dtype) for dtype in DTYPES}
    return tensors | {"scalar": torch.tensor(2.5), "empty": torch.zeros(0, 3), "é\n": torch.rand(7) > 0.5}


def bits(tensor):
    return bytes(tensor.detach().flatten().contiguous().view(torch.uint8).tolist())


def assert_same(ours, theirs):
    if isinstance(theirs, torch.Tensor):
        assert (ours.dtype, ours.shape) == (DTYPES[theirs.dtype], theirs.shape)
        assert ours.flatten().bitcast(dtypes.uint8).numpy().tobytes() == bits(theirs)
    elif isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for key in theirs:
            assert_same(ours[key], theirs[key])
    else:
        assert ours == theirs


def test_safetensors_both_ways(tmp_path):
    theirs = of_every_dtype()
    safetensors.torch.save_file(theirs, tmp_path / "theirs", {"format": "pt"})
    ours = state.safe_load(tmp_path / "theirs")
    assert_same(ours, theirs)
    assert state.safe_load_metadata(tmp_path / "theirs")[2]["__metadata__"] == {"format": "pt"}

    state.safe_save(dict(sorted(ours.items())), tmp_path / "ours", {"step": 3})
    assert_same(ours, safetensors.torch.load_file(tmp_path / "ours"))
    with safetensors.safe_open(tmp_path / "ours", "pt") as file:
        assert file.metadata() == {"step": "3"}


def test_the_library_reads_our_shards(tmp_path):
    ours = state.safe_load(Tensor(safetensors.torch.save(of_every_dtype())))
    state.safe_save(ours, index := tmp_path / "model.safetensors.index.json", shard_bytes=200)
    places = json.loads(index.read_text())["weight_map"]
    assert len(set(places.values())) > 1
    assert_same(ours, {name: safetensors.torch.load_file(tmp_path / shard)[name] for name, shard in places.items()})


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("is_zip", [True, False], ids=["zip", "legacy"])
def test_checkpoints(tmp_path, is_zip, protocol):
    base = torch.randn(40, 6, 50)
    marked = torch.randn(2)
    marked.note = "kept beside the tensor"
    model = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 2), torch.nn.BatchNorm2d(3))
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.randn(2, 2, 4, 4)).sum().backward()
    optimizer.step()
    saved = {
        "dtypes": of_every_dtype(),
        "views": {
            "whole": base,
            "row": base[7],
            "permuted": base.permute(2, 0, 1),
            "stepped": base[3::5, 1:, ::7],
            "expanded": base[0, :, :1].expand(3, 6, 4),
            "windows": base[1, 1].unfold(0, 5, 2),
            "half": base.bfloat16()[1].T,
        },
        "model": model.to(memory_format=torch.channels_last).state_dict(),
        "parameters": dict(model.named_parameters()),
        "optimizer": optimizer.state_dict(),
        "schedule": torch.optim.lr_scheduler.MultiStepLR(optimizer, [3, 5]).state_dict(),
        "marked": marked,
        "size": base.shape,
    }
    names = {"device": torch.device("cuda:1"), "dtype": torch.float16}
    torch.save(
        saved | names, path := tmp_path / "a.pt", pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip
    )
    ours = state.torch_load(path)
    assert_same(ours, saved | {key: str(value) for key, value in names.items()})
    assert_same(state.load(path)["optimizer.state.0.exp_avg"], saved["optimizer"]["state"][0]["exp_avg"])
    assert not is_zip or ours["views"]["row"].device == f"DISK:{path}"


@pytest.mark.parametrize(
    ("make", "fault"),
    [
        (lambda: torch.nn.Linear(2, 2), "needs 'torch.nn.modules.linear.Linear'.*Save a state_dict"),
        (lambda: torch.eye(2).to_sparse(), "_rebuild_sparse_tensor"),
        (lambda: torch.ones(2, dtype=torch.complex64), "ComplexFloatStorage"),
        (lambda: torch.ones(2, device="meta"), "_rebuild_meta_tensor"),
        (lambda: torch.ones(2)._neg_view(), "lazily negated"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(make, fault):
    torch.save(make(), file := io.BytesIO())
    with pytest.raises(ValueError, match=fault):
        state.torch_load(Tensor(file.getvalue()))


@pytest.mark.parametrize(
    "name", ["safe_save", "safe_load", "safe_load_metadata", "torch_load", "gguf_load", "zip_extract", "tar_extract"]
)
def test_the_signature_is_tinygrads(name):
    def parameters(module):
        every = inspect.signature(getattr(module, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in every if each.kind != each.KEYWORD_ONLY]

    assert parameters(state) == parameters(tinygrad.llm.gguf if name == "gguf_load" else tinygrad.nn.state)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_what_training_scripts_keep_beside_their_weights(tmp_path, protocol):
    grid = np.arange(6.0).reshape(2, 3)
    beside = [torch.__version__, collections.deque([1, 2], 5), collections.defaultdict(float, a=0.5), bytearray(b"ab")]
    torch.save({"beside": beside, "arrays": [grid, grid.T]}, tmp_path / "a.pt", pickle_protocol=protocol)
    loaded = state.torch_load(tmp_path / "a.pt")
    assert loaded["beside"] == [str(torch.__version__), [1, 2], {"a": 0.5}, b"ab"]
    assert [each.tolist() for each in loaded["arrays"]] == [grid.tolist(), grid.T.tolist()]
