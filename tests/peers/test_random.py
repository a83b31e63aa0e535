"""Random draws have the distributions of PyTorch's."""

import numpy as np
import pytest
import torch
from libraries import to_array
from torch.nn import functional, init

from gradine import Tensor

SHAPE = (200, 100)
WEIGHTS = np.tile(np.array([0.5, 0, 3, 1, 2], np.float32), (20000, 1))


def blank():
    return torch.empty(SHAPE)


DRAWS = {
    "rand": (lambda: Tensor.rand(SHAPE), lambda: torch.rand(SHAPE)),
    "rand_like": (lambda: Tensor.empty(SHAPE).half().rand_like(), lambda: torch.rand(SHAPE).half()),
    "randn": (lambda: Tensor.randn(SHAPE), lambda: torch.randn(SHAPE)),
    "randn_like": (lambda: Tensor.empty(SHAPE).double().randn_like(), lambda: torch.randn(SHAPE).double()),
    "randint": (lambda: Tensor.randint(SHAPE, low=-3, high=8), lambda: torch.randint(-3, 8, SHAPE).int()),
    "randperm": (lambda: Tensor.randperm(40000)[:20000], lambda: torch.randperm(40000)[:20000].int()),
    "normal": (lambda: Tensor.normal(SHAPE, mean=2, std=3), lambda: blank().normal_(2, 3)),
    "uniform": (lambda: Tensor.uniform(SHAPE, low=-2, high=5), lambda: blank().uniform_(-2, 5)),
    "scaled_uniform": (lambda: Tensor.scaled_uniform(SHAPE), lambda: blank().uniform_(-1, 1) / 20000**0.5),
    "glorot_uniform": (lambda: Tensor.glorot_uniform(SHAPE), lambda: init.xavier_uniform_(blank())),
    "kaiming_uniform": (lambda: Tensor.kaiming_uniform(SHAPE, a=2), lambda: init.kaiming_uniform_(blank(), 2)),
    "kaiming_normal": (lambda: Tensor.kaiming_normal(SHAPE, a=2), lambda: init.kaiming_normal_(blank(), 2)),
    "dropout": (lambda: Tensor.ones(SHAPE).dropout(0.75), lambda: functional.dropout(torch.ones(SHAPE), 0.75)),
    "multinomial": (lambda: Tensor(WEIGHTS).multinomial(2), lambda: torch.tensor(WEIGHTS).multinomial(2).int()),
    "multinomial with replacement": (
        lambda: Tensor(WEIGHTS[0]).multinomial(20000, True),
        lambda: torch.tensor(WEIGHTS[0]).multinomial(20000, True).int(),
    ),
}


@pytest.mark.parametrize("name", DRAWS)
def test_the_distribution_is_pytorchs(name):
    with Tensor.train():
        ours, theirs = (to_array(draw()) for draw in DRAWS[name])
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    points = np.union1d(ours, theirs)
    below = [np.searchsorted(np.sort(x, axis=None), points, "right") / x.size for x in (ours, theirs)]
    # Kolmogorov and Smirnov's distance, which equal distributions exceed once in 10,000 times.
    assert np.abs(below[0] - below[1]).max() < 2.23 * np.sqrt(2 / ours.size)
