"""Optimisers, schedules, clipping and loss scaling follow PyTorch over several steps, jitted or not.

PyTorch has no LARS or LAMB, so those follow tinygrad.
"""

import numpy as np
import pytest
import tinygrad
import tinygrad.nn
import torch
from libraries import assert_same
from rows import normal
from torch.optim import lr_scheduler

import gradine
from gradine import Tensor, TinyJit
from gradine.nn import optim

START = [normal(4, 3), normal(3, 5)]
BATCHES = [normal(6, 4) for _ in range(6)]


def loss_of(weights, x):
    return ((x @ weights[0]).tanh() @ weights[1] - 0.5).square().mean()


def train(make, jitted, update=lambda optimizer, loss: (loss.backward(), optimizer.step())):
    weights = [Tensor(each) for each in START]
    optimizer = make(weights)

    def step(x):
        optimizer.zero_grad()
        update(optimizer, loss_of(weights, x))

    run = TinyJit(step) if jitted else step
    with Tensor.train():
        for batch in BATCHES:
            run(Tensor(batch))
    return weights


def train_pytorch(make, before_step=lambda weights: None):
    weights = [torch.tensor(each, requires_grad=True) for each in START]
    optimizer = make(weights)
    for batch in BATCHES:
        optimizer.zero_grad()
        loss_of(weights, torch.tensor(batch)).backward()
        before_step(weights)
        optimizer.step()
    return weights


both_ways = pytest.mark.parametrize("jitted", [False, True])


@both_ways
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}),
        ("SGD", {"lr": 0.1, "weight_decay": 0.1}),
        ("SGD", {"lr": 0.1, "momentum": 0.9}),
        ("SGD", {"lr": 0.1, "momentum": 0.8, "nesterov": True, "weight_decay": 0.1}),
        ("Adam", {}),
        ("Adam", {"lr": 0.1, "b1": 0.7, "b2": 0.9, "eps": 0.01}),
        ("AdamW", {"lr": 0.05}),
        ("AdamW", {"lr": 0.05, "weight_decay": 0.5}),
    ],
    ids=str,
)
def test_the_optimiser_steps_as_pytorchs(name, options, jitted):
    renamed = dict(options)
    if "b1" in options:
        renamed["betas"] = renamed.pop("b1"), renamed.pop("b2")
    assert_same(
        train(lambda weights: getattr(optim, name)(weights, **options), jitted),
        train_pytorch(lambda weights: getattr(torch.optim, name)(weights, **renamed)),
    )


@both_ways
@pytest.mark.parametrize("options", [{}, {"nesterov": False, "weight_decay": 2.0, "ns_steps": 3}], ids=str)
def test_muon_steps_as_pytorchs_which_works_in_bfloat16(options, jitted):
    ours = train(lambda weights: optim.Muon(weights, 0.01, **options), jitted)
    theirs = train_pytorch(lambda weights: torch.optim.Muon(weights, 0.01, **options))
    for got, want, start in zip(ours, theirs, START):
        moved = want.detach().numpy() - start
        assert np.linalg.norm(got.numpy() - start - moved) < 0.03 * np.linalg.norm(moved)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LARS", {"lr": 2.0, "tcoef": 0.02, "weight_decay": 0.1}),
        ("LARS", {"lr": 2.0, "tcoef": 0.02, "nesterov": True, "classic": False}),
        ("LARS", {"lr": 0.1, "tcoef": 0.0, "weight_decay": 0.1, "pre_wd": False}),
        ("SGD", {"lr": 0.1, "momentum": 0.9, "classic": True}),
        ("LAMB", {"lr": 0.05, "weight_decay": 0.1}),
        ("LAMB", {"lr": 0.05, "adam": True}),
    ],
    ids=str,
)
def test_the_optimiser_steps_as_tinygrads(name, options):
    def weights_after(library, device):
        weights = [library.Tensor(each.copy(), device=device) for each in START]
        optimizer = getattr(library.nn.optim, name)(weights, **options)
        with library.Context(TRAINING=1):
            for batch in BATCHES[:3]:
                for weight, gradient in zip(weights, (batch[:3].T, batch.flatten()[:15].reshape(3, 5))):
                    weight.grad = library.Tensor(gradient.copy(), device=device)
                optimizer.step()
        return [weight.numpy() for weight in weights]

    assert_same(weights_after(gradine, None), weights_after(tinygrad, "PYTHON"))


