"""PNG and JPEG files as tensors."""

from __future__ import annotations

import os

from gradine import _core
from gradine.dtype import DTypeLike, dtypes
from gradine.tensor import Tensor

__all__ = ["load_image"]


def load_image(
    source: str | os.PathLike[str] | bytes | Tensor, channels: int | None = None, dtype: DTypeLike = dtypes.uint8
) -> Tensor:
    """The pixels of a file, or of its bytes, as (height, width, channels), upright as its EXIF orientation says.

    `channels` is 1 for grey, 2 for grey and alpha, 3 for RGB or 4 for RGBA; by default it is what the file has.
    `dtype` is uint8, or uint16 to keep all of a 16-bit PNG.
    """
    if isinstance(source, bytes | bytearray):
        source = Tensor(source)
    elif not isinstance(source, Tensor):
        source = _core.map_file(os.fspath(source))
    image: Tensor = _core.vision.load_image(source, channels, dtype)
    return image
