"""An object's tensors by name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, MutableMapping
from types import ModuleType
from typing import Any

from gradine import _core
from gradine.tensor import Tensor


def _parts(obj: Any) -> Iterable[tuple[object, object]]:
    if isinstance(obj, dict):
        return obj.items()
    if isinstance(obj, list | tuple):
        return zip(obj._fields, obj) if hasattr(obj, "_fields") else enumerate(obj)
    return () if isinstance(obj, ModuleType) else getattr(obj, "__dict__", {}).items()


def _walk(obj: object, prefix: str, tensor_type: type, ancestors: set[int]) -> Iterator[tuple[str, Any]]:
    if isinstance(obj, tensor_type):
        yield prefix.strip("."), obj
    elif id(obj) not in ancestors:
        ancestors.add(id(obj))
        for name, part in _parts(obj):
            yield from _walk(part, f"{prefix}{name}.", tensor_type, ancestors)
        ancestors.remove(id(obj))


def get_state_dict(obj: object, prefix: str = "", tensor_type: type = Tensor) -> dict[str, Tensor]:
    """The tensors among `obj`'s attributes, lists, tuples and dicts, under names such as "blocks.0.weight"."""
    return dict(_walk(obj, prefix, tensor_type, set()))


def get_parameters(obj: object) -> list[Tensor]:
    """Every tensor of `obj`. An optimiser updates those for which `is_param` holds."""
    return list(get_state_dict(obj).values())


def load_state_dict(
    model: object,
    state_dict: MutableMapping[str, Tensor],
    strict: bool = True,
    verbose: bool = True,
    consume: bool = False,
    realize: bool = True,
) -> list[Tensor]:
    """Gives each tensor of `model` a copy of the value of the same name, and returns those tensors.

    With `strict`, a missing name is a KeyError. After an error nothing has changed. `consume` removes what was loaded
    from `state_dict`. Nothing is printed, whatever `verbose` is.
    """
    state = get_state_dict(model)
    if strict and (missing := [name for name in state if name not in state_dict]):
        raise KeyError(f"load_state_dict: nothing is saved for {', '.join(missing)}")
    state = {name: tensor for name, tensor in state.items() if name in state_dict}
    _core.load_state(list(state.items()), [(name, state_dict[name]) for name in state], True)
    for name, tensor in state.items():
        # One at a time, so that a consumed checkpoint and the model are never both whole in memory.
        if realize:
            tensor.realize()
        if consume:
            del state_dict[name]
    return list(state.values())
