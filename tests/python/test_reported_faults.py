"""Kinds of fault that users have met in other tensor libraries."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gradine import Tensor, TinyJit, dtypes

NAN, INF = float("nan"), float("inf")

pytestmark = pytest.mark.usefixtures("device")


def stored(values, dtype=np.float32):
    """In a buffer, where the compiler cannot fold it."""
    return Tensor(np.array(values, dtype)).realize()


@pytest.mark.parametrize("length", [3, 37])
def test_a_nan_wins_every_extremum_from_any_position(length):
    x = stored(np.where(np.eye(length), NAN, np.arange(length)))
    for result in (x.max(1), x.min(1), x.max(0), x.cummax(1)[0][:, -1], x.sort()[0][:, -1], x.relu().diagonal()):
        assert np.isnan(result.numpy()).all()
    assert x.argmax(1).tolist() == x.argmin(1).tolist() == list(range(length))
    assert np.isnan(x.max_pool2d((1, length)).numpy()).all()


def test_algebra_that_is_unsound_for_floats_is_not_applied():
    x = stored([1.5, 0, INF, -INF, NAN])
    assert_array_equal((x * 0).numpy(), [0, 0, NAN, NAN, NAN])
    assert_array_equal((x - x).numpy(), [0, 0, NAN, NAN, NAN])
    assert_array_equal((x / x).numpy(), [1, NAN, NAN, NAN, NAN])
    assert_array_equal((x == x).numpy(), [True, True, True, True, False])
    assert np.isnan((x @ Tensor.zeros(5)).item())


def test_shifting_by_an_infinite_maximum_makes_no_nan():
    rows = np.array([[2, INF, -3], [-INF, -INF, -INF], [0, -INF, 1], [INF, INF, -INF]], np.float32)
    x = stored(rows)
    assert_allclose(x.logsumexp(1).numpy(), np.logaddexp.reduce(rows, 1), 1e-6)
    assert_allclose(x.logcumsumexp(1).numpy(), np.logaddexp.accumulate(rows, 1), 1e-6)
    assert_allclose(x[:, 0].logaddexp(x[:, 1]).numpy(), np.logaddexp(rows[:, 0], rows[:, 1]), 1e-6)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integer_division_is_exact_where_a_float_is_not(dtype):
    top = np.iinfo(dtype).max
    a = np.array([123, 94, 2**24 + 1, top, top - 1, -top, 11, -11], dtype)
    for divisor in (41, 47, 1, 3, -4):
        for b in (divisor, stored([divisor] * len(a), dtype)):
            assert_array_equal((stored(a, dtype) // b).numpy(), a // divisor)
            assert_array_equal((stored(a, dtype) % b).numpy(), a % divisor)
            assert_array_equal(stored(a, dtype).fmod(b).numpy(), np.fmod(a, divisor))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
def test_narrow_integers_wrap_between_fused_ops(dtype):
    top = np.iinfo(dtype).max
    a, b = np.array([top, top // 2 + 1, 2], dtype), np.array([5, top // 2 + 1, top], dtype)
    x, y = stored(a, dtype), stored(b, dtype)
    assert_array_equal((x + y).long().numpy(), a + b)
    assert_array_equal(((x * y - y) // 3).numpy(), (a * b - b) // 3)
    assert_array_equal((x + y < x).numpy(), a + b < a)
    assert_array_equal((x << 3 >> 3).numpy(), a << 3 >> 3)


@pytest.mark.parametrize(
    ("dtype", "given", "rounded"),
    [
        (dtypes.float16, [65519, 65520, -7e4, 2049, 2051, 2e-8, NAN], [65504, INF, -INF, 2048, 2052, 0, NAN]),
        (dtypes.bfloat16, [257, 259, 257.01, -258.99, 3.4e38, NAN], [256, 260, 258, -258, INF, NAN]),
        (dtypes.fp8e5m2, [9, 11, 61440, NAN], [8, 12, INF, NAN]),
        (dtypes.fp8e4m3, [17, 19, 465, -INF, NAN], [16, 20, 448, -448, NAN]),
    ],
)
def test_a_narrowing_cast_rounds_to_nearest_even_whether_stored_or_fused(dtype, given, rounded):
    assert_array_equal(stored(given).cast(dtype).float().numpy(), rounded)
    assert_array_equal(stored(given).cast(dtype).realize().float().numpy(), rounded)


def test_a_nan_whose_payload_is_cut_off_stays_a_nan():
    x = stored([0x7F800001, 0xFFFFFFFF], np.uint32).bitcast(dtypes.float32)
    for dtype in (*dtypes.fp8s, dtypes.float16, dtypes.bfloat16):
        assert x.cast(dtype).realize().isnan().tolist() == [True, True]


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_large_angles_keep_their_phase(name):
    angles = np.array([5000.5, 2**17 - 1, -4e6, 6e7, 1e30], np.float32)
    assert_allclose(getattr(stored(angles), name)().numpy(), getattr(np, name)(angles.astype(np.float64)), 1e-6)


@pytest.mark.parametrize(
    ("names", "below", "above"),
    [("sigmoid tanh erf", 0, 0), ("gelu quick_gelu silu mish softplus elu celu", 0, 1), ("logsigmoid", 1, 0)],
)
def test_a_saturated_activation_has_the_slope_of_its_asymptote(names, below, above):
    for name in names.split():
        x = stored([-3000, -90, 90, 3000])
        slopes = getattr(x, name)().sum().gradient(x)[0]
        assert_allclose(slopes.numpy(), [below, below, above, above], atol=1e-6, err_msg=name)


def test_gradients_pass_through_empty_tensors():
    for sizes in itertools.product([0, 2], repeat=3):
        a, b = stored(np.ones(sizes[:2])), stored(np.ones(sizes[1:]))
        product = a @ b
        of_a, of_b = product.sum().gradient(a, b)
        assert_array_equal(product.numpy(), np.full(sizes[::2], sizes[1], np.float32), strict=True)
        assert_array_equal(of_a.numpy(), np.full(a.shape, sizes[2], np.float32), strict=True)
        assert_array_equal(of_b.numpy(), np.full(b.shape, sizes[0], np.float32), strict=True)


@pytest.mark.parametrize(
    ("target", "source"), [np.s_[1:, :-1], np.s_[:-3, 3:], np.s_[:, ::-1], np.s_[::2, :150], np.s_[150:, 1::2]]
)
def test_an_overlapping_write_reads_the_old_values(target, source):
    array = np.arange(300, dtype=np.float32)
    x = stored(array)
    for factor in (1, 3):
        x[target] = x[source] if factor == 1 else x[source] * factor
        array[target] = array[source] * factor
        assert_array_equal(x.numpy(), array)


def test_index_arithmetic_passes_32_bits():
    width, step = 40_009, 900_000_007
    flat = stored(np.arange(width), np.int32).expand(150_000, width).flatten()
    positions = np.arange(0, 150_000 * width, step)
    assert_array_equal(flat[::step].numpy(), positions % width)
    assert_array_equal(flat.flip(0)[::step].numpy(), width - 1 - positions % width)


def test_draws_do_not_depend_on_the_order_of_reading():
    def read(order):
        Tensor.manual_seed(5)
        draws = [Tensor.rand(3) for _ in order]
        return {position: tuple(draws[position].tolist()) for position in order}

    assert read([2, 1, 0]) == read([0, 1, 2])
    assert len(set(read([2, 1, 0]).values())) == 3


def test_the_jit_takes_tensors_from_nested_containers():
    @TinyJit
    def gap(pair, *, more):
        return pair[0] - pair[1] + more["inner"][0][0]

    results = [gap([stored(7 * i), stored(i)], more={"inner": ([stored(100 * i)],)}).item() for i in range(5)]
    assert results == [106 * i for i in range(5)]


def test_the_jit_replays_a_write_that_its_result_does_not_need():
    calls = stored(0)

    @TinyJit
    def record(total, x):
        total.assign(total + x)
        calls.assign(calls + 1)
        return -x

    total = stored(0)
    for i in range(1, 6):
        record(total, stored(i))
        assert (total.item(), calls.item()) == (i * (i + 1) / 2, i)


def test_a_reduction_may_read_only_the_padding_of_a_copy():
    x = Tensor(np.ones((5, 6, 32), np.float32))
    padded = x.pad((0, 0, 0, 0, 3, 3)).pad((0, 0, 0, 0, 3, 3), value=2).contiguous()
    assert padded[:6].sum(0).tolist() == [[6] * 32] * 6


def test_an_empty_tensor_may_be_realised_with_others():
    nothing, a, b = (Tensor(np.full(size, size, np.float32)).realize() for size in (0, 5, 7))
    results = [nothing + 1, a * 2, b * 3]
    Tensor.realize(*results)
    assert [result.tolist() for result in results] == [[], [10] * 5, [21] * 7]
