"""Winograd's transform keeps its tolerance, and windows are read right past a padded copy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from gradine import Context, GlobalCounters, Tensor


def convolve(image, weight, padding):
    """In float64. `padding` is (left, right, top, bottom)."""
    padded = np.pad(image.astype(np.float64), [(0, 0), (0, 0), padding[2:], padding[:2]])
    return np.einsum("ncyxij,ocij->noyx", sliding_window_view(padded, weight.shape[2:], (2, 3)), weight, optimize=True)


def operations_for(*tensors):
    GlobalCounters.reset()
    Tensor.realize(*tensors)
    return GlobalCounters.global_ops


def assert_within_tolerance(actual, expected):
    assert_allclose(actual.numpy(), expected, rtol=0, atol=1e-4 * np.abs(expected).max())


CASES = pytest.mark.parametrize(
    ("shape", "outputs", "taps", "padding", "threads"),
    [
        ((6, 64, 16, 16), 64, 3, (1, 1, 1, 1), 2),
        ((11, 67, 13, 19), 49, 3, (0, 2, 1, 0), 3),
        ((1, 128, 28, 28), 256, 3, (1, 1, 1, 1), 8),
        ((5, 64, 17, 15), 64, 4, (1, 2, 2, 1), 1),
        ((4, 48, 14, 17), 64, 5, (2, 2, 2, 2), 2),
    ],
)


@CASES
@pytest.mark.parametrize("mean", [0, 10])
def test_winograd_is_within_its_tolerance_with_less_arithmetic(shape, outputs, taps, padding, threads, mean):
    generator = np.random.default_rng(0)
    image = generator.normal(mean, 1, shape).astype(np.float32)
    weight = generator.standard_normal((outputs, shape[1], taps, taps), np.float32)
    expected = convolve(image, weight, padding)
    with Context(THREADS=threads):
        result = Tensor(image).realize().conv2d(Tensor(weight).realize(), padding=padding)
        assert operations_for(result) < 0.8 * 2 * expected.size * weight[0].size
    assert_within_tolerance(result, expected)


@CASES
def test_both_gradients_are_within_the_tolerance_of_the_plain_sums(shape, outputs, taps, padding, threads):
    generator = np.random.default_rng(0)
    arrays = [generator.standard_normal(s, np.float32) for s in (shape, (outputs, shape[1], taps, taps))]

    def gradients(winograd):
        image, weight = (Tensor(array).realize() for array in arrays)
        result = image.conv2d(weight, padding=padding)
        upstream = Tensor(np.random.default_rng(1).standard_normal(result.shape, np.float32)).realize()
        found = result.gradient(image, weight, gradient=upstream)
        with Context(WINO=winograd, THREADS=threads):
            return found, operations_for(*found)

    (fast, fewer), (plain, more) = gradients(1), gradients(0)
    assert fewer < more
    for actual, expected in zip(fast, plain):
        assert_within_tolerance(actual, expected.numpy())


@pytest.mark.parametrize(
    ("side", "taps", "stride", "padding"), [(8, 4, 2, 1), (7, 3, 2, 1), (5, 5, 3, 0), (6, 2, 3, 0)]
)
def test_a_transposed_convolution_adds_up_a_filter_for_each_position(side, taps, stride, padding):
    generator = np.random.default_rng(0)
    image, weight = (generator.integers(-4, 5, s).astype(np.float32) for s in ((2, 9, side, side), (9, 20, taps, taps)))
    reach = (side - 1) * stride + 1
    expected = np.zeros((2, 20, reach + taps - 1, reach + taps - 1))
    for y, x in np.ndindex(taps, taps):
        expected[..., y : y + reach : stride, x : x + reach : stride] += np.einsum(
            "ncyx,co->noyx", image, weight[..., y, x]
        )
    kept = slice(padding, expected.shape[-1] - padding)
    result = Tensor(image).conv_transpose2d(Tensor(weight), stride=stride, padding=padding)
    assert_array_equal(result.numpy(), expected[..., kept, kept])


@CASES
def test_without_winograd_sums_of_small_integers_are_exact(shape, outputs, taps, padding, threads):
    generator = np.random.default_rng(0)
    image, weight = (generator.integers(-4, 5, s).astype(np.float32) for s in (shape, (outputs, shape[1], taps, taps)))
    with Context(WINO=0, THREADS=threads):
        assert_array_equal(
            Tensor(image).conv2d(Tensor(weight), padding=padding).numpy(), convolve(image, weight, padding)
        )


@pytest.mark.parametrize("taps", [3, 5])
def test_winograd_with_an_epilogue_of_several_outputs_and_both_gradients(taps):
    generator, padding = np.random.default_rng(0), (taps // 2,) * 4
    image, weight, slope = (
        generator.standard_normal(shape, np.float32)
        for shape in [(2, 48, 13, 15), (50, 48, taps, taps), (2, 50, 13, 15)]
    )
    inputs = Tensor(image), Tensor(weight)
    sums = inputs[0].conv2d(inputs[1], padding=padding)
    results = [sums, (sums + Tensor(slope)).relu(), *sums.gradient(*inputs, gradient=Tensor(slope))]
    Tensor.realize(*results)
    expected = convolve(image, weight, padding)
    assert_within_tolerance(results[0], expected)
    assert_within_tolerance(results[1], np.maximum(expected + slope, 0))
    assert_within_tolerance(results[2], convolve(slope, weight.swapaxes(0, 1)[:, :, ::-1, ::-1], padding))
    assert_within_tolerance(results[3], convolve(image.swapaxes(0, 1), slope.swapaxes(0, 1), padding).swapaxes(0, 1))
