"""Text to token ids and back."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import cast

from gradine._core import tokenizers as _core

__all__ = ["TextStream", "Tokenizer"]


class Tokenizer:
    """Byte-level BPE, SentencePiece's BPE, or WordPiece.

    `model` is a model's name or folder, or a GGUF file, a tokenizer.json, a tokenizer.model, a vocab.json or a
    vocab.txt.
    """

    def __init__(self, model: str | os.PathLike[str]) -> None:
        self._model = os.fspath(model)
        self._handle = _core.load(self._model)

    def __reduce__(self) -> tuple[type[Tokenizer], tuple[str]]:
        """A copy, such as one that goes to a worker process, reads the files again."""
        return type(self), (self._model,)

    def encode(self, text: str | bytes, add_special: bool = True) -> list[int]:
        """With `add_special`, the model's own marks go around the text, such as BOS, or [CLS] and [SEP]."""
        return cast("list[int]", _core.encode(self._handle, text, add_special))

    def decode(self, ids: Iterable[int], skip_special: bool = False) -> str:
        """Bytes that are not UTF-8 become U+FFFD."""
        return cast(str, _core.decode(self._handle, list(ids), skip_special))

    def __len__(self) -> int:
        """One more than the largest id."""
        return cast(int, _core.size(self._handle))

    def id(self, token: str) -> int | None:
        """The id of a token as the vocabulary spells it."""
        return cast("int | None", _core.id(self._handle, token))

    @property
    def bos(self) -> int | None:
        """The token that begins a text, whether or not `encode` adds it."""
        return cast("int | None", _core.bos(self._handle))

    @property
    def end_tokens(self) -> list[int]:
        """The tokens that end a text or a turn of a chat."""
        return cast("list[int]", _core.end_tokens(self._handle))

    def chat_prompt(self, messages: Iterable[Mapping[str, str]]) -> str:
        """The chat in the model's own template, up to where the assistant's answer begins.

        Each message has a "role" and a "content". The result has the model's marks in it already, so encode it with
        `add_special=False`.
        """
        turns = []
        for message in messages:
            if not isinstance(message, Mapping) or set(message) != {"role", "content"}:
                raise ValueError(f'chat_prompt: a message must have just a "role" and a "content", unlike {message!r}')
            turns.append((message["role"], message["content"]))
        return cast(str, _core.chat_prompt(self._handle, turns))


class TextStream:
    """Gives text as tokens arrive, always in whole characters. The text continues `prompt`."""

    def __init__(self, tokenizer: Tokenizer, prompt: Iterable[int] = ()) -> None:
        self._handle = _core.stream(tokenizer._handle, list(prompt))

    def push(self, id: int) -> str:
        """Special tokens and ids beyond the vocabulary give no text."""
        return cast(str, _core.push(self._handle, id))

    def finish(self) -> str:
        """U+FFFD if the last character is incomplete. The next `push` begins a new text."""
        return cast(str, _core.finish(self._handle))
