#!/usr/bin/env python3
"""Shows whether resident memory stays flat over many unjitted training steps, and over many distinct shapes."""

import argparse
import resource
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from gradine import GlobalCounters, Tensor, nn

SAMPLES = 10


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def training() -> Callable[[int], object]:
    first, norm, last = nn.Linear(64, 128), nn.BatchNorm(128), nn.Linear(128, 10)
    optimizer = nn.optim.Adam(nn.state.get_parameters([first, norm, last]))
    random = np.random.default_rng(0)

    @Tensor.train()
    def step(_: int) -> object:
        inputs, labels = Tensor(random.random((32, 64), np.float32)), Tensor(random.integers(0, 10, 32))
        optimizer.zero_grad()
        loss = last(norm(first(inputs)).relu().dropout(0.1)).cross_entropy(labels).backward()
        optimizer.step()
        return loss.item()

    return step


def shapes() -> Callable[[int], object]:
    return lambda turn: (Tensor(np.ones((turn + 1, 64), np.float32)) * 2).relu().sum(1).numpy()


def measure(name: str, step: Callable[[int], object], turns: int) -> None:
    sizes, start = [], time.perf_counter()
    GlobalCounters.reset()
    for sample in range(SAMPLES):
        for turn in range(sample * turns // SAMPLES, (sample + 1) * turns // SAMPLES):
            step(turn)
        sizes.append(resident_megabytes())
    print(f"{turns} {name}: {time.perf_counter() - start:.0f} s, {GlobalCounters.compiled} kernels compiled")
    print(f"  resident MiB after each tenth: {' '.join(f'{size:.1f}' for size in sizes)}")
    print(f"  growth after the first: {sizes[-1] - sizes[0]:+.1f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--shapes", type=int, default=1_000)
    arguments = parser.parse_args()
    measure("training steps", training(), arguments.steps)
    measure("shapes", shapes(), arguments.shapes)


if __name__ == "__main__":
    main()
