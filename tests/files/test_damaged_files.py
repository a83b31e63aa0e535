"""What every format does with a file that is cut short, garbled, or something else."""

import random

import pytest
from made_files import SAMPLES

from gradine import Tensor
from gradine.nn import state

each_sample = pytest.mark.parametrize(("function", "data"), SAMPLES.values(), ids=SAMPLES)
LOADERS = ["load", "safe_load", "safe_load_metadata", "torch_load", "gguf_load", "zip_extract", "tar_extract"]


@each_sample
def test_a_file_cut_anywhere_is_refused(function, data):
    assert getattr(state, function)(Tensor(data))
    needed = len(data) - (512 if function == "tar_extract" else 0)  # a tar ends in two blocks, and one will do
    for length in range(needed):
        with pytest.raises(ValueError, match=r"^the tensor: "):
            getattr(state, function)(Tensor(data[:length]))


@each_sample
def test_a_garbled_file_loads_or_is_refused_by_name(tmp_path, function, data):
    choices = random.Random(0)
    messages = []
    for number in range(300):
        garbled = bytearray(data)
        for _ in range(choices.randint(1, 3)):
            garbled[choices.randrange(len(data))] = choices.choice([0, 0x7F, 0xFF, choices.randrange(256)])
        (path := tmp_path / str(number)).write_bytes(garbled)
        try:
            getattr(state, function)(path)
        except ValueError as error:
            messages.append(str(error))
    assert messages
    assert [each for each in messages if not each.startswith(str(tmp_path)) or not each.isprintable()] == []


@pytest.mark.parametrize("function", LOADERS)
def test_what_a_failed_download_leaves_is_named(tmp_path, function):
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 548105171\n"
    impostors = {"a Git LFS pointer": pointer, "an HTML": b"\n<!DOCTYPE html><h1>404</h1>" * 50, "empty": b""}
    for number, (name, data) in enumerate(impostors.items()):
        (path := tmp_path / str(number)).write_bytes(data)
        with pytest.raises(ValueError, match=f"{path}: .*it is {name}"):
            getattr(state, function)(path)
    with pytest.raises(FileNotFoundError, match="absent"):
        getattr(state, function)(tmp_path / "absent")
