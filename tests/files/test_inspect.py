"""`gradine inspect`."""

import gzip
import subprocess
import tarfile

import numpy as np
import pytest
from made_files import MEMBERS, SAMPLES, entry, jpeg, npy, png, safetensors, tarred, zipped


@pytest.fixture
def inspect(tmp_path):
    def run(data, status=0):
        (tmp_path / "file").write_bytes(data)
        result = subprocess.run(["gradine", "inspect", "file"], cwd=tmp_path, capture_output=True)
        assert result.returncode == status, result.stderr
        return (result.stdout + result.stderr).decode().split("\n")[:-1]

    return run


def test_tensors_and_metadata_are_in_columns(inspect):
    header = {
        "__metadata__": {"step": "10"},
        "weight": entry("F16", [3, 250], 0, 1500),
        "z": entry("C64", [], 1500, 1508),
    }
    assert inspect(safetensors(header, bytes(1508))) == [
        "file: safetensors, 2 tensors, 1.5 kB",
        "metadata:",
        "  step  '10'",
        "tensors:",
        "  weight  float16  (3, 250)  1.5 kB",
        "  z       C64      ()        8 B",
    ]


@pytest.mark.parametrize(
    ("data", "title", "line"),
    [
        (SAMPLES["gguf"][1], "GGUF, 2 tensors, 66 B", "blocks Q8_0 (32,) 34 B"),
        (SAMPLES["gguf"][1], "GGUF, 2 tensors, 66 B", "tokens ['a', 'b', 'c', 'd', 'e', ... 7 in all]"),
        (SAMPLES["torch"][1], "PyTorch checkpoint, 2 tensors, 48 B", "inner.t float32 (3, 2) 24 B"),
        (SAMPLES["torch-legacy"][1], "PyTorch checkpoint, 2 tensors, 48 B", "w float32 (2, 3) 24 B"),
        (SAMPLES["npy"][1], "NumPy array, 1 tensor, 48 B", "tensor float64 (3, 2) 48 B"),
        (zipped({"a.npy": npy(np.array(["ab"]))}), "NumPy archive, 1 tensor, 8 B", "a <U2 (1,) 8 B"),
        (SAMPLES["zip"][1], "zip archive, 3 members, 103 B", "folder/b 100 B"),
        (tarred({"d": (tarfile.DIRTYPE, "")}), "tar archive, 1 member, 0 B", "d/ -"),
        (gzip.compress(tarred(MEMBERS)), "gzipped tar archive, 3 members, 103 B", "a.txt 3 B"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_format_is_listed(inspect, data, title, line):
    lines = inspect(data)
    assert lines[0] == f"file: {title}"
    assert line.split() in [each.split() for each in lines]


def test_images(inspect):
    assert inspect(png(3, 2)) == ["file: PNG image, 3 wide and 2 high, 3 channels of 8 bits"]
    assert inspect(jpeg(5, 7)) == ["file: JPEG image, 5 wide and 7 high, 1 channel of 8 bits"]


def test_text_from_a_file_puts_no_control_character_on_the_terminal(inspect):
    name = "é\x1b[2J\r\n\x9b\u202e"
    listing = inspect(safetensors({"__metadata__": {name: name}, name: entry(name, [], 0, 0)}))
    error = inspect(safetensors({name: entry("U8", [2], 0, 2)}), status=1)
    for lines in (listing, error, inspect(zipped({name: b""}))):
        assert r"é\x1b[2J\x0d\x0a\xc2\x9b\xe2\x80\xae" in lines[-1]
        assert all(line.isprintable() for line in lines)


def test_a_git_lfs_pointer_is_named(inspect):
    (message,) = inspect(b"version https://git-lfs.github.com/spec/v1\n", status=1)
    assert message.startswith("gradine: file: ")
    assert "it is a Git LFS pointer" in message
