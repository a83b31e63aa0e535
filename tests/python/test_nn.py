"""Layers, optimisers and state as Python objects."""

import collections
import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gradine import Tensor, nn
from gradine.nn import optim
from gradine.nn.state import get_parameters, get_state_dict, load_state_dict

IMAGES = np.random.default_rng(0).standard_normal((2, 4, 3, 5)).astype(np.float32)


def normalized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


@pytest.mark.parametrize(
    ("layer", "want"),
    [
        (lambda: nn.BatchNorm(4), normalized(IMAGES, (0, 2, 3))),
        (lambda: nn.BatchNorm(4, track_running_stats=False), normalized(IMAGES, (0, 2, 3))),
        (lambda: nn.GroupNorm(2, 4), normalized(IMAGES.reshape(2, 2, -1), 2).reshape(IMAGES.shape)),
        (lambda: nn.InstanceNorm(4), normalized(IMAGES, (2, 3))),
        (lambda: nn.LayerNorm((3, 5)), normalized(IMAGES, (2, 3))),
        (lambda: nn.LayerNorm2d(4), normalized(IMAGES, 1)),
        (lambda: nn.RMSNorm(5), IMAGES / np.sqrt((IMAGES**2).mean(3, keepdims=True) + 1e-6)),
    ],
)
def test_a_norm_uses_the_weight_that_it_has_now(layer, want):
    layer = layer()
    layer.weight = layer.weight * 3
    with Tensor.train():
        assert_allclose(layer(Tensor(IMAGES)).numpy(), 3 * want, atol=1e-4)


def test_batch_norm_updates_its_attributes_only_while_training():
    layer = nn.BatchNorm(4, momentum=0.5)
    with Tensor.train():
        layer(Tensor(IMAGES))
    layer(Tensor(IMAGES + 1))
    assert_allclose(layer.running_mean.numpy(), IMAGES.mean((0, 2, 3)) / 2, atol=1e-6)
    assert layer.num_batches_tracked.item() == 1
    assert [name for name, tensor in get_state_dict(layer).items() if tensor.is_param] == ["weight", "bias"]


def test_layers_can_be_subclassed_and_their_weights_tied():
    class Doubled(nn.Linear):
        def __call__(self, x):
            return 2 * super().__call__(x)

    table, head = nn.Embedding(5, 3), Doubled(3, 5, bias=False)
    head.weight = table.weight
    weight = table.weight.numpy()
    assert_allclose(head(table(Tensor([4, 0]))).numpy(), 2 * weight[[4, 0]] @ weight.T, atol=1e-5)


def test_convolutions_pass_on_their_settings():
    x = Tensor(IMAGES)
    assert nn.Conv2d(4, 6, (2, 3), padding="same", dilation=2, groups=2)(x).shape == (2, 6, 3, 5)
    assert nn.Conv1d(3, 2, 3, stride=2)(x[0]).shape == (4, 2, 2)
    assert nn.ConvTranspose2d(4, 2, 3, stride=2, padding=1, output_padding=1)(x).shape == (2, 2, 6, 10)
    assert nn.ConvTranspose1d(3, 1, 2)(x[0]).shape == (4, 1, 6)
    with pytest.raises(ValueError, match="stride of 1"):
        nn.Conv2d(1, 1, 3, stride=2, padding="same")


def test_an_lstm_cell_follows_its_equations_and_draws_nothing():
    cell, x = nn.LSTMCell(5, 2), IMAGES[0, 0]
    generator = Tensor.random_state().tolist()
    hidden, _ = cell(Tensor(x))
    assert Tensor.random_state().tolist() == generator
    i, _, g, o = np.split(x @ cell.weight_ih.numpy().T + cell.bias_ih.numpy() + cell.bias_hh.numpy(), 4, 1)
    assert_allclose(hidden.numpy(), np.tanh(np.tanh(g) / (1 + np.exp(-i))) / (1 + np.exp(-o)), atol=1e-6)


def test_state_is_named_by_its_path_and_cycles_end():
    class Model:
        def __init__(self):
            self.blocks = [nn.Linear(1, 1, bias=False), {"k": collections.namedtuple("P", "x")(Tensor(1))}]
            self.parent, self.library = self, np

    assert list(get_state_dict(Model(), "m.")) == ["m.blocks.0.weight", "m.blocks.1.k.x"]


def test_loading_copies_and_after_an_error_has_changed_nothing():
    layer, saved = nn.Linear(1, 1), {"weight": Tensor([[2.0]]), "bias": Tensor([3.0])}
    load_state_dict(layer, saved)
    saved["weight"].assign(7)
    with pytest.raises(KeyError, match="bias"):
        load_state_dict(layer, {"weight": saved["weight"]})
    with pytest.raises(ValueError, match="bias"):
        load_state_dict(layer, {**saved, "bias": Tensor([1.0, 2.0])})
    assert layer(Tensor([1.0])).item() == 5
    del saved["bias"]
    load_state_dict(layer, saved, strict=False, consume=True)
    assert (layer(Tensor([1.0])).item(), saved) == (10, {})


@Tensor.train()
def descend(optimizer, steps=1):
    for _ in range(steps):
        optimizer.zero_grad()
        sum(param.square().sum() for param in optimizer.params).backward()
        optimizer.step()
    return np.concatenate([param.numpy().ravel() for param in optimizer.params])


def test_an_optimizer_follows_changes_to_its_attributes():
    x = Tensor([1.0])
    sgd = optim.SGD([x, Tensor([1.0], requires_grad=False)], lr=0.25)
    assert len(sgd.params) == len(sgd.buffers) == 1 and sgd.params[0] is x
    assert descend(sgd) == [0.5]
    sgd.lr, sgd.wd = 0.125, 2
    assert descend(sgd) == [0.25]


