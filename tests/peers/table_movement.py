"""Rows for making, viewing, joining, gathering and scattering."""

import numpy as np
from rows import INF, NAN, Each, floats, forward_only, integers, mask, normal, rows, ties

X = normal(3, 4, 5)
SCALAR, EMPTY = normal(), normal(2, 0, 3)
MODES = Each("constant", "reflect", "replicate", "circular")
COMBINERS = Each("sum", "prod", "mean", "amax", "amin")
DISTINCT = np.array([[2, 0, 3], [1, 3, 0]], np.int32)

FACTORIES = [
    *rows("zeros ones", Each((2, 3), (), (0, 2)), dtype=Each(None, "int8")),
    *rows("full", (2, 3), Each(1.5, 7, True, NAN)),
    *rows("full", (2,), 2.7, dtype=Each("int32", "float64", "bool")),
    *rows("zeros_like ones_like", Each(X, mask(2)), dtype=Each(None, "int16")),
    *rows("full_like const_like", Each(X, integers(0, 2, 3)), 2.5),
    *rows("arange", Each(5, 0, 3.5)),
    *rows("arange", -3, 9, Each(1, 5, 0.7), dtype=Each(None, "float64")),
    *rows("arange", 9, -3, Each(-1, -5, -0.25)),
    *rows("arange", 2**40, 2**40 + 3),
    *rows("linspace", -1, 2.5, Each(7, 0, 1, 2)),
    *rows("linspace", 0, 10, 4, dtype=Each("int32", "float64")),
    *rows("eye", Each(3, 0)),
    *rows("eye", 3, Each(2, 5), dtype=Each(None, "bool")),
]

VIEWS = [
    *rows("reshape view", X, Each((5, 12), (-1,), (2, -1, 3))),
    *rows("reshape", X, (None, -1)),
    *rows("reshape", EMPTY, Each((0, 7), (-1, 6))),
    *rows("reshape", Each(SCALAR, normal(1, 1)), Each((), (1, -1))),
    *rows("expand", normal(3, 1), Each((3, 4), (2, -1, 5), (None, 2), (3, 0))),
    *rows("expand", SCALAR, (2, 3)),
    *rows("permute", Each(X, EMPTY), Each((2, 0, 1), (-1, 1, 0))),
    *rows("transpose T", Each(X, normal(2, 3))),
    *rows("transpose", X, -1, Each(0, 2)),
    *rows("flip", Each(X, EMPTY), Each(1, (0, -1), ())),
    *rows("flatten squeeze", Each(normal(2, 1, 3, 1), SCALAR, EMPTY)),
    *rows("flatten", X, Each(1, 0), Each(1, -1)),
    *rows("unflatten", X, Each(1, -2), Each((2, 2), (-1, 1, 2))),
    *rows("squeeze unsqueeze", normal(2, 1, 3, 1), Each(1, 0, -1)),
    *rows("squeeze unsqueeze", SCALAR, Each(0, -1)),
    *rows("shrink", X, Each(((1, 3), None, (2, 3)), ((0, 3), (2, 2), None))),
    *rows("shrink_to", X, (2, None, 1)),
    *rows("pad", X, Each((1, 2), (0, 3, 2, 1), (1, 1, 2, 0, 0, 2), (-1, 2, 1, -2), (None, (2, 1), (0, 3))), MODES),
    *rows("pad", Each(X, EMPTY), Each((1, 2, 0, 1), (-1, -2)), value=Each(1.5, -INF)),
    *rows("pad", Each(integers(0, 9, 4), mask(4)), (1, 2), value=Each(0, 1)),
    *rows("pad", X, (7, 9), "replicate"),
    *rows("pad_to", X, (4, None, 7), value=Each(0, 2.5)),
    *rows("unfold", X, Each(2, 0), Each(2, 3, 0), Each(1, 2)),
    *rows("split", X, Each(2, 9, [1, 0, 3]), 1),
    *rows("chunk", X, Each(2, 3, 9), Each(1, -1)),
    *rows("split chunk", EMPTY, 2, 1),
    *rows("diagonal", X, Each(0, 1, -2, 9), Each(0, -1), 1),
    *rows("rearrange", X, Each("a b c -> c (a b)", "a b c -> (c a b)", "a b c -> b () a c")),
    *rows("rearrange", X, "a (h d) c -> h (c a) d", h=2),
]

COPIES = [
    *rows("cat stack", X, normal(3, 4, 5), normal(3, 4, 5), dim=Each(0, 1, -1)),
    *rows("cat", normal(2, 3), normal(2, 0), Each(normal(2, 1), integers(0, 9, 2, 2)), dim=1),
    *rows("cat stack", *(normal(2) for _ in range(19))),
    *rows("cat stack", Each(X, EMPTY)),
    *rows("stack", SCALAR, normal()),
    *forward_only(rows("cat", floats([NAN, INF]), floats([1, -INF]))),
    *rows("meshgrid", normal(3), normal(2), Each(normal(4), SCALAR), indexing=Each("ij", "xy")),
    *rows("repeat", Each(normal(2, 3), SCALAR), Each((2, 3), (2, 1, 2), (0, 1))),
    *rows("repeat_interleave", X, Each(2, 0), Each(1, None, -1)),
    *rows("roll", Each(X, EMPTY), Each(2, -7, 0), Each(1, None)),
    *rows("roll", X, (1, -2), Each((0, 2), (1, 1))),
    *rows("tril triu", X, Each(0, 2, -1, 9)),
    *rows("tril triu", Each(mask(3, 3), EMPTY, np.full((3, 3), NAN, np.float32))),
    *rows("diag", Each(normal(4), normal(3, 4), floats([INF, 1]), normal(0))),
]

