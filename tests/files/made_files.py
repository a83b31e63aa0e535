"""Files of each format, made with only NumPy and the standard library."""

import io
import json
import pickle
import struct
import tarfile
import zipfile
import zlib

import numpy as np


def safetensors(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(dtype, shape, begin, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def zipped(members, compression=zipfile.ZIP_STORED, comment=b"", zip64=False):
    """With `zip64`, every size and place is written as those past 4 GB are."""
    file, limit = io.BytesIO(), zipfile.ZIP64_LIMIT
    zipfile.ZIP64_LIMIT = -1 if zip64 else limit
    try:
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = comment
            for name, data in members.items():
                archive.writestr(zipfile.ZipInfo(name), data, compression)
    finally:
        zipfile.ZIP64_LIMIT = limit
    return file.getvalue()


def tarred(members, format=tarfile.PAX_FORMAT):
    """A member is its bytes, or a type and the name that it links to."""
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=format) as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(data, bytes):
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
            else:
                member.type, member.linkname = data
                archive.addfile(member)
        end = archive.offset + 2 * tarfile.BLOCKSIZE
    return file.getvalue()[:end]


class Opcodes(bytes):
    """Part of a pickle that is already written."""


def opcodes(value):
    """`value` in protocol 2, with no beginning or end."""
    if isinstance(value, Opcodes):
        return value
    if isinstance(value, tuple):
        return b"(" + b"".join(map(opcodes, value)) + b"t"
    if isinstance(value, list):
        return b"](" + b"".join(map(opcodes, value)) + b"e"
    if isinstance(value, dict):
        return b"}(" + b"".join(opcodes(key) + opcodes(item) for key, item in value.items()) + b"u"
    return pickle.dumps(value, 2)[2:-1]


def pickled(value):
    return b"\x80\2" + opcodes(value) + b"."


def named(module, name):
    return Opcodes(f"c{module}\n{name}\n".encode())


def call(module, name, *arguments):
    return Opcodes(named(module, name) + opcodes(arguments) + b"R")


def view(sizes, strides, offset=0, count=6):
    """A tensor over the one storage of a `checkpoint`."""
    storage = Opcodes(opcodes(("storage", named("torch", "FloatStorage"), "0", "cpu", count)) + b"Q")
    hooks = call("collections", "OrderedDict")
    return call("torch._utils", "_rebuild_tensor_v2", storage, offset, sizes, strides, False, hooks)


def checkpoint(value, byteorder="little", compression=zipfile.ZIP_STORED):
    """Its storage holds the numbers from 0 to 5."""
    data = np.arange(6, dtype="<f4" if byteorder == "little" else ">f4").tobytes()
    return zipped({"m/data.pkl": pickled(value), "m/byteorder": byteorder, "m/data/0": data}, compression)


def legacy_checkpoint(value):
    parts = [0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}, value, ["0"]]
    return b"".join(map(pickled, parts)) + struct.pack("<q", 6) + np.arange(6, dtype="<f4").tobytes()


def gguf():
    """Some metadata, a float32 tensor and one in Q8_0."""

    def text(letters):
        return struct.pack("<Q", len(letters)) + letters

    header = b"GGUF" + struct.pack("<IQQ", 3, 2, 3)
    header += text(b"general.name") + struct.pack("<I", 8) + text(b"tiny")
    header += text(b"general.alignment") + struct.pack("<II", 4, 32)
    header += text(b"tokens") + struct.pack("<IIQ", 9, 8, 7) + b"".join(text(bytes([each])) for each in b"abcdefg")
    header += text(b"plain") + struct.pack("<IQQIQ", 2, 4, 2, 0, 0)
    header += text(b"blocks") + struct.pack("<IQIQ", 1, 32, 8, 32)
    data = np.arange(8, dtype="<f4").tobytes() + struct.pack("<e", 0.5) + bytes(range(32))
    return header + bytes(-len(header) % 32) + data


EXIF = b"MM\0*" + struct.pack(">IHHHIHH", 8, 1, 0x112, 3, 1, 1, 0)  # upright


def png(width, height):
    """Black, in RGB."""
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),
        b"eXIf" + EXIF,
        b"IDAT" + zlib.compress(bytes((1 + 3 * width) * height)),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def jpeg(width, height):
    """Grey, and of one block: each Huffman table has one code, which stands for zero."""
    codes = b"\1" + bytes(16)
    segments = {
        0xE1: b"Exif\0\0" + EXIF,
        0xDB: b"\0" + b"\1" * 64,
        0xC0: struct.pack(">BHHB", 8, height, width, 1) + b"\1\x11\0",
        0xC4: b"\0" + codes + b"\x10" + codes,
        0xDA: b"\1\1\0\0\x3f\0",
    }
    framed = (struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data for marker, data in segments.items())
    return b"\xff\xd8" + b"".join(framed) + b"\x3f\xff\xd9"


STATE = {"w": view((2, 3), (3, 1)), "inner": {"t": view((3, 2), (1, 3)), "step": 7}}
MEMBERS = {"a.txt": b"abc", "folder/b": bytes(range(100)), "empty": b""}
GRID = np.arange(6, dtype=np.float32).reshape(2, 3)

# A small sound file of each kind, and the function of `nn.state` that reads it.
SAMPLES = {
    "safetensors": (
        "safe_load",
        safetensors(
            {"__metadata__": {"a": "b"}, "w": entry("F32", [2, 3], 0, 24), "on": entry("BOOL", [], 24, 25)},
            GRID.tobytes() + b"\1",
        ),
    ),
    "gguf": ("gguf_load", gguf()),
    "torch": ("torch_load", checkpoint(STATE)),
    "torch-legacy": ("torch_load", legacy_checkpoint(STATE)),
    "npy": ("load", npy(GRID.T.astype(">f8"))),
    "npy-npz": ("load", zipped({"w.npy": npy(GRID), "n.npy": npy(np.array(3, np.int8))})),
    "zip": ("zip_extract", zipped(MEMBERS, zipfile.ZIP_DEFLATED)),
    "zip-64": ("zip_extract", zipped(MEMBERS, zip64=True)),
    "tar": ("tar_extract", tarred({"é" * 60: b"abc", "link": (tarfile.LNKTYPE, "é" * 60)})),
}
