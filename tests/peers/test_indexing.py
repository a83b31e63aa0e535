"""Reading and writing by index gives NumPy's values and PyTorch's gradients.

One rule is PyTorch's and tinygrad's instead of NumPy's: integers are applied before arrays, so an integer that stands
apart from an array does not move the array's axes to the front.
"""

import operator
import random

import numpy as np
import pytest
from libraries import GRADINE, PYTORCH, TINYGRAD, assert_same
from rows import Row, describe, integers, mask, normal

from gradine import Tensor

X = normal(3, 4, 5, 2)
AT = np.s_
BASIC = [
    *(AT[1], AT[-1, 2], AT[1, 2, 3, 0], AT[()], AT[...], AT[None], AT[..., None, 1], AT[1:, ..., None], AT[:, -3:9]),
    *(AT[2:1], AT[::2, ::3, 1::2], AT[::-1], AT[:, 3:0:-2], AT[:, -9:9:7], AT[:, 9:-9:-1], AT[:, :, -1:-4:-1]),
    *(AT[:, 0:3:-1], AT[np.int64(1), np.uint8(2) :]),
]
BY_ARRAY = [
    *(AT[[2, 0]], AT[:, [-1, 0, 2]], AT[[0, 2], [1, 3]], AT[[0, 2], :, [1, 3]], AT[:, [[0], [3]], [1, 4, 2]]),
    *(AT[..., [1, 0]], AT[[1], None, [2, 3]], AT[1, [0, 2]], AT[[0, 1], 2, [1, 3]], AT[::-1, [3, 1], 1:4], AT[[]]),
    *(AT[np.array(1)], AT[:, np.array([[0, 1], [3, 2]])], AT[:, (0, 2)], AT[None, [0, 1], ..., [1, 0]]),
    *(AT[mask(3)], AT[mask(3, 4)], AT[:, mask(4, 5)], AT[mask(3, 4, 5, 2)], AT[..., mask(2)], AT[np.zeros(3, bool)]),
    *(AT[[True, False, True]], AT[np.array([True, False, True]), [1, 2]], AT[True], AT[False], AT[:, True]),
]
INTEGER_FIRST = [AT[0, :, [1, 2]], AT[:, 1, :, [1, 0]], AT[:, [0, 1], :, 1]]


def converted(library, index):
    return Row("", (index,), {}).arguments(library.tensor)[0][0]


def written(x, index, value):
    x = x.copy() if isinstance(x, np.ndarray) else x.clone()
    x[index] = value
    return x


def steps_backwards(index):
    return any(isinstance(each, slice) and (each.step or 1) < 0 for each in np.index_exp[index])


@pytest.mark.parametrize("index", BASIC + BY_ARRAY, ids=describe)
def test_reading_and_writing_are_numpys(index):
    value = normal(*X[index].shape)
    for ours in (index, converted(GRADINE, index)):
        assert_same([Tensor(X)[ours]], [X[index]], 0, 0)
        for each in (2.5, value, value[(slice(1),) * value.ndim] if value.size else value):
            result = written(Tensor(X), ours, Tensor(each) if isinstance(each, np.ndarray) else each)
            assert_same([result], [written(X, index, each)], 0, 0)


@pytest.mark.parametrize(
    "index", [each for each in BASIC + BY_ARRAY + INTEGER_FIRST if not steps_backwards(each)], ids=describe
)
def test_gradients_of_reading_and_writing_are_pytorchs(index):
    value = normal(*PYTORCH.tensor(X)[converted(PYTORCH, index)].shape)

    def results(library):
        x, new, at = library.tensor(X, True), library.tensor(value, True), converted(library, index)
        outputs = [x[at], written(x, at, new)]
        return [*outputs, *library.derivatives(outputs, [x, new], 1)]

    assert_same(results(GRADINE), results(PYTORCH))


@pytest.mark.parametrize("index", INTEGER_FIRST, ids=describe)
def test_integers_apply_before_arrays_as_in_both_peers(index):
    assert Tensor(X)[index].shape == PYTORCH.tensor(X)[index].shape == TINYGRAD.tensor(X)[index].shape


def test_repeated_indices_add_their_gradients_and_the_last_write_wins():
    index, value = integers(-3, 3, 20), normal(20, 4, 5, 2)
    x, y = GRADINE.tensor(X, True), PYTORCH.tensor(X, True)
    assert_same(GRADINE.derivatives([x[index]], [x], 1), PYTORCH.derivatives([y[index]], [y], 1))
    assert_same([written(Tensor(X), index, Tensor(value))], [written(X, index, value)])


@pytest.mark.parametrize("seed", range(40))
def test_random_chains_of_slices_are_numpys(seed):
    chance = random.Random(seed)

    def entry(size):
        start, stop = (chance.choice([None, None, chance.randint(-size - 1, size + 1)]) for _ in range(2))
        part = slice(start, stop, chance.choice([1, 1, 2, 3, -1, -2]))
        return chance.randrange(-size, size) if size and chance.random() < 0.15 else part

    base = normal(7, 6, 9)
    x = Tensor(base)
    ours, theirs = x, base
    for _ in range(2):
        index = (*(entry(size) for size in theirs.shape), None)
        ours, theirs = ours[index], theirs[index]
    assert_same([ours], [theirs], 0, 0)
    ours += 1
    theirs += 1
    assert_same([x], [base], 0, 0)


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor", "lshift", "rshift"]
)
def test_in_place_operators_write_through_views(name):
    op = getattr(operator, f"i{name}")
    dtype = np.int32 if name in ("and", "or", "xor", "lshift", "rshift") else np.float32
    array, other = integers(1, 9, 4, 3).astype(dtype), integers(1, 4, 3, 3).astype(dtype)
    x = Tensor(array)
    op(x[1:], Tensor(other))
    op(array[1:], other)
    assert_same([x], [array])


@pytest.mark.parametrize(
    "index",
    [
        *(AT[3], AT[:, -5], AT[0, 0, 0, 0, 0], AT[..., 0, ...], AT[1.5], AT[::0], AT["a"], AT[[0, 3]], AT[[-4]]),
        *(AT[[0, 1], [0, 1, 2]], AT[mask(4)], AT[normal(2)], AT[:, integers(4, 9, 3)], AT[1.5:]),
    ],
    ids=describe,
)
def test_a_bad_index_raises_numpys_error(index):
    with pytest.raises((IndexError, TypeError, ValueError)) as theirs:
        X[index]
    with pytest.raises(theirs.type):
        Tensor(X)[index].numpy()
    with pytest.raises(theirs.type):
        written(Tensor(X), index, 0).numpy()
