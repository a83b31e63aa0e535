"""After a kill or an error, the old file or the new one is whole."""

import contextlib
import errno
import itertools
import os
import random
import resource
import signal
import stat
import time

import numpy as np
import pytest

from gradine import Tensor
from gradine.nn.state import safe_load, safe_save

SIZE = 1 << 17


def version(number):
    return {name: Tensor(np.full(SIZE, number, np.int32)) for name in "abc"}


def version_in(path):
    """The one number that fills all three tensors."""
    (number,) = np.unique([safe_load(path)[name].numpy() for name in "abc"])
    return number


@pytest.fixture(params=[None, SIZE], ids=["whole", "sharded"])
def shard_bytes(request):
    return request.param


@pytest.fixture
def path(tmp_path, shard_bytes):
    path = tmp_path / ("model.safetensors.index.json" if shard_bytes else "model.safetensors")
    safe_save(version(0), path, shard_bytes=shard_bytes)
    return path


def files_in(folder):
    return {each.name: each.read_bytes() for each in folder.iterdir()}


@contextlib.contextmanager
def files_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_save_killed_at_random_moments_never_leaves_a_broken_file(path, shard_bytes):
    moments = random.Random(0)
    for turn in range(1, 31):
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            try:
                for number in itertools.count(turn * 10_000):
                    safe_save(version(number), path, shard_bytes=shard_bytes)
                    os.write(writer, b".")
            finally:
                os._exit(1)
        os.close(writer)
        started = time.monotonic()
        assert os.read(reader, 1) == b"."
        # The kill falls anywhere in the next save or so, however slow the disk is.
        time.sleep(moments.random() * (time.monotonic() - started))
        os.kill(child, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        os.close(reader)
        assert version_in(path) // 10_000 == turn


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_in_the_middle_of_writing_leaves_no_litter(path, shard_bytes):
    before = files_in(path.parent)
    if (child := os.fork()) == 0:
        try:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            with files_limited_to(SIZE):
                safe_save({"small": Tensor(b"1"), **version(1)}, path, shard_bytes=shard_bytes)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGXFSZ
    assert files_in(path.parent) == before


def test_a_full_disk_gives_an_error_and_leaves_the_old_file(path, shard_bytes):
    before = files_in(path.parent)
    tensors = {"small": Tensor(b"1"), **version(1)}
    with files_limited_to(SIZE), pytest.raises(OSError, match="safetensors: cannot write it") as error:
        safe_save(tensors, path, shard_bytes=shard_bytes)
    assert error.value.errno == errno.EFBIG
    assert files_in(path.parent) == before


def test_a_tensor_that_cannot_be_computed_leaves_the_old_file(path, shard_bytes):
    before = files_in(path.parent)
    with pytest.raises(IndexError):
        safe_save({**version(1), "bad": Tensor([1, 2])[Tensor([5])]}, path, shard_bytes=shard_bytes)
    assert files_in(path.parent) == before


def test_saving_over_the_file_that_the_tensors_were_loaded_from(path, shard_bytes):
    loaded = safe_load(path)
    safe_save({name: tensor + 1 for name, tensor in loaded.items()}, path, shard_bytes=shard_bytes)
    assert version_in(path) == 1
    safe_save(loaded, path, shard_bytes=shard_bytes)
    assert version_in(path) == 0


def test_permissions_are_the_old_files_or_else_follow_the_umask(tmp_path):
    path = tmp_path / "new"
    (tmp_path / "plain").touch()
    safe_save({}, path)
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode
    path.chmod(0o640)
    safe_save({}, path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_link_stays_and_its_file_is_written(tmp_path):
    (tmp_path / "runs").mkdir()
    (link := tmp_path / "latest").symlink_to("runs/first")
    for number in (1, 2):
        safe_save(version(number), link)
        assert link.is_symlink()
        assert version_in(tmp_path / "runs/first") == number


def test_a_bare_name_of_the_greatest_length_is_in_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    safe_save(version(3), "x" * 255)
    assert version_in(tmp_path / ("x" * 255)) == 3


def test_what_is_no_file_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(OSError, match="a pipe or a device"):
        safe_save({}, tmp_path / "pipe")
    with pytest.raises(OSError, match="symbolic links"):
        safe_save({}, tmp_path / "loop")
    with pytest.raises(IsADirectoryError):
        safe_save({}, tmp_path)
    with pytest.raises(FileNotFoundError, match="absent/model"):
        safe_save({}, tmp_path / "absent/model")
    assert (tmp_path / "pipe").is_fifo()
