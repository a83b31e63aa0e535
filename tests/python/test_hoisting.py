"""A replay skips the work on captured tensors that have not changed, and no other."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gradine import Context, GlobalCounters, Tensor, TinyJit, Variable, nn

SIZE = 48


def integers(*shape, seed=0):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(np.float32)


def launches(function, *arguments):
    """What the call gave, and how many kernels it ran."""
    before = GlobalCounters.kernel_count
    result = function(*arguments).realize()
    return result, GlobalCounters.kernel_count - before


def warmed(function, *arguments):
    jitted = TinyJit(function)
    for _ in range(3):
        jitted(*arguments).realize()
    return jitted


def through_a_view(weight):
    row = weight[3]
    row += 1


def by_setitem(weight):
    weight[2:5, 7] = weight[2:5, 7] + 9


def by_index(weight):
    weight[Tensor([1, 4])] = weight[Tensor([4, 1])] + 1


def by_an_optimiser(weight, jit):
    optimiser = nn.optim.SGD([weight], lr=1)

    @jit
    def step():
        with Context(TRAINING=1):
            optimiser.zero_grad()
            weight.sum().backward()
            optimiser.step()

    return step


def by_a_jitted_write(weight):
    increase = TinyJit(lambda target: target.assign(target + 1).realize())
    return lambda: increase(weight)


def on_another_thread(weight):
    thread = threading.Thread(target=lambda: weight.assign(weight + 1).realize())
    thread.start()
    thread.join()


def simply(change):
    return lambda weight: lambda: change(weight)


# Each takes a weight, and gives a function that changes it.
CHANGES = {
    "assign": simply(lambda weight: weight.assign(weight + 1).realize()),
    "pending assign": simply(lambda weight: weight.assign(weight + 1)),
    "in-place operator": simply(lambda weight: weight.__iadd__(1)),
    "setitem": simply(by_setitem),
    "scatter": simply(by_index),
    "view": simply(through_a_view),
    "replace": simply(lambda weight: weight.replace(Tensor(weight.numpy() + 1))),
    "load_state_dict": simply(
        lambda weight: nn.state.load_state_dict({"w": weight}, {"w": Tensor(weight.numpy() + 1)}, verbose=False)
    ),
    "optimiser": lambda weight: by_an_optimiser(weight, lambda step: step),
    "jitted optimiser": lambda weight: by_an_optimiser(weight, TinyJit),
    "jitted write to an argument": by_a_jitted_write,
    "another thread": simply(on_another_thread),
    "shared memory": simply(lambda weight: np.asarray(weight.data()).__iadd__(1)),
}

# Each is exact on small integers, and is written so that it takes arrays too.
WORK = {
    "reduction": lambda x, weight: x * (weight * weight).sum(0),
    "packed factor": lambda x, weight: x @ weight.T,
    "packed result": lambda x, weight: x @ (weight @ weight).T,
}


@pytest.mark.parametrize("work", WORK)
@pytest.mark.parametrize("change", CHANGES)
def test_a_replay_redoes_hoisted_work_after_a_change_and_only_then(work, change):
    x, weight = Tensor(integers(SIZE, SIZE)).realize(), Tensor(integers(SIZE, SIZE, seed=1)).realize()
    alter = CHANGES[change](weight)
    replay = warmed(lambda x: WORK[work](x, weight), x)
    for _ in range(4):
        before = weight.numpy()
        alter()
        result, redone = launches(replay, x)
        again, skipped = launches(replay, x)
        assert not np.array_equal(weight.numpy(), before)
        assert_array_equal(result.numpy(), WORK[work](x.numpy(), weight.numpy()))
        assert_array_equal(again.numpy(), result.numpy())
        assert redone > 1
        assert skipped == 1 or change == "shared memory"


def test_memory_that_an_array_shares_is_read_on_every_replay():
    array, x = integers(SIZE, SIZE), Tensor(integers(SIZE, SIZE, seed=1)).realize()
    weight = Tensor.from_dlpack(array)
    replay = warmed(lambda x: x @ (weight @ weight).T, x)
    for row in range(3):
        array[row] += 1
        assert_array_equal(replay(x).numpy(), x.numpy() @ (array @ array).T)


def test_a_captured_view_follows_its_base():
    base, x = Tensor(integers(2, SIZE, SIZE)).realize(), Tensor(integers(SIZE, SIZE, seed=1)).realize()
    view = base[1].T
    replay = warmed(lambda x: x * (view * view).sum(0), x)
    for _ in range(3):
        base += 1
        assert_array_equal(replay(x).numpy(), x.numpy() * (base.numpy()[1] ** 2).sum(1))


def test_only_the_work_on_the_tensor_that_changed_is_redone():
    x, a, b = (Tensor(integers(SIZE, SIZE, seed=seed)).realize() for seed in range(3))
    replay = warmed(lambda x: x * a.sum(0) + b[1:].max(0), x)
    a.assign(a + 1).realize()
    result, count = launches(replay, x)
    assert count == 2
    assert_array_equal(result.numpy(), x.numpy() * a.numpy().sum(0) + b.numpy()[1:].max(0))


def test_work_on_an_argument_is_never_hoisted():
    x, weight = (Tensor(integers(SIZE, SIZE, seed=seed)).realize() for seed in range(2))
    for work in WORK.values():
        assert launches(warmed(work, x, weight), x, weight)[1] == launches(work, x, weight)[1]


def test_work_that_depends_on_a_variable_is_not_hoisted():
    x, weight = (Tensor(integers(SIZE, SIZE, seed=seed)).realize() for seed in range(2))
    replay = TinyJit(lambda x, n: x * weight[:n].sum(0) + x[:, :n] @ weight.T[:n])
    for n in (5, 5, 5, SIZE, 1, 17):
        a, b = x.numpy(), weight.numpy()
        result = replay(x, Variable("n", 1, SIZE).bind(n))
        assert_array_equal(result.numpy(), a * b[:n].sum(0) + a[:, :n] @ b.T[:n])


def test_work_on_random_numbers_is_not_hoisted():
    x, weight = Tensor.ones(4, SIZE).contiguous().realize(), Tensor(integers(SIZE, SIZE)).realize()
    replay = warmed(lambda x: x * (weight * Tensor.rand(SIZE, SIZE)).sum(0), x)
    assert not np.array_equal(replay(x).numpy(), replay(x).numpy())


def test_writing_to_a_result_leaves_hoisted_work_alone():
    weight = Tensor(integers(SIZE, SIZE)).realize()
    replay = TinyJit(lambda: (weight @ weight).contiguous())
    for _ in range(5):
        result = replay()
        assert_array_equal(result.numpy(), weight.numpy() @ weight.numpy())
        result.assign(result + 1).realize()


def test_transformed_filters_follow_the_weights():
    x, weight = Tensor(integers(2, 32, 12, 12)).realize(), Tensor(integers(32, 32, 3, 3, seed=1)).realize()
    replay = warmed(lambda x: x.conv2d(weight, padding=1), x)
    for _ in range(2):
        weight.assign(weight + 1).realize()
        result, redone = launches(replay, x)
        assert launches(replay, x)[1] < redone
        with Context(WINO=0):
            exact = x.conv2d(weight, padding=1).numpy()
        assert_allclose(result.numpy(), exact, rtol=0, atol=1e-4 * np.abs(exact).max())


def test_a_replay_during_another_threads_write_leaves_nothing_stale():
    weight, x = Tensor(np.zeros((1024, 1024), np.float32)).realize(), Tensor.ones(2, 8).contiguous().realize()

    write = Context(THREADS=1)(TinyJit(lambda: weight.assign(weight + 1).realize()))
    replay = warmed(lambda x: x + weight[-4:, :8].sum(0), x)
    for writes in range(1, 60):
        thread = threading.Thread(target=write)
        thread.start()
        while thread.is_alive():
            replay(x)
        thread.join()
        assert replay(x)[0, 0].item() == 1 + 4 * writes
