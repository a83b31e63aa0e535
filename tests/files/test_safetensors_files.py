"""safetensors, whole and in shards."""

import json
import struct

import numpy as np
import pytest
from made_files import GRID, checkpoint, entry, safetensors, view

from gradine import GlobalCounters, Tensor, dtypes, nn
from gradine.nn.state import get_state_dict, load, load_state_dict, safe_load, safe_load_metadata, safe_save


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.fixture
def index(tmp_path):
    return tmp_path / "model.safetensors.index.json"


def lists(tensors):
    return {name: tensor.tolist() for name, tensor in tensors.items()}


def test_every_dtype_keeps_its_bits_and_stays_in_the_file_with_no_kernel(path):
    patterns = {dtype: bytes(range(3 * dtype.itemsize)) for dtype in dtypes.all} | {dtypes.bool: b"\1\0\1"}
    GlobalCounters.reset()
    safe_save({str(dtype): Tensor(bits, dtype=dtype) for dtype, bits in patterns.items()}, path)
    loaded = safe_load(path)
    assert list(loaded) == [str(dtype) for dtype in patterns]
    assert [tensor.dtype for tensor in loaded.values()] == list(patterns)
    assert [tensor.dtype for tensor in loaded.values() if tensor.device != f"DISK:{path}"] == [dtypes.bool]
    safe_save(loaded, path)
    assert GlobalCounters.kernel_count == 0
    file, start, header = safe_load_metadata(path)
    for dtype, bits in patterns.items():
        begin, end = header[str(dtype)]["data_offsets"]
        assert bytes(file[start + begin : start + end].tolist()) == bits


def test_views_scalars_empty_and_lazy_tensors(path):
    grid = Tensor(GRID)
    tensors = {
        "t": grid.T,
        "row": grid[1],
        "wide": grid[:1].expand(2, 3),
        "sum": grid.sum(),
        "none": grid[:0],
        "é": grid,
    }
    safe_save(tensors, str(path))
    assert lists(safe_load(path)) == lists(tensors)
    assert [tensor.shape for tensor in safe_load(path).values()] == [tensor.shape for tensor in tensors.values()]
    safe_save({}, path)
    assert safe_load(path) == {}


def test_saving_keeps_no_lazy_tensors_value(path):
    base = Tensor(np.ones(1 << 18, np.float32))
    tensors = {str(i): base * 2 for i in range(8)}
    before = GlobalCounters.mem_used
    safe_save(tensors, path)
    assert GlobalCounters.mem_used - before < base.nbytes()


def test_metadata_is_text(path):
    safe_save({"w": Tensor(GRID)}, path, {"name": "é", "step": 3, "sizes": [1, 2]})
    assert safe_load_metadata(path)[2]["__metadata__"] == {"name": "é", "step": "3", "sizes": "[1, 2]"}


def test_a_file_is_a_str_a_path_or_a_tensor_of_bytes(path):
    safe_save({"w": Tensor(GRID)}, path)
    for file in (str(path), path, Tensor(path), Tensor(path.read_bytes())):
        assert lists(safe_load(file)) == lists(load(file)) == {"w": GRID.tolist()}


@pytest.mark.parametrize("size", [123, 128])  # a file whose header has these sizes begins as JSON or a pickle does
def test_unaligned_elements_and_bools_that_are_not_one_load_with_no_kernel(path, size):
    header = json.dumps({"b": entry("BOOL", [1], 0, 1), "w": entry("F32", [6], 1, 25)}, separators=(",", ":"))
    path.write_bytes(safetensors(header.encode().ljust(size), b"\7" + GRID.tobytes()))
    GlobalCounters.reset()
    assert lists(load(path)) == {"b": [True], "w": [0, 1, 2, 3, 4, 5]}
    assert GlobalCounters.kernel_count == 0


def test_a_write_to_a_loaded_tensor_reaches_neither_the_file_nor_its_neighbour(path):
    safe_save({"a": Tensor(b"\1\2"), "b": Tensor(b"\3\4")}, path)
    loaded = safe_load(path)
    loaded["a"].assign(Tensor(b"\7\7")).realize()
    assert loaded["b"].device == f"DISK:{path}"
    assert lists(loaded) == {"a": [7, 7], "b": [3, 4]}
    assert lists(safe_load(path)) == {"a": [1, 2], "b": [3, 4]}


def test_loading_a_model_runs_no_kernel(path):
    safe_save({"weight": Tensor(np.ones((64, 64), np.float32)), "bias": Tensor(np.ones(64, np.float32))}, path)
    model = nn.Linear(64, 64)
    GlobalCounters.reset()
    load_state_dict(model, safe_load(path))
    assert GlobalCounters.kernel_count == 0
    assert model(Tensor.ones(64)).tolist() == [65] * 64
    assert {tensor.device for tensor in get_state_dict(model).values()} == {"CPU"}