BY_INDEX = [
    *rows("gather", X, Each(1, 0, -1), Each(integers(0, 3, 2, 3, 4), integers(0, 3, 2, 0, 4))),
    *rows("gather", normal(3), 0, Each(integers(0, 3, 17), integers(0, 3))),
    *forward_only(rows("gather", floats([NAN, INF, 1]), 0, integers(0, 3, 9))),
    *rows("scatter", normal(3, 4), Each(1, -1), DISTINCT, Each(normal(2, 3), 2.5), Each(None, "add", "multiply")),
    *forward_only(rows("scatter", normal(3, 4), 0, integers(0, 3, 5, 4), normal(6, 5), Each(None, "add"))),
    *rows("scatter_reduce", normal(3, 4), 0, integers(0, 3, 5, 3), normal(5, 3), COMBINERS, include_self=True),
    *rows("scatter_reduce", normal(3, 4), -1, integers(0, 4, 3, 5), normal(3, 5), COMBINERS, include_self=False),
    *rows("scatter_reduce", ties(9), 0, integers(0, 9, 15), ties(15), COMBINERS),
    *rows("scatter_reduce", integers(-9, 9, 4), 0, integers(0, 4, 7), integers(-4, 4, 7), COMBINERS),
    *forward_only(rows("scatter_reduce", ties(3), 0, integers(0, 3, 4), floats([NAN, 1, INF, 2]), COMBINERS)),
    *rows("masked_select", X, Each(mask(3, 4, 5), mask(5), np.zeros(5, bool))),
    *rows("masked_select", normal(9), mask(9), size=Each(2, 12), fill_value=-1),
    *rows("nonzero", Each(ties(3, 4), mask(7), floats([NAN, 0]), EMPTY, SCALAR)),
    *rows("nonzero", ties(3, 4), size=Each(2, 14), fill_value=-1),
    *rows("one_hot", Each(integers(0, 4, 2, 3), integers(0, 4)), Each(5, -1)),
]

ROWS = [*FACTORIES, *VIEWS, *COPIES, *BY_INDEX]

REFUSED = [
    *rows("zeros ones", (2, -1)),
    *rows("eye", -1),
    *rows("arange", 0, 5, 0),
    *rows("linspace", 0, 1, -1),
    *rows("reshape", X, Each((7,), (-1, -1), (-1, 7), (-2, -30))),
    *rows("reshape", EMPTY, (0, -1)),
    *rows("expand", X, Each((3, 4, 6), (4, 5), (-1, 3, 4, 5))),
    *rows("permute", X, Each((0, 1), (0, 1, 1), (0, 1, 3))),
    *rows("transpose flatten diagonal", X, 0, 3),
    *rows("flip squeeze unsqueeze", X, 4),
    *rows("flip", X, (0, -3)),
    *rows("flatten", X, 2, 1),
    *rows("unflatten", X, 1, (3, -1)),
    *rows("pad", X, Each((1,), (1,) * 8, (-3, -3))),
    *rows("pad", X, (6, 0), Each("reflect", "circular", "mirror")),
    *rows("unfold", X, 0, Each(4, -1), 1),
    *rows("unfold", X, 0, 2, 0),
    *rows("split", X, Each([1, 1], 0, [4, -1])),
    *rows("chunk", X, 0),
    *rows("cat stack", X, Each(normal(3, 4), normal(3, 5, 5))),
    *rows("cat", SCALAR, SCALAR),
    *rows("meshgrid", X, X),
    *rows("meshgrid", normal(2), normal(2), indexing="ji"),
    *rows("repeat", X, (1, 1, -1)),
    *rows("repeat_interleave", X, -1),
    *rows("roll", X, (1, 2), (0, 1, 2)),
    *rows("tril triu", normal(3)),
    *rows("diag", X),
    *rows("gather", X, 0, Each(integers(0, 3, 2), normal(3, 4, 5), integers(0, 3, 3, 5, 5), integers(3, 5, 1, 1, 1))),
    *rows("scatter", normal(3), 0, Each(integers(0, 3, 4), integers(3, 9, 2), integers(0, 3, 1, 1)), normal(2)),
    *rows("scatter", normal(3), 0, integers(0, 3, 2), integers(0, 3, 2)),
    *rows("scatter_reduce", normal(3), 0, integers(0, 3, 2), normal(2), "median"),
    *rows("masked_select", X, Each(mask(4), normal(5))),
    *rows("one_hot", normal(3), 3),
]
