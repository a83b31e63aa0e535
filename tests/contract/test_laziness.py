"""Laziness is invisible: writes, random draws and history do not depend on when values are computed."""

import copy

import numpy as np
import pytest

from gradine import GlobalCounters, Tensor, Variable, nn

SIZE = 64  # large enough for memory to be written over


def numbers():
    return Tensor(np.arange(SIZE, dtype=np.float32))


@pytest.fixture(params=["lazy", "eager"])
def settle(request):
    return Tensor.realize if request.param == "eager" else lambda tensor: tensor


def test_an_expression_keeps_the_value_that_it_was_built_from(settle):
    x = numbers()
    y, view = x + 1, x[2:4]
    settle(x.assign(x * 2))
    assert view.tolist() == [4, 6]
    settle(view.assign(-1))
    assert x[:5].tolist() == [0, 2, -1, -1, 8]
    assert y.tolist() == list(range(1, SIZE + 1))


def test_overlapping_assignment_and_swapping_work(settle):
    a, b = numbers(), settle(-numbers())
    a[1:] = a[:-1]
    settle(a).assign(a.flip(0))
    old = a.clone()
    settle(a.assign(b))
    settle(b.assign(old))
    assert a.tolist() == [-i for i in range(SIZE)]
    assert b.tolist() == [*range(SIZE - 2, -1, -1), 0]


@pytest.mark.parametrize(
    "make", [lambda x: x + 1, lambda x: x * 1, Tensor.clone, Tensor.contiguous, Tensor.zeros_like, copy.deepcopy]
)
def test_equal_expressions_never_share_writable_storage(make):
    x = numbers()
    a, b = make(x), make(x)
    a.realize(b)
    before = b.tolist()
    a[3] = 100
    a.realize().assign(a + 1).realize()
    assert (b.tolist(), x.tolist()) == (before, list(range(SIZE)))


def test_loaded_weights_share_nothing_with_their_source():
    source, target = nn.Linear(8, 8), nn.Linear(8, 8)
    nn.state.load_state_dict(target, nn.state.get_state_dict(source), verbose=False)
    before = source.weight.numpy()
    target.weight.assign(target.weight + 1).realize()
    source.weight.assign(source.weight * 2).realize()
    np.testing.assert_array_equal(target.weight.numpy(), before + 1)
    np.testing.assert_array_equal(source.weight.numpy(), before * 2)


def test_draws_depend_on_the_order_of_calls_and_run_no_kernel():
    forwards = [Tensor.rand(3).tolist() for _ in range(3)]
    Tensor.manual_seed(0)
    GlobalCounters.reset()
    draws = [Tensor.rand(3) for _ in range(3)]
    assert GlobalCounters.kernel_count == 0
    assert [draw.tolist() for draw in reversed(draws)] == forwards[::-1]
    assert len({value for draw in forwards for value in draw}) == 9


def test_the_generators_state_can_be_saved():
    Tensor.rand(5)
    state = Tensor.random_state()
    first = Tensor.rand(3)
    Tensor.manual_seed(1)
    Tensor.set_random_state(Tensor(state.numpy()))
    assert Tensor.rand(3).tolist() == first.tolist()


def test_gradients_flow_through_any_unrealised_graph():
    x = Tensor([1.0, 2.0])
    y = Tensor.zeros(3)
    y[1:] = x * x
    assert y.sum().gradient(x)[0].tolist() == [2, 4]


@pytest.mark.parametrize("look", [Tensor.realize, Tensor.numpy, repr, lambda hidden: hidden[0].item()])
def test_history_survives_for_a_tensor_that_requires_a_gradient(look):
    x = numbers().requires_grad_()
    hidden = x * numbers()  # the second factor is held by the graph alone
    look(hidden)
    loss = (hidden * hidden).sum()
    loss.item()
    loss.backward()
    assert x.grad.tolist() == [2 * i**3 for i in range(SIZE)]


