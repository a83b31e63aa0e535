#!/usr/bin/env python3
"""Times long graphs, and the ops that must scale with their input, each once from an empty cache."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator

import numpy as np

from gradine import Tensor

random = np.random.default_rng(0)
Case = tuple[str, Callable[[], Tensor]]


def normal(*shape: int) -> Tensor:
    return Tensor(random.standard_normal(shape, dtype=np.float32))


def chain() -> Tensor:
    x = normal(100)
    for step in range(6667):
        x = (x * (1 + step * 1e-6) + step * 1e-4).sin()
    return x


def unrolled_rnn() -> Tensor:
    recurrent, mixing, inputs, state = normal(32, 32) / 10, normal(16, 32) / 10, normal(500, 8, 16), Tensor.zeros(8, 32)
    for step in range(500):
        state = (state @ recurrent + inputs[step] @ mixing).tanh()
    return Tensor.cat(*state.sum().gradient(recurrent, mixing))


def long_cat() -> Tensor:
    return Tensor.cat(*(normal(3, part % 5 + 1) for part in range(1000)), dim=1)


def over_elements(count: int) -> Iterator[Case]:
    x, places = normal(count), Tensor(random.integers(0, count, count, dtype=np.int32))
    ops: dict[str, Callable[[], Tensor]] = {
        "gather": lambda: x[places],
        "scatter": lambda: x.scatter(0, places, x),
        "cumsum": lambda: x.cumsum(),
        "sort": lambda: x.sort()[0],
        "topk": lambda: x.topk(5)[0],
    }
    for name, op in ops.items():

        def gradient(op: Callable[[], Tensor] = op) -> Tensor:
            return op().square().sum().gradient(x)[0]

        yield f"{name} of {count:,}", op
        yield f"{name} of {count:,}, gradient", gradient


def main() -> None:
    graphs: list[Case] = [
        ("20,000-op chain", chain),
        ("500-step RNN, gradient", unrolled_rnn),
        ("cat of 1,000", long_cat),
    ]
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        for name, build in [*graphs, *over_elements(10**6), *over_elements(10**7)]:
            start = time.perf_counter()
            build().numpy()
            print(f"{name:40} {time.perf_counter() - start:6.2f} s", flush=True)


if __name__ == "__main__":
    main()
