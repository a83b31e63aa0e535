"""Convolutions, pools, products and reductions at random sizes, large enough to be tiled, have PyTorch's results."""

import random

import numpy as np
import pytest
from libraries import GRADINE, PYTORCH, assert_same, to_array
from rows import Row


class Draws(random.Random):
    def array(self, *shape):
        return np.random.default_rng(self.getrandbits(32)).standard_normal(shape).astype(np.float32)

    def several(self, count, low, high):
        return tuple(self.randint(low, high) for _ in range(count))

    def size(self):
        return self.choice([1, 2, 3, 7, 16, 17, 33, 64, 97])

    def window(self):
        """The spatial sizes, the kernel, the stride and the dilation."""
        rank = self.choice([1, 2, 2, 3])
        kernel, stride, dilation = self.several(rank, 1, 4), self.several(rank, 1, 3), self.several(rank, 1, 2)
        room = self.several(rank, 1, [70, 18, 4][rank - 1])
        return [(k - 1) * d + extra for k, d, extra in zip(kernel, dilation, room)], kernel, stride, dilation


def convolution(draws):
    sizes, kernel, stride, dilation = draws.window()
    groups = draws.choice([1, 1, 2, 5])
    inputs, outputs = (max(min(draws.size(), 33) // groups, 1) for _ in range(2))
    x, bias = draws.array(draws.randint(1, 3), groups * inputs, *sizes), draws.array(groups * outputs)
    if draws.random() < 0.3:
        weight = draws.array(groups * inputs, outputs, *kernel)
        return Row("conv_transpose2d", (x, weight, bias, groups, stride, dilation), {})
    weight, padding = draws.array(groups * outputs, inputs, *kernel), draws.several(2 * len(sizes), 0, 2)
    return Row("conv2d", (x, weight, bias, groups, stride, dilation, padding), {})


def pool(draws):
    sizes, kernel, stride, dilation = draws.window()
    op = draws.choice(["max_pool2d", "avg_pool2d"])
    padding = tuple(draws.randint(0, size // 2) for size in kernel)
    options = (dilation if op == "max_pool2d" else 1, padding, draws.random() < 0.5, draws.random() < 0.5)
    return Row(op, (draws.array(2, draws.size(), *sizes), kernel, stride, *options), {})


def product(draws):
    sizes = {letter: draws.size() for letter in "ijk"} | {letter: draws.randint(1, 4) for letter in "bc"}
    left, right, result = (
        "".join(draws.sample(each, len(each))) for each in ("bcij", "bjk", draws.choice(["bcik", "ik"]))
    )
    operands = (draws.array(*map(sizes.get, each)) for each in (left, right))
    return Row("einsum", (f"{left},{right}->{result}", *operands), {})


def reduction(draws):
    shape = draws.sample([draws.size(), draws.size(), *draws.several(2, 1, 5)], 4)
    axes = tuple(draws.sample(range(4), draws.randint(1, 3)))
    op = draws.choice(["sum", "mean", "max", "logsumexp", "softmax", "log_softmax", "layernorm", "cumsum", "argmax"])
    return Row(op, (draws.array(*shape), axes[0] if op in ("cumsum", "argmax") else axes), {}, backward=op != "argmax")


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("make", [convolution, pool, product, reduction])
def test_values_and_gradients_are_pytorchs(make, seed):
    row = make(Draws(seed))

    def results(library):
        outputs, inputs = library.call(row)
        return outputs + (list(library.derivatives(outputs, inputs, 1)) if row.backward else [])

    for ours, theirs in zip(results(GRADINE), results(PYTORCH), strict=True):
        # Rounding in a long sum is relative to its largest terms.
        assert_same([ours], [theirs], atol=1e-4 * max(np.abs(to_array(theirs)).max(), 1), what=str(row))