@both_ways
def test_a_group_steps_each_of_its_optimisers(jitted):
    ours = train(lambda w: optim.OptimizerGroup(optim.SGD(w[:1], 0.1), optim.SGD(w[1:], 0.3, 0.9)), jitted)
    groups = [{"lr": 0.1}, {"lr": 0.3, "momentum": 0.9}]
    assert_same(ours, train_pytorch(lambda w: torch.optim.SGD([{"params": [x], **g} for x, g in zip(w, groups)])))


@both_ways
@pytest.mark.parametrize(
    ("name", "limits"), [("norm", (0.2,)), ("norm", (99,)), ("norm", (0.1, float("inf"))), ("value", (0.05,))]
)
def test_clipping_is_pytorchs(name, limits, jitted):
    def update(optimizer, loss):
        loss.backward()
        getattr(optim, f"clip_grad_{name}")(optimizer.params, *limits)
        optimizer.step()

    clip = getattr(torch.nn.utils, f"clip_grad_{name}_")
    theirs = train_pytorch(lambda weights: torch.optim.SGD(weights, 0.1), lambda weights: clip(weights, *limits))
    assert_same(train(lambda weights: optim.SGD(weights, 0.1), jitted, update), theirs)


@pytest.mark.parametrize(
    ("curve", "peer"),
    [
        (optim.step_decay(3, 0.5), lambda o: lr_scheduler.StepLR(o, 3, 0.5)),
        (optim.exponential_decay(0.8), lambda o: lr_scheduler.ExponentialLR(o, 0.8)),
        (optim.linear_ramp(5, 0.9, 0.2), lambda o: lr_scheduler.LinearLR(o, 0.9, 0.2, 5)),
        (optim.cosine_decay(8, 0.1), lambda o: lr_scheduler.CosineAnnealingLR(o, 8, 0.05)),
        (
            optim.warmup(4, optim.exponential_decay(0.8)),
            lambda o: lr_scheduler.SequentialLR(
                o, [lr_scheduler.LinearLR(o, 0.25, 1, 3), lr_scheduler.ExponentialLR(o, 0.8)], [4]
            ),
        ),
    ],
)
def test_the_schedule_gives_pytorchs_rates(curve, peer):
    ours, theirs = optim.SGD([Tensor([1.0])], 0.5), torch.optim.SGD([torch.zeros(1)], 0.5)
    schedules = optim.LRSchedule(ours, curve), peer(theirs)
    for _ in range(8):
        assert ours.lr.item() == pytest.approx(theirs.param_groups[0]["lr"], 1e-5)
        theirs.step()
        for schedule in schedules:
            schedule.step()


def test_loss_scaling_skips_and_grows_as_pytorchs():
    options = {"init_scale": 256.0, "growth_interval": 2}
    weights = [Tensor(each) for each in START], [torch.tensor(each, requires_grad=True) for each in START]
    optimizers = optim.Adam(weights[0], 0.1), torch.optim.Adam(weights[1], 0.1)
    scalers = optim.LossScaler(**options), torch.amp.GradScaler("cpu", **options)
    for batch, spoiler in zip(BATCHES, [1, np.inf, 1, 1, np.nan, 1]):
        with Tensor.train():
            for held, optimizer, scaler, tensor in zip(weights, optimizers, scalers, (Tensor, torch.tensor)):
                optimizer.zero_grad()
                scaler.scale(loss_of(held, tensor(batch)) * spoiler).backward()
                scaler.step(optimizer)
        scalers[1].update()
        assert scalers[0].factor.item() == scalers[1].get_scale()
        assert_same(*weights)
