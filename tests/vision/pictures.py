"""PNG files, written without an image library."""

import struct
import zlib


def chunk(kind, data=b""):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(samples, colour_type, *extra_chunks, size=None):
    """`samples` is (height, width, channels), of uint8 or uint16."""
    header = struct.pack(">IIBBBBB", *(size or samples.shape[1::-1]), 8 * samples.itemsize, colour_type, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(samples.dtype.newbyteorder(">")).tobytes() for row in samples)
    chunks = [chunk(b"IHDR", header), *extra_chunks, chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)
