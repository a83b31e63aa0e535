"""Every row of the tables has PyTorch's values, gradients and errors."""

import numpy as np
import pytest
import torch
from libraries import GRADINE, PYTORCH, TINYGRAD, assert_same, to_array
from rows import floats, normal
from tables import REFUSED, ROWS, TYPICAL

import gradine


def is_differentiable(row):
    outputs, inputs = PYTORCH.call(row)
    return row.backward and bool(inputs) and any(x.is_floating_point() for x in outputs)


@pytest.mark.parametrize("row", ROWS, ids=str)
def test_values_and_gradients_are_pytorchs(row):
    ours, theirs = GRADINE.call(row), PYTORCH.call(row)
    assert_same(ours[0], theirs[0], row.rtol, row.atol)
    if is_differentiable(row):
        assert_same(GRADINE.derivatives(*ours, 1), PYTORCH.derivatives(*theirs, 1), row.rtol, row.atol, "gradient")


# PyTorch has no second derivative of these.
ONLY_ONCE = {"hardsigmoid"}


@pytest.mark.parametrize("row", [row for row in TYPICAL if row.op not in ONLY_ONCE and is_differentiable(row)], ids=str)
def test_gradients_of_gradients_are_pytorchs(row):
    ours, theirs = (library.derivatives(*library.call(row), 2) for library in (GRADINE, PYTORCH))
    scale = max(np.abs(to_array(x)).max(initial=1) for x in theirs)
    assert_same(ours, theirs, 10 * row.rtol, row.atol * scale, "second derivative")


def error_of(library, row, read):
    try:
        for output in library.call(row)[0]:
            read(output)
    except Exception as error:
        return error
    return None


@pytest.mark.parametrize("row", REFUSED, ids=str)
def test_what_pytorch_refuses_raises_a_peers_type_of_error(row):
    ours, theirs = error_of(GRADINE, row, to_array), error_of(PYTORCH, row, to_array)
    assert theirs is not None
    assert isinstance(ours, gradine._core.Error)
    kinds = type(theirs), type(error_of(TINYGRAD, row, lambda x: x.shape))
    # Gradine never raises NotImplementedError, which is a kind of RuntimeError.
    assert isinstance(ours, tuple(RuntimeError if kind is NotImplementedError else kind for kind in kinds))


@pytest.mark.parametrize("shape", [(4, 4), (5, 3), (2, 5), (2, 3, 3), (1, 1)])
@pytest.mark.parametrize("full_matrices", [True, False])
def test_svd_has_pytorchs_singular_values_and_restores_the_matrix(shape, full_matrices):
    array = normal(*shape)
    x, y = GRADINE.tensor(array, True), PYTORCH.tensor(array, True)
    ours, theirs = x.svd(full_matrices), torch.linalg.svd(y, full_matrices)
    assert [each.shape for each in ours] == [each.shape for each in theirs]
    u, values, v = map(to_array, ours)
    count = values.shape[-1]
    assert_same([values, u[..., :count] * values[..., None, :] @ v[..., :count, :]], [theirs[1], array])
    for square in (u.swapaxes(-1, -2) @ u, v @ v.swapaxes(-1, -2)):
        assert_same([square], [np.broadcast_to(np.eye(square.shape[-1]), square.shape)])
    assert_same(GRADINE.derivatives(ours[1:2], [x], 1), PYTORCH.derivatives(theirs[1:2], [y], 1), atol=1e-4)


def test_a_certain_prediction_has_pytorchs_bounded_slope():
    def slopes(library):
        p = library.tensor(floats([0, 0, 0, 1, 1, 1e-20, 1e-20]), True)
        loss = library.function("binary_crossentropy")(p, library.tensor(floats([0, 1, 0.5, 0, 1, 0, 1])))
        return library.derivatives([loss], [p], 1)

    assert_same(slopes(GRADINE), slopes(PYTORCH))
