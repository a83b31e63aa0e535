"""Scans and top-k at the sizes where they are composed from blocks."""

import numpy as np
import pytest

from gradine import Tensor, TinyJit, Variable

Shape = tuple[int, ...]

# Whole and padded groups of rows, whole and padded blocks, and columns.
LINES = [((32, 200), 1), ((3, 7, 301), 2), ((5, 4000), 1), ((8192,), 0), ((5003,), 0), ((3, 4099), 1), ((4099, 2), 0)]


def whole_numbers(shape: Shape, dtype: str = "float32") -> np.ndarray:
    return np.random.default_rng(0).integers(-50, 50, shape).astype(dtype)


@pytest.mark.parametrize(("shape", "axis"), LINES)
def test_running_sums_and_their_gradients_are_exact_on_whole_numbers(shape: Shape, axis: int) -> None:
    values = whole_numbers(shape)
    x = Tensor(values)
    sums = x.cumsum(axis)
    (gradient,) = (sums * Tensor(values)).sum().gradient(x)
    np.testing.assert_array_equal(gradient.numpy(), np.flip(np.flip(values, axis).cumsum(axis), axis))
    np.testing.assert_array_equal(sums.numpy(), values.cumsum(axis))


def test_a_running_sum_stands_still_at_each_zero() -> None:
    values = np.maximum(np.random.default_rng(0).standard_normal(50_257, np.float32), 0)
    steps = np.diff(Tensor(values).cumsum().numpy(), prepend=0)
    assert (steps >= 0).all()
    assert (steps[values == 0] == 0).all()


def test_long_integer_scans_wrap() -> None:
    values = whole_numbers((300_007,), "int32") * 20_000_000 + 1
    np.testing.assert_array_equal(Tensor(values).cumsum().numpy(), values.cumsum(dtype=np.int32))
    np.testing.assert_array_equal(Tensor(values).cumprod(0).numpy(), values.cumprod(dtype=np.int32))


@pytest.mark.parametrize("shape", [(20, 300), (20_000,)])
def test_a_running_product_stays_zero_before_factors_that_would_overflow(shape: Shape) -> None:
    values = np.full(shape, 1e10, np.float32)
    values[..., 2] = 0
    np.testing.assert_array_equal(Tensor(values).cumprod(-1).numpy(), values.cumprod(-1))


@pytest.mark.parametrize(("shape", "axis"), LINES)
@pytest.mark.parametrize("largest", [True, False])
def test_running_extremes_take_the_last_tie_and_keep_nan(shape: Shape, axis: int, largest: bool) -> None:
    values = whole_numbers(shape).cumsum(axis) // 64 + (-1000 if largest else 1000)
    values.flat[-100] = np.nan
    x = Tensor(values)
    best, indices = x.cummax(axis) if largest else x.cummin(axis)
    (gradient,) = best.sum().gradient(x)
    want = (np.maximum if largest else np.minimum).accumulate(values, axis)
    leads = np.where((values == want) | np.isnan(values), np.indices(shape)[axis], 0)
    np.testing.assert_array_equal(best.numpy(), want)
    np.testing.assert_array_equal(indices.numpy(), np.maximum.accumulate(leads, axis))
    assert gradient.sum().item() == values.size
    assert (gradient.numpy()[(values != want) & ~np.isnan(values)] == 0).all()


@pytest.mark.parametrize(
    ("shape", "axis", "k"), [((5003,), 0, 1), ((3, 1024), 1, 20), ((2, 301, 3), 1, 7), ((99,), 0, 0)]
)
@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "uint8", "bool"])
@pytest.mark.parametrize("largest", [True, False])
def test_topk_is_the_start_of_a_stable_sort(shape: Shape, axis: int, k: int, dtype: str, largest: bool) -> None:
    values = whole_numbers(shape, dtype)
    if values.dtype.kind == "f":
        values.flat[[5, 60, -1]] = np.nan, -np.inf, np.nan
    ranks = np.nan_to_num(values.astype(np.float64), nan=1e9, neginf=-1e9)
    want = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(range(k), axis)
    best, indices = Tensor(values).topk(k, axis, largest)
    np.testing.assert_array_equal(indices.numpy(), want)
    np.testing.assert_array_equal(best.numpy(), np.take_along_axis(values, want, axis))


@pytest.mark.parametrize(("worst", "largest"), [(-np.inf, True), (np.nan, False)])
def test_topk_of_the_worst_values_stays_in_range(worst: float, largest: bool) -> None:
    assert Tensor(np.full(1001, worst, np.float32)).topk(9, largest=largest)[1].tolist() == list(range(9))


@pytest.mark.parametrize("longest", [300, 5000])
def test_a_replay_takes_any_length(longest: int) -> None:
    values = whole_numbers((20, longest)) - 50

    @TinyJit
    def step(x: Tensor, n: Variable) -> tuple[Tensor, ...]:
        return x[:, :n].cumsum(1)[:, -1], x[:, :n].cummax(1)[0][:, -1], x[:, :n].topk(3)[1], x[:, :n].cumsum(0).sum(1)

    for n in (100, 3, longest, 257):
        total, peak, best, columns = step(Tensor(values), Variable("n", 3, longest).bind(n))
        np.testing.assert_array_equal(total.numpy(), values[:, :n].sum(1))
        np.testing.assert_array_equal(peak.numpy(), values[:, :n].max(1))
        np.testing.assert_array_equal(best.numpy(), np.argsort(-values[:, :n], kind="stable")[:, :3])
        np.testing.assert_array_equal(columns.numpy(), values[:, :n].cumsum(0).sum(1))
