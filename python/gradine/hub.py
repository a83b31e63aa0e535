"""Models on the Hugging Face hub."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from gradine import _core

if TYPE_CHECKING:
    from pathlib import Path

__all__ = ["model_file"]


def model_file(model: str | os.PathLike[str], file: str) -> Path | None:
    """The path of one of a model's files, or None if the model has no such file.

    `model` is a folder, or a name such as "openai-community/gpt2" or "openai-community/gpt2@revision", whose file is
    downloaded unless it is in the cache.
    """
    from pathlib import Path  # late, to keep `import gradine` quick

    path = _core.hub.model_file(os.fspath(model), file)
    return None if path is None else Path(path)
