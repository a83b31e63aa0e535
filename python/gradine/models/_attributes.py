"""A model's named tensors as nested attributes."""

from __future__ import annotations

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from gradine.tensor import Tensor


def nested(named: Iterable[tuple[str, Tensor]]) -> Any:
    """What `get_state_dict` turns back into the same names. Numbers are positions in a list, which may have gaps."""
    groups: dict[str, list[tuple[str, Tensor]]] = {}
    for name, tensor in named:
        if not name:
            return tensor
        first, _, rest = name.partition(".")
        groups.setdefault(first, []).append((rest, tensor))
    parts = {key: nested(group) for key, group in groups.items()}
    if parts and all(key.isdigit() for key in parts):
        return [parts.get(str(position)) for position in range(max(map(int, parts)) + 1)]
    return SimpleNamespace(**parts)
