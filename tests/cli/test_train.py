"""The `gradine` command, which must be on PATH, end to end on small generated data sets."""

import contextlib
import gzip
import os
import pty
import re
import struct
import subprocess

import numpy as np
import pytest


def gradine(*arguments, stderr=subprocess.PIPE):
    return subprocess.run(["gradine", *map(str, arguments)], stdout=subprocess.PIPE, stderr=stderr, text=True)


def write_idx(path, array):
    data = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)


def write_set(folder, name, count, suffix=""):
    """Each class is a bright row in noise. The labels are sorted, so learning needs shuffling."""
    labels = np.arange(count) * 10 // count
    images = np.random.default_rng(count).integers(0, 60, (count, 10, 9))
    images[np.arange(count), labels] = 255
    write_idx(folder / f"{name}-images-idx3-ubyte{suffix}", images)
    write_idx(folder / f"{name}-labels-idx1-ubyte{suffix}", labels)
    return labels


@pytest.fixture
def data(tmp_path):
    write_set(tmp_path, "train", 203, ".gz")
    write_set(tmp_path, "t10k", 50)
    return tmp_path


def train(data, *options, **redirections):
    result = gradine("train", "mnist", "--data", data, "--batch", 16, *options, **redirections)
    assert result.returncode == 0, result.stderr
    assert re.fullmatch(r"test accuracy: \d+\.\d\d%\n", result.stdout)
    return result


def losses(result):
    return re.findall(r"loss (\d+\.\d+)", result.stderr)


def test_a_device_with_no_data_claims_no_loss_or_accuracy(data, monkeypatch):
    monkeypatch.setenv("GRADINE_DEV", "NULL")
    result = gradine("train", "mnist", "--data", data, "--steps", 1)
    assert (result.returncode, result.stdout) == (0, "no test accuracy: this device holds no data\n")
    assert "1/1" in result.stderr and losses(result) == []


def test_learns_and_scores_each_test_image_once(data):
    labels = write_set(data, "t10k", 50)
    labels[[0, 1, 49]] = 5
    write_idx(data / "t10k-labels-idx1-ubyte", labels)
    result = train(data, "--epochs", 5)
    assert result.stdout == "test accuracy: 94.00%\n"
    assert float(losses(result)[-1]) < float(losses(result)[0]) / 4


def test_the_seed_decides_the_run(data):
    first, again, other = (losses(train(data, "--steps", 4, "--seed", seed)) for seed in (1, 1, 2))
    assert first == again != other


def test_steps_stops_early_with_plain_lines_of_progress(data):
    lines = train(data, "--epochs", 9, "--steps", 15).stderr.splitlines()
    assert len(lines) == 10 + 2
    assert re.fullmatch(r"epoch 2/2 \[#+\] 2/2  loss \d+\.\d+  \d+ images/s", lines[-1])


def test_a_terminal_gets_a_bar_on_one_line(data):
    reader, writer = pty.openpty()
    train(data, "--steps", 4, stderr=writer)
    os.close(writer)
    shown = b""
    with open(reader, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while part := terminal.read(4096):
            shown += part
    assert shown.startswith(b"\repoch 1/1 [") and b"4/4" in shown and shown.count(b"\n") == 1


@pytest.mark.parametrize("count", [1, 5])
def test_a_data_set_smaller_than_a_batch_trains(tmp_path, count):
    write_set(tmp_path, "train", count)
    write_set(tmp_path, "t10k", count)
    assert len(losses(train(tmp_path, "--epochs", 3))) == 3


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), "no such file"),
        (lambda path: path.write_bytes(path.read_bytes()[:500]), "truncated"),
        (lambda path: path.write_text("<html>Not found</html>"), "HTML"),
        (lambda path: write_idx(path, np.zeros(203)), "holds labels"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(data, damage, cause):
    damage(data / "train-images-idx3-ubyte.gz")
    result = gradine("train", "mnist", "--data", data)
    assert (result.returncode, result.stdout) == (1, "")
    assert str(data / "train-images-idx3-ubyte") in result.stderr and cause in result.stderr
