"""Layers with seeded random weights, so that every engine computes the same numbers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from engines import Engine, Function, Tensor


@dataclass
class Workload:
    """`forward` gives the result or, where `trains` is set, the loss that Adam minimises."""

    forward: Function
    inputs: Callable[[], list[np.ndarray]]
    trains: bool = False


class Layers:
    def __init__(self, engine: Engine) -> None:
        self.ops = engine
        self.rng = np.random.default_rng(0)

    def normal(self, *shape: int) -> np.ndarray:
        return self.rng.standard_normal(shape, dtype=np.float32)

    def ids(self, high: int, *shape: int) -> np.ndarray:
        return self.rng.integers(0, high, shape, dtype=np.int32)

    def weight(self, *shape: int) -> Tensor:
        return self.ops.param(self.normal(*shape) / np.float32(np.prod(shape[1:]) ** 0.5))

    def affine(self, width: int) -> tuple[Tensor, Tensor]:
        return self.ops.param(1 + self.normal(width) / 10), self.bias(width)

    def bias(self, width: int) -> Tensor:
        return self.ops.param(self.normal(width) / 10)

    def linear(self, inputs: int, outputs: int) -> Function:
        weight, bias = self.weight(outputs, inputs), self.bias(outputs)
        return lambda x: self.ops.linear(x, weight, bias)

    def conv(
        self, inputs: int, outputs: int, size: int, stride: int = 1, padding: int = 0, groups: int = 1
    ) -> Function:
        weight, bias = self.weight(outputs, inputs // groups, size, size), self.bias(outputs)
        return lambda x: self.ops.conv(x, weight, bias, stride=stride, padding=padding, groups=groups)

    def layer_norm(self, width: int) -> Function:
        weight, bias = self.affine(width)
        return lambda x: self.ops.layer_norm(x, weight, bias)

    def batch_norm(self, width: int) -> Function:
        weight, bias = self.affine(width)
        return lambda x: self.ops.batch_norm(x, weight, bias)

    def encoder_block(self, width: int, heads: int, causal: bool = False) -> Function:
        projections = [self.linear(width, width) for _ in range(3)]
        mix, up, down = self.linear(width, width), self.linear(width, 4 * width), self.linear(4 * width, width)
        first, second = self.layer_norm(width), self.layer_norm(width)

        def block(x: Tensor) -> Tensor:
            batch, length, _ = x.shape
            q, k, v = (p(x).reshape(batch, length, heads, -1).transpose(1, 2) for p in projections)
            x = first(x + mix(self.ops.attention(q, k, v, causal).transpose(1, 2).reshape(batch, length, width)))
            return second(x + down(self.ops.gelu(up(x))))

        return block


def chain(*steps: Function) -> Function:
    def run(x: Tensor) -> Tensor:
        for step in steps:
            x = step(x)
        return x

    return run


def relu(x: Tensor) -> Tensor:
    return x.relu()