def test_an_optimizer_refuses_state_that_does_not_match_its_parameters():
    adam = optim.Adam([Tensor([1.0])])
    adam.params.append(Tensor([1.0]))
    with pytest.raises(ValueError, match="each of the 2 parameters"):
        descend(adam)


def test_adams_first_step_is_its_rate():
    assert_allclose(descend(optim.Adam([Tensor([1.0, -3.0])], lr=0.1)), [0.9, -2.9], rtol=1e-5)
    assert_allclose(descend(optim.AdamW([Tensor([1.0])], lr=0.1, weight_decay=0.5)), [0.85], rtol=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        *(optim.Adam, optim.LAMB, optim.LARS, optim.Muon, lambda params: optim.SGD(params, momentum=0.9)),
        lambda params: optim.OptimizerGroup(optim.Adam(params[:1]), optim.SGD(params[1:])),
    ],
)
def test_a_resumed_optimizer_equals_an_unbroken_one(make):
    first, loaded = (make([Tensor.randn(2, 3), Tensor.randn(3, 2)]) for _ in range(2))
    before = descend(first, 2)
    load_state_dict(loaded, get_state_dict(first))
    resumed = [loaded, copy.deepcopy(first), pickle.loads(pickle.dumps(first))]
    want = descend(first, 2)
    assert (want != before).all()
    for optimizer in resumed:
        assert_allclose(descend(optimizer, 2), want, rtol=1e-6)


def test_an_optimizer_of_ones_own_defines_schedule_step():
    class SignDescent(optim.Optimizer):
        def schedule_step(self):
            return [param.assign(param.detach() - self.lr * param.grad.sign()) for param in self.params]

    assert descend(SignDescent([Tensor([1.0, -1.0])], lr=0.25), 2).tolist() == [0.5, -0.5]


@pytest.mark.parametrize(
    ("curve", "want"),
    [
        (lambda: optim.step_decay(2, 0.5), [1, 1, 0.5]),
        (lambda: optim.exponential_decay(0.5), [1, 0.5, 0.25]),
        (lambda: optim.linear_ramp(4), [1, 0.75, 0.5]),
        (lambda: optim.warmup(0, optim.cosine_decay(2)), [1, 0.5, 0]),
        (lambda: lambda steps: 1 / (steps + 1), [1, 1 / 2, 1 / 3]),
    ],
)
def test_a_schedule_sets_the_rate(curve, want):
    sgd = optim.SGD([Tensor([1.0])], lr=1)
    schedule = optim.LRSchedule(sgd, curve())
    assert_allclose([(sgd.lr.item(), schedule.step())[0] for _ in want], want, atol=1e-6)
    assert get_parameters(schedule)


@Tensor.train()
@pytest.mark.parametrize("first", ["unscale", "step"])
def test_a_scaled_loss_serves_one_optimiser(first):
    x, y, scaler = Tensor([1.0]), Tensor([2.0]), optim.LossScaler(init_scale=8, growth_interval=1)
    scaler.scale((x * y).sum()).backward()
    getattr(scaler, first)(optim.SGD([x], lr=1))
    with pytest.raises(RuntimeError, match="OptimizerGroup"):
        scaler.step(optim.SGD([y], lr=1))
    assert y.tolist() == [2]


@Tensor.train()
def test_a_scaler_serves_a_group_or_optimisers_in_turn():
    x, y, scaler = Tensor([1.0]), Tensor([2.0]), optim.LossScaler(init_scale=8, growth_interval=1)
    members = optim.SGD([x], lr=1), optim.SGD([y], lr=1)
    group = optim.OptimizerGroup(*members)
    for optimizer in (*members, group):
        group.zero_grad()
        scaler.scale((x + 3 * y).sum()).backward()
        scaler.step(optimizer)
    assert (x.item(), y.item(), scaler.factor.item()) == (-1, -4, 64)


@Tensor.train()
def test_a_batch_can_be_dropped_after_unscaling_but_not_added_to():
    x, scaler = Tensor([1.0]), optim.LossScaler(init_scale=8)
    sgd = optim.SGD([x], lr=1)
    scaler.scale(x.sum()).backward()
    scaler.unscale(sgd)
    with pytest.raises(RuntimeError, match="call step or zero_grad first"):
        scaler.scale(x.sum())
    sgd.zero_grad()
    scaler.scale(3 * x.sum()).backward()
    scaler.step(sgd)
    assert x.item() == -2


@Tensor.train()
@pytest.mark.parametrize("method", ["step", "schedule_step"])
@pytest.mark.parametrize("wrap", [lambda optimizer: optimizer, optim.OptimizerGroup], ids=["alone", "in a group"])
def test_a_scaler_refuses_to_pass_over_a_step_of_your_own(method, wrap):
    x, scaler = Tensor([1.0]), optim.LossScaler()
    scaler.scale(x.sum()).backward()
    with pytest.raises(ValueError, match="a step written in Python"):
        scaler.step(wrap(type("Mine", (optim.SGD,), {method: lambda self: []})([x])))
    assert x.item() == 1


@Tensor.train()
def test_gradients_are_scaled_and_clipped():
    x, scaler = Tensor([3.0, 4.0]), optim.LossScaler(init_scale=8)
    sgd = optim.SGD([x], lr=1)
    scaler.scale(x.square().sum()).backward()
    assert (x.grad.tolist(), scaler.factor.item()) == ([48, 64], 8)
    scaler.unscale(sgd)
    assert optim.clip_grad_norm([x], 5).item() == pytest.approx(10)
    optim.clip_grad_value([x], 3.5)
    scaler.step(sgd)
    assert_allclose(x.numpy(), [0, 0.5], atol=1e-5)