def test_history_survives_for_an_optimisers_parameter_only_while_training():
    weight = Tensor([1.0, 2.0])
    nn.optim.SGD([weight])
    with Tensor.train():
        (weight * weight).realize().sum().backward()
    assert weight.grad.tolist() == [2, 4]
    with pytest.raises(RuntimeError, match="cut off"):
        (weight * weight).realize().sum().backward()


def test_backward_detach_and_assignment_end_history():
    x = Tensor([1.0, 2.0], requires_grad=True)
    loss = (x * x).sum().realize().backward()
    with pytest.raises(RuntimeError, match="earlier backward"):
        loss.backward()
    assert x.grad.tolist() == [2, 4]
    assert (x.detach() * x).sum().gradient(x)[0].tolist() == [1, 2]
    with pytest.raises(RuntimeError, match="cut off"):
        Tensor.zeros(2).assign(x * 2).realize().sum().gradient(x)


def test_a_gradient_that_was_cut_off_raises_even_where_part_of_it_remains():
    x = Tensor([1.0, 2.0])
    twice_removed = ((x * 2).realize() + 1).realize()
    loss = (twice_removed + x).sum()
    with pytest.raises(RuntimeError, match=r"cut off.*requires_grad_\(\)"):
        loss.gradient(x)
    loss.backward()
    with pytest.raises(RuntimeError, match="cut off"):
        x.grad.tolist()


def test_a_cache_write_under_a_variable_copies_nothing_and_compiles_once(maybe_jit):
    cache, position = Tensor.zeros(2, 16, 8).contiguous().realize(), Variable("position", 0, 15)

    @maybe_jit
    def attend(key, at):
        cache[:, at : at + 1] = key
        return cache[:, : at + 1].sum().realize()

    for at in range(16):
        if at == 3:
            GlobalCounters.reset()
        assert attend(Tensor(np.full((2, 1, 8), at, np.float32)), position.bind(at)).item() == 8 * at * (at + 1)
    assert (GlobalCounters.copies, GlobalCounters.compiled) == (0, 0)


def test_a_write_copies_when_the_old_value_is_still_needed():
    x = numbers()
    earlier = x + 1
    GlobalCounters.reset()
    x[0] = 5
    x.realize()
    assert (GlobalCounters.copies, earlier[0].item()) == (1, 1)


def test_an_optimiser_step_copies_nothing(maybe_jit):
    layer = nn.Linear(16, 16)
    optimizer = nn.optim.Adam(nn.state.get_parameters(layer))

    @maybe_jit
    def step(x):
        optimizer.zero_grad()
        loss = layer(x).square().mean().backward()
        optimizer.step()
        return loss

    GlobalCounters.reset()
    with Tensor.train():
        losses = [step(Tensor(np.ones((4, 16), np.float32))).item() for _ in range(5)]
    assert GlobalCounters.copies == 0 and losses == sorted(losses, reverse=True)


def test_one_kernel_serves_all_values_of_a_variable():
    x, size = numbers(), Variable("size", 1, SIZE)
    x[: size.bind(5)].square().mean().item()
    GlobalCounters.reset()
    for count in range(1, SIZE + 1):
        assert x[: size.bind(count)].square().mean().item() == pytest.approx((count - 1) * (2 * count - 1) / 6)
    assert GlobalCounters.compiled == 0


@pytest.mark.parametrize(
    "function",
    [lambda x, i: x * (i / 8) + i, lambda x, i: x.clip(0, i), lambda x, i: x[i] + 1, lambda x, i: (x < i) * x],
)
def test_a_changing_python_number_does_not_compile_each_time(function):
    x = numbers()
    for i in range(3, 30):
        if i == 6:
            GlobalCounters.reset()
        np.testing.assert_array_equal(function(x, i).numpy(), function(np.arange(SIZE), i))
    assert GlobalCounters.compiled == 0
