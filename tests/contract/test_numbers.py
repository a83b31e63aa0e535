"""Special values, rounding, accuracy, integers and large indices, from the API down to the generated code."""

import math

import numpy as np
import pytest

from gradine import Context, Tensor, dtypes

NAN, INF = math.nan, math.inf


@pytest.mark.parametrize(
    ("function", "want"),
    [
        (lambda x: x.max(), NAN),
        (lambda x: x.maximum(2), [2, NAN, INF, 2, 2]),
        (lambda x: x.relu(), [1, NAN, INF, 0, 0]),
        (lambda x: x.sort()[0], [-INF, 0, 1, INF, NAN]),
        (lambda x: x * 0, [0, NAN, NAN, NAN, 0]),
        (lambda x: x / x, [1, NAN, NAN, NAN, NAN]),
        (lambda x: x - x, [0, NAN, NAN, NAN, 0]),
    ],
)
def test_nan_and_infinity_propagate(function, want):
    np.testing.assert_array_equal(function(Tensor([1, NAN, INF, -INF, 0])).numpy(), want)


def test_every_run_gives_the_same_bits(python):
    program = """
Tensor.manual_seed(3)
x = Tensor.rand(300, 500)
print(x.sum().item().hex(), (x @ x.T / 100).softmax().square().sum().item().hex())
"""
    assert len({python(program, GRADINE_THREADS="3", PYTHONHASHSEED=str(run)) for run in range(3)}) == 1


@pytest.mark.parametrize(("dtype", "bits"), [(dtypes.float16, 11), (dtypes.bfloat16, 8), (dtypes.fp8e4m3, 4)])
def test_a_narrowing_cast_rounds_to_even_inside_a_fused_kernel(dtype, bits):
    half_step = 2.0**-bits
    rounded = (Tensor([1.0, 1.25, 3.0]) * half_step + 1).cast(dtype).float() - 1
    assert (rounded / half_step).tolist() == [0, 2, 4]


def test_half_types_accumulate_in_float32_unless_told_otherwise():
    assert Tensor(np.ones(5000, np.float16)).sum().item() == 5000
    assert Tensor(np.ones(4096, np.float32)).bfloat16().sum().item() == 4096
    cancelling = Tensor([2.0**30, 1, -(2.0**30)])
    with Context(SUM_DTYPE="float64"):
        assert cancelling.sum().item() == 1


@pytest.mark.parametrize("threads", [1, 2])
def test_a_sum_of_1e8_floats_is_accurate(threads):
    row = np.random.default_rng(0).random(10**4, np.float32)
    with Context(THREADS=threads):
        total = Tensor(row).expand(10**4, 10**4).flatten().contiguous().realize().sum().item()
    assert total == pytest.approx(row.sum(dtype=np.float64) * 10**4, rel=1e-5)


@pytest.mark.parametrize("name", ["exp", "log", "sin", "cos", "tanh", "erf", "pow"])
def test_functions_are_within_4_ulp_over_their_whole_range(name):
    x, y = np.random.default_rng(0).integers(0, 2**32, (2, 200_000), np.uint32).view(np.float32)
    with np.errstate(all="ignore"):
        if name == "pow":
            x, y = np.abs(x), (np.nan_to_num(y) % 250 - 125) / np.log2(np.abs(x))
            got, want = Tensor(x).pow(Tensor(y)).numpy(), x.astype(float) ** y.astype(float)
        else:
            reference = np.vectorize(math.erf) if name == "erf" else getattr(np, name)
            got, want = getattr(Tensor(x), name)().numpy(), reference(x.astype(float))
        nearest = want.astype(np.float32)
    finite = np.isfinite(nearest)
    np.testing.assert_array_equal(got[~finite], nearest[~finite])
    assert (np.abs(got[finite] - want[finite]) / np.spacing(np.abs(nearest[finite]))).max() <= 4


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64])
def test_integers_wrap_at_their_own_width_and_divide_exactly(dtype):
    top = np.iinfo(dtype).max
    x = np.array([top, top - 1, top // 3, 7], dtype)
    np.testing.assert_array_equal(((Tensor(x) * 3 + 5) // 7).numpy(), (x * 3 + 5) // 7)
    np.testing.assert_array_equal((Tensor(x) % Tensor(x[::-1])).numpy(), x % x[::-1])


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_division_by_zero_and_of_the_minimum_by_minus_one_does_not_trap(dtype):
    least = np.iinfo(dtype).min
    a, b = Tensor(np.array([7, -7, least], dtype)), Tensor(np.array([0, 0, -1], dtype))
    assert (a // b).tolist() == [0, 0, least]
    assert (a % b).tolist() == [7, -7, 0]


def test_indices_past_2_to_the_31_work():
    size = 2**31 + 16
    x = Tensor.from_dlpack(np.zeros(size, np.uint8))  # pages that are never touched take no memory
    np.from_dlpack(x)[-2] = 9
    assert x[Tensor([size - 2, 5, -2])].tolist() == [9, 0, 9]
    assert x.reshape(-1, 16).flip(0)[0, 14].item() == 9
    assert x[14 :: 2**27].sum().item() == 9
    assert Tensor.arange(size, dtype=dtypes.int64)[-3:].tolist() == [size - 3, size - 2, size - 1]


@pytest.mark.parametrize("index", [4, -5, 2**40, -(2**63)])
def test_an_index_out_of_range_raises_by_the_time_the_result_is_read(index):
    x = Tensor([1.0, 2.0, 3.0, 4.0])
    with pytest.raises(IndexError, match="out of range"):
        x[Tensor([0, index], dtype=dtypes.int64)].sum().item()
    assert x.tolist() == [1, 2, 3, 4]
