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
        ((2, 64, 16, 16), 64, 3, (1, 1, 1, 1), 2),
        ((3, 67, 13, 19), 49, 3, (0, 2, 1, 0), 3),
        ((1, 128, 28, 28), 256, 3, (1, 1, 1, 1), 8),
        ((2, 64, 17, 15), 64, 4, (1, 2, 2, 1), 1),
        ((2, 48, 14, 17), 64, 5, (2, 2, 2, 2), 2),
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
