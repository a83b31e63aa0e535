"""`load_image`. tests/peers/test_vision.py compares it with Pillow, on JPEG too."""

import re
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pictures import chunk, png

from gradine import Tensor, load_image


def noise(channels, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (5, 7, channels), dtype)


def jpeg(*segments):
    return b"\xff\xd8" + b"".join(struct.pack(">BBH", 255, kind, len(data) + 2) + data for kind, data in segments)


GOOD = png(noise(3), 2)
FRAME = struct.pack(">BHHB", 8, 5, 7, 1) + b"\1\x11\0"


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize(("channels", "colour_type"), [(1, 0), (2, 4), (3, 2), (4, 6)])
def test_a_png_keeps_its_channels(channels, colour_type, dtype):
    samples = noise(channels, dtype)
    file = png(samples, colour_type)
    assert_array_equal(load_image(file, dtype=samples.dtype.name).numpy(), samples, strict=True)
    assert_array_equal(load_image(file).numpy(), samples >> 8 * (samples.itemsize - 1))
    assert_array_equal(
        load_image(file, 3).numpy(), load_image(file).numpy()[..., [0, 1, 2] if channels > 2 else [0] * 3]
    )


def test_a_palette_is_looked_up_and_transparency_becomes_alpha():
    indices, colours = noise(1) % 7, noise(4)[0]
    palette = chunk(b"PLTE", colours[:, :3].tobytes())
    assert_array_equal(load_image(png(indices, 3, palette)).numpy(), colours[indices[..., 0], :3])
    file = png(indices, 3, palette, chunk(b"tRNS", colours[:, 3].tobytes()))
    assert_array_equal(load_image(file).numpy(), colours[indices[..., 0]])
    keyed = load_image(png(indices, 0, chunk(b"tRNS", b"\0\2"))).numpy()
    assert_array_equal(keyed, np.dstack([indices, 255 * (indices != 2)]))


@pytest.mark.parametrize(("mark", "order"), [(b"II", "<"), (b"MM", ">")])
def test_the_orientation_is_applied_unless_it_is_damaged(mark, order):
    exif = mark + struct.pack(f"{order}HIHHHIH6x", 42, 8, 1, 0x112, 3, 1, 6)
    assert_array_equal(load_image(png(noise(3), 2, chunk(b"eXIf", exif))).numpy(), np.rot90(noise(3), -1))
    assert_array_equal(load_image(png(noise(3), 2, chunk(b"eXIf", exif[:13]))).numpy(), noise(3))


def test_a_path_bytes_or_a_tensor_will_do(tmp_path):
    path = tmp_path / "a.png"
    path.write_bytes(GOOD)
    for source in (path, str(path), Tensor(GOOD)):
        assert_array_equal(load_image(source).numpy(), noise(3))
    with pytest.raises(FileNotFoundError, match="b.png"):
        load_image(tmp_path / "b.png")
    with pytest.raises(ValueError, match="channels must be from 1 to 4, not 5"):
        load_image(path, 5)
    with pytest.raises(TypeError, match="uint8 or uint16"):
        load_image(path, dtype="float32")


FAULTS = {
    "it is empty": b"",
    "an HTML or XML page": b"<!DOCTYPE html>",
    "the format WebP": b"RIFF\0\0\0\0WEBPVP8 ",
    "it is cut short": GOOD[:-20],
    "the checksum of its chunk 'IDAT' is wrong": GOOD[:60] + b"?" + GOOD[61:],
    "it has 50000 x 50000 pixels": png(noise(3), 2, size=(50_000, 50_000)),
    "it is a corrupt PNG": png(noise(3), 2, size=(7, 6)),
    "the marker that ends a JPEG is missing": jpeg((0xC0, FRAME)),
    "it holds no pixels": jpeg((0xC0, FRAME)) + b"\xff\xd9",
    "arithmetic-coded": jpeg((0xC9, FRAME)),
    "12-bit": jpeg((0xC1, b"\x0c" + FRAME[1:])),
    "more than 100 scans": jpeg((0xC2, FRAME), *[(0xDA, b"")] * 101),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_bad_file_is_named_with_its_fault(tmp_path, message):
    (tmp_path / "bad").write_bytes(FAULTS[message])
    with pytest.raises(ValueError, match=f"^{re.escape(str(tmp_path))}/bad: .*{message}"):
        load_image(tmp_path / "bad")
