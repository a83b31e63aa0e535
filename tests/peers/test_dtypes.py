"""Result dtypes are tinygrad's, and values in each dtype are PyTorch's, or NumPy's where PyTorch lacks the dtype."""

import operator

import numpy as np
import pytest
import torch
from libraries import GRADINE, PYTORCH, TINYGRAD, assert_same, dtype_name, to_array
from tables import ROWS, TYPICAL

from gradine import Tensor

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
NARROW = {
    "fp8e4m3": torch.float8_e4m3fn,
    "fp8e5m2": torch.float8_e5m2,
    "float16": torch.float16,
    "bfloat16": torch.bfloat16,
}
DTYPES = ["bool", *INTEGERS, *NARROW, "float32", "float64"]


def result_dtypes(library, row, dtype):
    """With `dtype` in place of each float32 input."""
    device = "PYTHON" if library is TINYGRAD else None
    args, kwargs = row.arguments(
        lambda x: library.module.Tensor.empty(
            x.shape, dtype=dtype if x.dtype == np.float32 else x.dtype.name, device=device
        )
    )
    result = library.function(row.op)(*args, **kwargs)
    return [dtype_name(x) for x in (result if isinstance(result, tuple | list) else [result])]


def disagreements(cases):
    """Where both libraries take a call and its dtypes differ, and how many calls both took."""
    differing, compared = [], 0
    for row, dtype in cases:
        try:
            theirs = result_dtypes(TINYGRAD, row, dtype)
        except (AssertionError, AttributeError, IndexError, RuntimeError, TypeError, ValueError, ZeroDivisionError):
            continue
        compared += 1
        if (ours := result_dtypes(GRADINE, row, dtype)) != theirs:
            differing.append((str(row), dtype, ours, theirs))
    return differing, compared


# tinygrad computes values for these, to know their shapes or because it stores as it goes.
COMPUTING = {"masked_select", "nonzero", "keccak"}


def test_every_row_has_tinygrads_result_dtype():
    differing, compared = disagreements((row, "float32") for row in ROWS if row.op not in COMPUTING)
    assert differing == []
    assert compared > 0.8 * len(ROWS)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_op_has_tinygrads_result_dtype(dtype):
    differing, compared = disagreements((row, dtype) for row in TYPICAL if row.op not in COMPUTING)
    assert differing == []
    assert compared > 0.8 * len(TYPICAL)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("op", [operator.add, operator.mul, operator.truediv, operator.lt])
def test_promotion_is_tinygrads(dtype, op):
    def promoted(library):
        x = library.module.Tensor.empty(2, dtype=dtype)
        others = [*(library.module.Tensor.empty(2, dtype=other) for other in DTYPES), True, 3, 2.5]
        return [dtype_name(op(x, other)) for other in others]

    assert promoted(GRADINE) == promoted(TINYGRAD)