@pytest.mark.parametrize(
    ("header", "data", "fault"),
    [
        ({"w": entry("F32", [2], 0, 8)}, 4, "cut short: tensor 'w'"),
        ({"w": entry("F32", [2], 0, 8)}, 9, "last 1 bytes belong to no tensor"),
        ({"w": entry("F32", [3], 0, 8)}, 8, "'w' has 8 bytes, and its shape and dtype need 12"),
        ({"w": entry("F32", [1], 4, 8)}, 8, "4 bytes before tensor 'w'"),
        ({"v": entry("U8", [2], 0, 2), "w": entry("U8", [2], 1, 3)}, 3, "'w' overlaps"),
        ({"w": entry("U8", [1], 1, 0)}, 1, "a beginning and an end"),
        ({"w": entry("U8", [1], 0, 2**63 - 1)}, 1, "cut short"),
        ({"w": entry("U8", [-1], 0, 1)}, 1, "impossible shape"),
        ({"w": entry("U8", [2**32, 2**32], 0, 0)}, 0, "impossible shape"),
        ({"w": entry("U8", [1] * 65, 0, 1)}, 1, "65 axes"),
        ({"w": entry("U8", [1.5], 0, 1)}, 1, "shape must be an integer"),
        ({"w": entry("C64", [1], 0, 8)}, 8, "dtype 'C64', which is not supported"),
        ({"w": {"dtype": "U8"}}, 0, "'data_offsets' is missing"),
        ({"__metadata__": 3}, 0, "metadata must be an object"),
        (b'{"__metadata__": {}, "__metadata__": {}}', 0, "twice"),
        (b'{"w": ' + b"[" * 100_000, 0, "nested over 64 deep"),
        (b'{"w" 1}', 0, "not JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_header_is_named(path, header, data, fault):
    path.write_bytes(safetensors(header, bytes(data)))
    with pytest.raises(ValueError, match=f"{path}: .*{fault}"):
        safe_load(path)


def test_a_header_over_the_limit_is_refused_unread():
    with pytest.raises(ValueError, match="the limit is 100000000"):
        safe_load(Tensor(struct.pack("<Q", 1 << 32) + b"{}"))


def test_what_cannot_be_saved_is_refused(path, index):
    with pytest.raises(ValueError, match="keeps the name '__metadata__'"):
        safe_save({"__metadata__": Tensor(GRID)}, path)
    with pytest.raises(TypeError, match="'step' is int"):
        safe_save({"step": 3}, path)
    with pytest.raises(ValueError, match=r"such as model\.safetensors\.index\.json"):
        safe_save({}, path, shard_bytes=10)
    with pytest.raises(ValueError, match="must be positive"):
        safe_save({}, index, shard_bytes=0)
    assert list(path.parent.iterdir()) == []


def test_shards_keep_to_their_size_and_replace_the_old_ones(index):
    tensors = {name: Tensor(bytes(size)) for name, size in {"a": 6, "b": 4, "c": 30, "d": 1}.items()}
    safe_save(tensors, index, {"format": "pt"}, shard_bytes=10)
    first, second, third = (f"model-0000{i}-of-00003.safetensors" for i in (1, 2, 3))
    assert json.loads(index.read_text()) == {
        "metadata": {"format": "pt", "total_size": 41},
        "weight_map": {"a": first, "b": first, "c": second, "d": third},
    }
    for shard_bytes in (10, 10, 100):
        safe_save(safe_load(index), index, shard_bytes=shard_bytes)
        assert lists(load(index)) == lists(tensors)
        shards = set(json.loads(index.read_text())["weight_map"].values())
        assert {each.name for each in index.parent.iterdir()} == {index.name, *shards}


def test_shards_may_be_links_and_of_any_format(tmp_path):
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "blob0").write_text(json.dumps({"weight_map": {"w": "one.bin"}}))
    (tmp_path / "blob1").write_bytes(checkpoint({"w": view((2, 3), (3, 1))}))
    (tmp_path / "snapshot/x.index.json").symlink_to("../blob0")
    (tmp_path / "snapshot/one.bin").symlink_to("../blob1")
    assert lists(load(tmp_path / "snapshot/x.index.json")) == {"w": GRID.tolist()}


@pytest.mark.parametrize("shard", ["../model.safetensors", "a/../../b", "/model.safetensors", "", "a\0b"])
def test_a_shards_name_may_not_leave_the_folder(index, shard):
    index.write_text(json.dumps({"weight_map": {"w": shard}}))
    with pytest.raises(ValueError, match="not a plain name inside the index's folder"):
        load(index)


def test_a_bad_index_is_named(path, index):
    index.write_text(json.dumps({"weight_map": {"w": path.name}}))
    with pytest.raises(FileNotFoundError, match=path.name):
        load(index)
    safe_save({"v": Tensor(GRID)}, path)
    with pytest.raises(ValueError, match="lacks tensor 'w'"):
        load(index)
    with pytest.raises(ValueError, match="must be loaded from a file"):
        load(Tensor(index.read_bytes()))
    index.write_text(json.dumps({"weight_map": {"w": index.name}}))
    with pytest.raises(ValueError, match="not in a known format"):
        load(index)
    index.write_text('{"model_type": "gpt2"}')
    with pytest.raises(ValueError, match="no weight_map"):
        load(index)
