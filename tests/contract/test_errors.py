"""Errors come at the call and say what is wrong. Afterwards the library works and no tensor has lost its value."""

import numpy as np
import pytest

from gradine import Tensor, nn

TOO_MANY = 2**55  # more than any address space holds


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda x: x @ x, RuntimeError, r"(matmul|dot).*\(2, 3\).*\(2, 3\)"),
        (lambda x: x.reshape(4), ValueError, r"reshape.*\(2, 3\).*4"),
        (lambda x: x[2], IndexError, "2"),
        (lambda x: x.sum(5), IndexError, "sum.*5"),
        (lambda x: x.assign(x.int()), TypeError, "assign.*int32.*float32"),
        (lambda x: x.backward(), RuntimeError, r"backward.*\(2, 3\)"),
    ],
)
def test_a_bad_argument_raises_at_the_call_and_names_the_op_and_the_values(call, kind, message):
    x = Tensor.ones(2, 3)
    with pytest.raises(kind, match=message):
        call(x)
    assert x.sum().item() == 6


@pytest.mark.parametrize("read", [Tensor.numpy, lambda x: (x + 1).sum().item(), lambda x: x[:2].tolist()])
def test_a_write_out_of_range_raises_once_and_keeps_the_writes_before_it(read):
    x, other = Tensor(np.zeros(64, np.float32)), Tensor(np.zeros(64, np.float32))
    x[0] = 1
    x[Tensor([1, 64])] = 2
    other += 1
    with pytest.raises(IndexError, match="64"):
        read(x)
    assert (x.tolist(), other.tolist()) == ([1] + [0] * 63, [1] * 64)


def test_a_bad_write_does_not_disturb_other_tensors_and_is_still_reported():
    x = Tensor([1.0, 2.0])
    x[Tensor([2])] = 0
    assert (Tensor([1.0]) + 1).item() == 2
    with pytest.raises(IndexError):
        x.tolist()


@pytest.mark.parametrize("bad_step", [0, 1, 3])
def test_training_goes_on_after_a_bad_batch_as_if_it_had_not_been_given(maybe_jit, bad_step):
    def train(bad_step):
        Tensor.manual_seed(0)
        table, norm = nn.Embedding(10, 32), nn.BatchNorm(32, track_running_stats=True)
        optimizer = nn.optim.Adam(nn.state.get_parameters([table, norm]))

        @maybe_jit
        def step(tokens):
            optimizer.zero_grad()
            norm(table(tokens)).relu().sum().backward()
            optimizer.step()

        for i in range(4):
            if i == bad_step:
                with pytest.raises(IndexError):
                    step(Tensor([1, 2, 10]))
            step(Tensor([i, 5, 9]))
        return np.concatenate([each.numpy().ravel() for each in (table.weight, norm.weight, norm.running_mean)])

    with Tensor.train():
        np.testing.assert_allclose(train(bad_step), train(None), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("count", [TOO_MANY, 2**61 - 1, 2**62, 2**63 - 1])
def test_a_tensor_too_large_for_memory_raises_and_loses_no_pending_write(count):
    x = Tensor(np.ones(64, np.float32))
    x.assign(x + 1)
    with pytest.raises((MemoryError, ValueError), match="memory|too"):
        x[0].expand(count).contiguous().realize()
    assert x.tolist() == [2] * 64


def test_a_batch_too_large_for_memory_leaves_the_weights_alone():
    weight = Tensor(np.ones(64, np.float32))
    optimizer = nn.optim.SGD([weight], lr=1)
    with Tensor.train():
        weight.expand(TOO_MANY // 64, 64).contiguous().square().sum().backward()
        with pytest.raises(MemoryError):
            optimizer.step()
    assert weight.tolist() == [1] * 64


def test_memory_can_run_out_and_be_freed_again(python):
    program = """
import resource
def block(start): return (start + Tensor.ones(2**23)).realize()
state = block(Tensor([0.0]))
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29, resource.getrlimit(resource.RLIMIT_AS)[1]))
held = []
try:
    while True: held.append(block(Tensor([1.0])))
except MemoryError:
    earlier = state + 0
    state += 1
    try: state.realize()
    except MemoryError: print("twice")
held.clear()
print(state[-1].item(), earlier[-1].item())
"""
    assert python(program) == "twice\n2.0 1.0"


@pytest.mark.parametrize("wrap", ["", "TinyJit"])
def test_ctrl_c_at_any_moment_leaves_each_step_done_or_not_done(python, wrap):
    program = f"""
import signal
a, identity = Tensor.zeros(512, 512).contiguous().realize(), Tensor.eye(512).contiguous().realize()
def advance():
    x = a
    for _ in range(8): x = x @ identity
    a.assign(x + 1).realize()
step = {wrap}(advance)
for _ in range(3): step()
signal.signal(signal.SIGALRM, signal.default_int_handler)
done = 3
for turn in range(10):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.001 + 0.007 * turn)
        while True:
            step()
            done += 1
    except KeyboardInterrupt:
        values = a.numpy()
        assert values.min() == values.max() and values[0, 0] - done in (0, 1)
        done = values[0, 0]
print("whole")
"""
    assert python(program) == "whole"


def test_a_signal_handler_can_read_the_tensor_that_is_being_computed(python):
    program = """
import signal
x = identity = Tensor.eye(1024).contiguous().realize()
(x @ x).realize()
for _ in range(40): x = x @ identity
signal.signal(signal.SIGALRM, lambda *_: print(x.sum().item()))
signal.setitimer(signal.ITIMER_REAL, 0.01)
x.realize()
while signal.getitimer(signal.ITIMER_REAL)[0]: pass
print(x.sum().item())
"""
    assert python(program) == "1024.0\n1024.0"
