"""The casts that compiled code does with the processor's own instructions, against NumPy and the interpreter."""

import numpy as np
import pytest

from gradine import Tensor, dtypes

HALVES = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]


@pytest.mark.parametrize("dtype", ["float32", "float64", "bool"])
def test_every_float16_widens_exactly(dtype: str) -> None:
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(Tensor(HALVES).cast(dtype).numpy(), HALVES.astype(dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_tie_and_its_neighbours_round_to_float16_through_float32(dtype: str) -> None:
    steps = np.append(HALVES[:0x7C00].astype(dtype), np.array(65536, dtype))
    ties = (steps[:-1] + steps[1:]) / 2
    values = np.concatenate([steps, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    values = np.concatenate([values, -values, np.array([np.inf, -np.inf, 1e30], dtype)])
    with np.errstate(over="ignore"):
        want = values.astype(np.float32).astype(np.float16)
    np.testing.assert_array_equal(Tensor(values).half().numpy().view(np.uint16), want.view(np.uint16))
    np.testing.assert_array_equal(Tensor(values).half().float().numpy(), want)


def test_a_nan_narrows_to_one_pattern_with_its_sign() -> None:
    nans = np.array([0x7F800001, 0x7FC00000, 0xFFC12345], np.uint32).view(np.float32)
    assert Tensor(nans).half().bitcast(dtypes.uint16).tolist() == [0x7FFF, 0x7FFF, 0xFFFF]


@pytest.mark.parametrize("source", ["float16", "float32", "float64"])
@pytest.mark.parametrize("dtype", INTEGERS)
def test_floats_saturate_at_the_ends_of_an_integer(source: str, dtype: str) -> None:
    with np.errstate(over="ignore"):
        edges = np.array([0, 0.5, 1, np.inf, np.nan, *(2.0**n for n in (7, 8, 15, 16, 31, 32, 63, 64))], source)
    edges = np.concatenate([edges, edges - 1, np.nextafter(edges, np.zeros_like(edges))])
    values = np.concatenate([edges, -edges])
    want = Tensor(values, device="INTERP").cast(dtype).numpy()
    np.testing.assert_array_equal(Tensor(values).cast(dtype).numpy(), want)
