"""The device DISK."""

import copy
import pickle

import numpy as np
import pytest

from gradine import Context, GlobalCounters, Tensor, TinyJit, dtypes, nn

VALUES = np.arange(64, dtype=np.float32)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "Mixed Case.bin"
    path.write_bytes(VALUES.tobytes())
    return path


def test_slices_and_bitcasts_stay_in_the_file(path):
    GlobalCounters.reset()
    part = Tensor(path)[16:48].bitcast(dtypes.float32).reshape(2, 4)
    assert part.device == f"DISK:{path}"
    assert part.tolist() == [[4, 5, 6, 7], [8, 9, 10, 11]]
    assert GlobalCounters.kernel_count == 0


def test_a_bitcast_that_is_not_aligned_or_not_consecutive_has_the_same_values(path):
    raw = np.frombuffer(VALUES.tobytes(), np.uint8)
    assert Tensor(path)[3:35].bitcast(dtypes.int32).tolist() == raw[3:35].view(np.int32).tolist()
    assert (Tensor(path)[3:235].bitcast(dtypes.int32) + 1).tolist() == (raw[3:235].view(np.int32) + 1).tolist()
    assert Tensor(path)[::2].bitcast(dtypes.int32).tolist() == raw[::2].copy().view(np.int32).tolist()
    assert Tensor(path).bitcast(dtypes.bool).int().tolist() == (raw != 0).tolist()


@pytest.mark.parametrize("device", ["CPU", "INTERP"])
def test_it_goes_into_arithmetic_on_any_device(path, device):
    result = Tensor(path, dtype=dtypes.float32) + Tensor.ones(64, device=device)
    assert result.device == device
    assert result.tolist() == (VALUES + 1).tolist()


def test_writing_training_and_copying_leave_the_file_alone(path):
    weight = Tensor(path, dtype=dtypes.float32)
    for twin in (weight.clone(), Tensor(weight), copy.deepcopy(weight), pickle.loads(pickle.dumps(weight))):
        assert twin.assign(twin * 2).realize().device == "CPU"
    nn.state.load_state_dict({"w": Tensor(path, dtype=dtypes.float32)}, {"w": Tensor.ones(64)})
    Tensor(path).assign([7] * 256).realize()
    Tensor(path).data()[0] = 7
    optimizer = nn.optim.SGD([weight], lr=1)

    @TinyJit
    def step():
        optimizer.zero_grad()
        weight.sum().backward()
        optimizer.step()

    with Context(TRAINING=1):
        for _ in range(4):
            step()
    assert weight.tolist() == (VALUES - 4).tolist()
    assert path.read_bytes() == VALUES.tobytes()


def test_what_was_copied_out_of_a_file_does_not_change_with_it(path):
    values, model = Tensor(path, dtype=dtypes.float32), {"w": Tensor.zeros(64)}
    nn.state.load_state_dict(model, {"w": values})
    copies = [model["w"], values.to("CPU").realize(), values.clone().realize()]
    path.write_bytes(b"")
    assert [each.tolist() for each in copies] == [VALUES.tolist()] * 3


def test_it_outlives_its_files_name(path):
    values = Tensor(path, dtype=dtypes.float32)
    path.unlink()
    assert values.sum().item() == VALUES.sum()


def test_empty_opens_a_file_that_writes_land_in(tmp_path):
    path = tmp_path / "new"
    file = Tensor.empty(24, dtype=dtypes.uint8, device=f"disk:{path}")
    file[8:16].bitcast(dtypes.int64).assign([258])
    file[16:18] = Tensor([5, 6], dtype=dtypes.uint8)
    assert path.read_bytes() == bytes(8) + b"\2\1" + bytes(6) + b"\5\6" + bytes(6)
    assert Tensor.empty(2, dtype=dtypes.int64, device=f"DISK:{path}").tolist() == [0, 258]


def test_to_writes_a_file_unless_tensors_were_loaded_from_it(path, tmp_path):
    assert Tensor([1, 2], device=f"disk:{tmp_path}/new").tolist() == np.fromfile(tmp_path / "new", np.int32).tolist()
    loaded = Tensor(path)
    with pytest.raises(ValueError, match="would change the tensors that were loaded from it"):
        Tensor.ones(4).to(loaded.device)
    with pytest.raises(ValueError, match="would change the tensors that were loaded from it"):
        Tensor.empty(1000, device=loaded.device)
    assert path.read_bytes() == VALUES.tobytes()


def test_errors_are_the_systems_and_name_the_path(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        Tensor(tmp_path / "absent")
    with pytest.raises(IsADirectoryError):
        Tensor(tmp_path)
    (tmp_path / "empty").touch()
    assert Tensor(tmp_path / "empty").tolist() == []
