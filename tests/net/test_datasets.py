"""`nn.datasets`, on small generated files in the real formats."""

import gzip
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gradine.nn import datasets


@pytest.fixture(autouse=True)
def redirected(server, monkeypatch):
    monkeypatch.setattr(datasets, "_URLS", {name: f"{server.url}/{name}/" for name in datasets._URLS})


def noise(limit, *shape):
    return np.random.default_rng(shape).integers(0, limit, shape, np.uint8)


def assert_holds(split, arrays):
    for tensor, array in zip(split, arrays, strict=True):
        assert_array_equal(tensor.numpy(), array, strict=True)


@pytest.mark.parametrize("name", ["mnist", "fashion-mnist"])
def test_mnist_from_the_network_or_a_folder(server, name):
    arrays = [noise(256, 5, 28, 28), noise(10, 5), noise(256, 3, 28, 28), noise(10, 3)]
    for file, array in zip(["train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1"], arrays):
        data = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()
        server.serve(f"/{name}/{file}-ubyte.gz", b"<html>", gzip.compress(data))
        Path(f"{file}-ubyte").write_bytes(data)
    arrays = [array[:, None] if array.ndim == 3 else array for array in arrays]
    with pytest.raises(ValueError, match="HTML"):
        datasets.mnist(fashion=name != "mnist")
    assert_holds(datasets.mnist(fashion=name != "mnist"), arrays)
    split = datasets.mnist("INTERP", folder=".")
    assert_holds(split, arrays)
    assert {tensor.device for tensor in split} == {"INTERP"}


def test_cifar_from_the_network_an_archive_or_a_folder(server):
    images, labels = noise(256, 12, 3, 32, 32), noise(10, 12)
    folder = Path("cifar-10-batches-bin")
    folder.mkdir()
    names = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
    for name, rows in zip(names, np.split(np.column_stack([labels, images.reshape(12, -1)]), 6)):
        rows.tofile(folder / f"{name}.bin")
    archive = shutil.make_archive("packed/cifar-10-binary", "gztar", ".", folder)
    server.serve("/cifar/cifar-10-binary.tar.gz", Path(archive).read_bytes())
    for source in (None, ".", folder, "packed"):
        split = datasets.cifar(folder=source)
        assert_holds(split, [images[:10], labels[:10], images[10:], labels[10:]])
        assert not split[0].device.startswith("DISK")

    (folder / "test_batch.bin").write_bytes(b"\n" * 3073)
    with pytest.raises(ValueError, match="it has the label 10"):
        datasets.cifar(folder=folder)
    (folder / "test_batch.bin").write_bytes(b"short")
    with pytest.raises(ValueError, match="test_batch.bin is not made of records"):
        datasets.cifar(folder=folder)
    with pytest.raises(FileNotFoundError, match="absent/data_batch_1.bin"):
        datasets.cifar(folder="absent")
