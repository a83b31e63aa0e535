"""Models on the Hugging Face hub."""

from __future__ import annotations

import os
import pathlib

from gradine import _core

__all__ = ["model_file"]


def model_file(model: str | os.PathLike[str], file: str) -> pathlib.Path | None:
    """The path of one of a model's files, or None if the model has no such file.

    `model` is a folder, or a name such as "openai-community/gpt2" or "openai-community/gpt2@revision", whose file is
    downloaded unless it is in the cache.
    """
    path = _core.hub.model_file(os.fspath(model), file)
    return None if path is None else pathlib.Path(path)
