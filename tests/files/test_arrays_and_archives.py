"""NumPy's files, zip and tar, against NumPy and the standard library."""

import gzip
import struct
import tarfile
import zipfile

import numpy as np
import pytest
from made_files import GRID, MEMBERS, npy, tarred, zipped

from gradine import GlobalCounters, Tensor
from gradine.nn.state import load, tar_extract, zip_extract


def contents(members):
    return {name: tensor.numpy().tobytes() for name, tensor in members.items()}


def assert_same(tensor, array):
    got = tensor.numpy()
    assert got.dtype == array.dtype.newbyteorder("=")
    assert got.shape == array.shape
    assert np.array_equal(got, array)


@pytest.mark.parametrize("code", ["b1", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_npy_in_either_order_and_byte_order_loads_with_no_kernel(tmp_path, code):
    values = np.random.default_rng(0).integers(0, 100, (35, 1, 3, 2, 67))
    GlobalCounters.reset()
    for number, (byte_order, order) in enumerate(["<C", "<F", ">C", ">F"]):
        np.save(path := tmp_path / f"{number}.npy", array := values.astype(byte_order + code, order))
        assert_same(load(path)["tensor"], array)
    assert GlobalCounters.kernel_count == 0
    assert code == "b1" or load(tmp_path / "0.npy")["tensor"].device.startswith("DISK")


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_of_each_version_with_no_axes_or_no_elements(version):
    for array in (np.array(2.5), np.zeros((0, 3), np.int16), np.zeros((3, 0), ">i4"), np.arange(3)):
        assert_same(load(Tensor(npy(array, version)))["tensor"], array)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(tmp_path, save):
    arrays = {"grid": GRID, "turned": GRID.T.astype(">f8"), "zeros": np.zeros(1 << 20, np.int8), "on": np.array(True)}
    save(tmp_path / "a.npz", **arrays)
    loaded = load(tmp_path / "a.npz")
    assert list(loaded) == list(arrays)
    for name, array in arrays.items():
        assert_same(loaded[name], array)


@pytest.mark.parametrize(("dtype", "name"), [("c8", "<c8"), ("U2", "<U2"), (object, r"\|O"), ("i4,f4", "structured")])
def test_a_numpy_dtype_that_tensors_lack_is_refused_by_name(dtype, name):
    with pytest.raises(ValueError, match=f"member 'x.npy': its dtype '{name}' is not supported"):
        load(Tensor(zipped({"x.npy": npy(np.zeros(2, dtype))})))


@pytest.mark.parametrize("zip64", [False, True])
@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_zip_members_stay_in_the_file_unless_compressed(tmp_path, compression, zip64):
    members = MEMBERS | {"é/": b"", "../up": b"1"}
    (path := tmp_path / "a.zip").write_bytes(zipped(members, compression, b"PK\5\6" + b"?" * 30, zip64))
    assert contents(zip_extract(path)) == members
    assert zip_extract(path)["a.txt"].device.startswith("DISK") == (compression == zipfile.ZIP_STORED)
    assert list(tmp_path.iterdir()) == [path]


def test_archives_with_no_members():
    assert zip_extract(Tensor(zipped({}))) == tar_extract(Tensor(tarred({}))) == {}


def test_an_archive_inside_another(tmp_path):
    (path := tmp_path / "a.tar").write_bytes(tarred({"a.zip": zipped({"w.npy": npy(GRID)})}))
    assert_same(load(zip_extract(tar_extract(path)["a.zip"])["w.npy"])["tensor"], GRID)


def with_record(archive, offset, number):
    """Changes four bytes of the last record in a zip's directory."""
    changed = bytearray(archive)
    struct.pack_into("<I", changed, archive.rindex(b"PK\1\2") + offset, number)
    return bytes(changed)


ZEROS = zipped({"a": bytes(10_000)}, zipfile.ZIP_DEFLATED)
ZEROS_64 = zipped({"a": bytes(10_000)}, zipfile.ZIP_DEFLATED, zip64=True)


@pytest.mark.parametrize(
    ("archive", "fault"),
    [
        (with_record(ZEROS, 24, 10), "more than the 10 bytes that the archive claims"),
        (with_record(ZEROS, 24, 4_000_000_000), "unpacks to 10000 bytes, and the archive claims"),
        (ZEROS_64.replace(struct.pack("<Q", 10_000), struct.pack("<Q", 1 << 40)), "the limit for its size"),
        (with_record(zipped({"a": b"1", "b": b"1"}), 42, 0).replace(b"b", b"a"), "overlaps another"),
        (with_record(ZEROS, 16, 0), "checksum is wrong"),
        (with_record(ZEROS, 8, 1), "encrypted"),
        (zipped({"a": b"1"}, zipfile.ZIP_BZIP2), "method 12"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_zip_is_named(archive, fault):
    with pytest.raises(ValueError, match=fault):
        zip_extract(Tensor(archive))


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_tar_gives_files_and_hard_links_plain_or_gzipped(tmp_path, format):
    files = MEMBERS | {"é" * 60 + "/" + "x" * 90: bytes(512)}
    others = {"d": (tarfile.DIRTYPE, ""), "soft": (tarfile.SYMTYPE, "a.txt"), "hard": (tarfile.LNKTYPE, "a.txt")}
    archive = tarred(files | others, format)
    (path := tmp_path / "a.tar").write_bytes(archive)
    in_two = gzip.compress(archive[:700]) + gzip.compress(archive[700:])
    for file in (path, Tensor(gzip.compress(archive)), Tensor(in_two)):
        assert contents(tar_extract(file)) == files | {"hard": b"abc"}
    assert tar_extract(path)["a.txt"].device.startswith("DISK")


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_tar_member_of_over_8_gib(tmp_path, format):
    member = tarfile.TarInfo("vast")
    member.size = 1 << 33
    with open(path := tmp_path / "a.tar", "wb") as file:
        file.write(member.tobuf(format))
        file.seek(member.size, 1)  # a hole, which takes no room
        file.write(tarred({"after": b"abc"}))
    assert {name: tensor.shape for name, tensor in tar_extract(path).items()} == {"vast": (1 << 33,), "after": (3,)}
    path.unlink()


@pytest.mark.parametrize(
    ("archive", "fault"),
    [
        (tarred(MEMBERS)[:1024], "cut short"),
        (tarred(MEMBERS).replace(b"folder", b"Folder"), "header at byte 1024 has the wrong checksum"),
        (tarred({"a": (tarfile.LNKTYPE, "b")}), "hard link to no earlier member"),
        (tarred({"a": (tarfile.GNUTYPE_SPARSE, "")}), "sparse file"),
        (gzip.compress(tarred(MEMBERS))[:-3], "compressed data ends early"),
        (gzip.compress(tarred(MEMBERS))[:-8] + bytes(8), "compressed data is corrupt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_tar_is_named(archive, fault):
    with pytest.raises(ValueError, match=fault):
        tar_extract(Tensor(archive))