def extremes(dtype):
    limits = np.iinfo(dtype)
    small = [0, 1, 2, 7, 100] + ([-1, -3, -100] if limits.min else [])
    return np.array([limits.min, limits.min + 1, limits.max - 1, limits.max, *small], dtype)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_and_divide_as_in_numpy(dtype):
    a, b = (grid.flatten() for grid in np.meshgrid(extremes(dtype), extremes(dtype)))
    shift = (b % (8 * a.itemsize)).astype(dtype)

    def results(x, y, count):
        arithmetic = [x + y, x - y, x * y, x // y, -x, abs(x), x**3, x**count, x // 7, x % 7, (x + y) // 2]
        arithmetic.append(x % y * (y != 0))  # the remainder by zero is the dividend, where NumPy's is 0
        return [*arithmetic, x & y, x | y, x ^ y, ~x, x << count, x >> count, x < y, x >= y, x == y, x + y < x]

    with np.errstate(all="ignore"):
        assert_same(results(Tensor(a), Tensor(b), Tensor(shift)), results(a, b, shift))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_are_reduced_and_sorted_as_in_numpy(dtype):
    a = np.random.default_rng(0).choice(extremes(dtype), (3, 37))
    x = Tensor(a)
    wide = x.sum().numpy().dtype
    assert_same(
        [x.sum(1), x.prod(1), x.cumsum(1), x.max(1), x.min(1), x.argmax(1), x.argmin(1), *x.sort(), x.cummax(1)[0]],
        [
            *(a.sum(1, wide), a.prod(1, dtype), a.cumsum(1, wide), a.max(1), a.min(1), a.argmax(1), a.argmin(1)),
            *(np.sort(a), np.argsort(a, kind="stable"), np.maximum.accumulate(a, 1)),
        ],
    )
    assert_same([x @ x.T, x.maximum(x[0]), x.sign()], [a @ a.T, np.maximum(a, a[0]), np.sign(a)])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_are_cast_as_in_numpy(dtype):
    a = extremes(dtype)
    targets = ["bool", *INTEGERS, "float16", "float32", "float64"]
    with np.errstate(over="ignore"):
        assert_same([Tensor(a).cast(to) for to in targets], [a.astype(to) for to in targets], 0, 0)
    fractions = np.array([0, 0.9, -0.9, 1.5, 99.99, 127.5] + [-99.9] * bool(a.min() < 0))
    sources = [fractions.astype(source) for source in ("float16", "float32", "float64")]
    assert_same([Tensor(each).cast(dtype) for each in sources], [each.astype(dtype) for each in sources])


@pytest.mark.parametrize("dtype", NARROW)
def test_narrowing_casts_round_as_in_pytorch(dtype):
    bits = np.arange(0, 2**32, 2**12, dtype=np.uint64).astype(np.uint32)
    a = np.concatenate([bits, bits + 1]).view(np.float32)
    assert_same([Tensor(a).cast(dtype).float()], [torch.from_numpy(a).to(NARROW[dtype]).float()], 0, 0)


def in_dtype(library, row, dtype):
    """The outputs, with the inputs rounded to `dtype`. PyTorch then works in float64."""

    def convert(array):
        x = library.tensor(array.copy())
        if array.dtype != np.float32:
            return x
        return x.cast(dtype).realize() if library is GRADINE else x.to(getattr(torch, dtype)).double()

    args, kwargs = row.arguments(convert)
    result = library.function(row.op)(*args, **kwargs)
    return list(result) if isinstance(result, tuple | list) else [result]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 2**-10), ("bfloat16", 2**-7), ("float64", 1e-12)])
@pytest.mark.parametrize("row", [row for row in TYPICAL if row.op not in {"bitcast", "selu"}], ids=str)
def test_each_op_is_as_precise_as_its_float_dtype(row, dtype, tolerance):
    ours, theirs = in_dtype(GRADINE, row, dtype), in_dtype(PYTORCH, row, dtype)
    if any(x.dtype == torch.float32 for x in theirs):
        tolerance = max(tolerance, 1e-6)
    with np.errstate(over="ignore"):
        # Too large a value overflows in the result's dtype.
        theirs = [
            np.where(np.isinf(y.astype(to_array(x).dtype)), y * np.inf, y) for x, y in zip(ours, map(to_array, theirs))
        ]
    assert_same(ours, theirs, tolerance, tolerance)


def test_bytes_are_blended_without_wrapping():
    start, end, weight = (
        np.array([0, 255, 200], np.uint8),
        np.array([255, 0, 100], np.uint8),
        np.float32([0.2, 0.2, 0.75]),
    )
    wanted = torch.tensor(start).float().lerp(torch.tensor(end).float(), torch.tensor(weight))
    blended = Tensor(start).lerp(Tensor(end), Tensor(weight))
    assert dtype_name(blended) == dtype_name(TINYGRAD.tensor(start).lerp(TINYGRAD.tensor(end), TINYGRAD.tensor(weight)))
    assert_same([blended], [wanted.round()])
