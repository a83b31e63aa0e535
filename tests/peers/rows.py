"""The rows of the comparison tables, and the inputs they are made of.

A row is one call of a `Tensor` method. NumPy arrays among its arguments become tensors of the library under test.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np

NAN, INF = float("nan"), float("inf")
_generator = np.random.default_rng(0)


def normal(*shape):
    return _generator.standard_normal(shape).astype(np.float32)


def uniform(low, high, *shape):
    return _generator.uniform(low, high, shape).astype(np.float32)


def integers(low, high, *shape):
    return _generator.integers(low, high, shape).astype(np.int32)


def ties(*shape):
    """Floats with many equal values, zero among them."""
    return integers(-2, 3, *shape).astype(np.float32)


def mask(*shape):
    return np.asarray(_generator.random(shape) < 0.5)


def floats(values):
    return np.array(values, np.float32)


class Each:
    """An argument that makes one row for each of these values."""

    def __init__(self, *values):
        self.values = values


def describe(value):
    if isinstance(value, np.ndarray):
        return f"{value.dtype.kind}{value.dtype.itemsize * 8}<{'x'.join(map(str, value.shape))}>"
    if isinstance(value, tuple | list):
        return f"({','.join(map(describe, value))})"
    return str(value).replace(" ", "")


@dataclass(frozen=True)
class Row:
    op: str
    args: tuple
    kwargs: dict
    backward: bool = True
    rtol: float = 1e-4
    atol: float = 1e-5

    def __str__(self):
        named = (f"{name}={describe(value)}" for name, value in self.kwargs.items())
        return f"{self.op}({','.join([*map(describe, self.args), *named])})"

    def arguments(self, convert):
        """The arguments, with `convert` applied to each array."""

        def visit(value):
            if isinstance(value, tuple | list):
                return type(value)(map(visit, value))
            return convert(value) if isinstance(value, np.ndarray) else value

        return visit(self.args), {name: visit(value) for name, value in self.kwargs.items()}


def rows(ops, /, *args, **kwargs):
    """A row for each op that `ops` names and each choice among the `Each` arguments."""
    choices = [value.values if isinstance(value, Each) else [value] for value in (*args, *kwargs.values())]
    return [
        Row(op, chosen[: len(args)], dict(zip(kwargs, chosen[len(args) :])))
        for op in ops.split()
        for chosen in itertools.product(*choices)
    ]


def having(table, **changes):
    return [replace(row, **changes) for row in table]


def forward_only(table):
    """For inputs at which no derivative exists, such as NaN and the infinities."""
    return having(table, backward=False)
