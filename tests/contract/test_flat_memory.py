"""Loops hold no more memory at their end than near their start. bench/memory.py runs long ones."""

import numpy as np
import pytest

from gradine import GlobalCounters, Tensor, nn


def growth(step, turns=60):
    """The bytes that tensors gained after the first turns."""
    used = []
    for turn in range(turns):
        step(turn)
        used.append(GlobalCounters.mem_used)
    return max(used[turns // 2 :]) - max(used[: turns // 2])


@pytest.mark.parametrize("requires_grad", [False, True])
def test_training_with_state_that_nothing_reads(maybe_jit, requires_grad):
    layer, norm = nn.Linear(16, 16), nn.BatchNorm(16)
    if requires_grad:
        layer.weight.requires_grad_()
    optimizer = nn.optim.Adam(nn.state.get_parameters([layer, norm]))
    average = layer.weight.detach().clone()

    @maybe_jit
    def step(x):
        optimizer.zero_grad()
        loss = norm(layer(x)).dropout(0.1).square().mean().backward()
        optimizer.step()
        average.assign(0.9 * average + 0.1 * layer.weight)
        return loss

    with Tensor.train():
        assert growth(lambda _: step(Tensor(np.eye(16, dtype=np.float32))).item()) <= 0


def test_realising_drops_history():
    state = [Tensor.zeros(256)]

    def step(_):
        state[0] = (state[0] + Tensor(np.ones(256, np.float32))).realize()

    assert growth(step) <= 0


def test_reading_from_a_chain_that_keeps_growing():
    total = Tensor.zeros(256)

    def step(turn):
        nonlocal total
        total += Tensor(np.ones(256, np.float32))
        assert total.max().item() == turn + 1

    assert growth(step) <= 0


def test_distinct_shapes():
    assert growth(lambda turn: Tensor(np.ones(turn + 1, np.float32)).sum().item(), turns=20) <= 0
