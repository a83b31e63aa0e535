"""The JIT gives what the plain function would: gradients, random numbers and signatures."""

import numpy as np
import pytest

from gradine import Context, Tensor, TinyJit, Variable, dtypes, nn


def test_dtypes_and_devices_are_part_of_the_signature():
    double = TinyJit(lambda x: x + x)
    for dtype, device in [(dtypes.int8, "CPU"), (dtypes.float32, "CPU"), (dtypes.float32, "INTERP")] * 3:
        result = double(Tensor([1, 2], device, dtype))
        assert (result.tolist(), result.dtype, result.device) == ([2, 4], dtype, device)


def test_a_result_that_is_also_state_is_not_overwritten(maybe_jit):
    state = Tensor(np.zeros(64, np.float32))
    advance = maybe_jit(lambda: state.assign(state + 1).clone().realize())
    assert [result[0].item() for result in [advance() for _ in range(5)]] == [1, 2, 3, 4, 5]


def test_writing_to_a_result_changes_no_later_one(maybe_jit):
    constant = maybe_jit(lambda: Tensor(np.ones(64, np.float32)))
    for _ in range(5):
        result = constant()
        assert result.assign(result + 1).sum().item() == 128


def test_a_gradient_is_taken_for_an_argument_that_was_also_captured(maybe_jit):
    weight = Tensor([1.0, 2.0])
    slope = maybe_jit(lambda target: (weight * weight).sum().gradient(target)[0])
    assert [slope(weight).tolist() for _ in range(4)] == [[2, 4]] * 4


@pytest.mark.parametrize("calls_without_history", [0, 3])
def test_a_gradient_follows_an_arguments_history_out_of_the_function(maybe_jit, calls_without_history):
    outer, inner = Tensor([1.0, 2.0], requires_grad=True), Tensor([3.0, 4.0], requires_grad=True)
    step = maybe_jit(lambda hidden: (hidden * inner).sum().backward())
    for _ in range(calls_without_history):
        step(Tensor([1.0, 1.0]))
    for _ in range(4):
        step(outer * 2)
    assert outer.grad.tolist() == [24, 32]


def test_a_gradient_follows_an_unrealised_argument_to_a_captured_tensor(maybe_jit):
    x = Tensor([1.0, 2.0])
    slope = maybe_jit(lambda y: (y * x).sum().gradient(x)[0])
    assert [slope(Tensor([1.0, 1.0])).tolist() for _ in range(3)] == [[1, 1]] * 3
    assert slope(x * 2).tolist() == [4, 8]


def test_a_gradient_for_an_argument_is_replayed():
    calls = []

    @TinyJit
    def slope(x):
        calls.append(x)
        (x.requires_grad_() * x).sum().backward()
        return x.grad

    for i in range(4):
        x = Tensor([float(i)])
        assert slope(x).tolist() == x.grad.tolist() == [2 * i] and x.requires_grad
    assert len(calls) == 2


def test_gradients_accumulate_over_calls(maybe_jit):
    weight = Tensor([1.0, 2.0], requires_grad=True)
    accumulate = maybe_jit(lambda x: (weight * x).sum().backward())
    for _ in range(2):
        weight.grad = None
        for i in range(4):
            accumulate(Tensor([1.0, i]))
        assert weight.grad.tolist() == [4, 6]


def test_a_gradient_through_a_replayed_result_raises_and_is_never_silently_partial():
    weight = Tensor([1.0, 2.0], requires_grad=True)
    forward = TinyJit(lambda x: x * weight)
    results = [forward(Tensor([1.0, 1.0])) for _ in range(3)]
    with pytest.raises(RuntimeError, match="jitted function"):
        (results[-1] + weight).sum().backward()


def test_a_gradient_through_a_replayed_write_raises():
    x, total = Tensor([1.0, 2.0], requires_grad=True), Tensor([0.0, 0.0])

    @TinyJit
    def add():
        nonlocal total
        total += x * x

    for _ in range(3):
        add()
    with pytest.raises(RuntimeError, match="jitted function"):
        total.sum().gradient(x)


def test_later_loaded_weights_are_seen():
    layer = nn.Linear(2, 1, bias=False)
    forward = TinyJit(layer)
    for i in range(4):
        nn.state.load_state_dict(layer, {"weight": Tensor([[1.0, i]])}, verbose=False)
        assert forward(Tensor([1.0, 10.0])).item() == 1 + 10 * i


def test_unused_draws_symbolic_draws_and_seeds_are_replayed():
    def draw(size, seed):
        if seed:
            Tensor.manual_seed(seed)
        Tensor.rand(7)
        return Tensor.rand(size).max() + Tensor.rand(2)

    def run(function):
        Tensor.manual_seed(0)
        calls = [(Variable("size", 1, 9).bind(size), seed) for seed in (0, 5) for size in (3, 9, 1, 4)]
        return [function(*call).tolist() + Tensor.rand(1).tolist() for call in calls]

    assert run(TinyJit(draw)) == run(draw)


def test_the_default_float_is_part_of_the_signature():
    ones = TinyJit(lambda: Tensor.ones(2) + 1)
    for dtype in [dtypes.float32, dtypes.float16] * 3:
        with Context(DEFAULT_FLOAT=dtype):
            assert ones().dtype == dtype
