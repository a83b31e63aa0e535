"""The JIT gives what the plain function would."""

import collections
import copy
import dataclasses
import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gradine import Context, GlobalCounters, Tensor, TinyJit, Variable, function, nn

pytestmark = pytest.mark.usefixtures("device")


def counted(plain):
    """The jitted function, and a list that grows whenever its Python runs."""
    runs = []
    return TinyJit(lambda *args, **kwargs: (runs.append(1), plain(*args, **kwargs))[1]), runs


def test_replays_without_running_python_and_keeps_earlier_results():
    double, runs = counted(lambda x: x * 2)
    results = [double(Tensor([i, i + 1])) for i in range(6)]
    assert [result.tolist() for result in results] == [[2 * i, 2 * i + 2] for i in range(6)]
    assert len(runs) == 2


def test_a_result_can_be_the_next_argument():
    step, x = TinyJit(lambda x: x.flip(0) + Tensor([0, 1])), Tensor([0, 0])
    for _ in range(6):
        x = step(x)
    assert x.tolist() == [3, 3]


def test_each_signature_has_its_own_plan():
    scale, runs = counted(lambda x, by=1, negate=False: x * (-by if negate else by))
    for i in range(4):
        assert scale(Tensor([i])).tolist() == [i]
        assert scale(Tensor([i, i])).tolist() == [i, i]
        assert scale(Tensor([i + 0.5])).tolist() == [i + 0.5]
        assert scale(Tensor([i]), 3).tolist() == [3 * i]
        assert scale(Tensor([i]), 3.0).is_floating_point()
        assert scale(Tensor([i]), by=3, negate=True).tolist() == [-3 * i]
    assert len(runs) == 2 * 6


def test_an_array_argument_is_not_frozen():
    add, array = TinyJit(lambda x, array: x + Tensor(array)), np.zeros(1, np.int32)
    for i in (0, 0, 0, 1, 2):
        array[0] = i
        assert add(Tensor([1]), array).item() == 1 + i


def test_the_training_flag_is_part_of_the_signature():
    drop, x = TinyJit(lambda x: x.dropout(0.5)), Tensor.ones(64).contiguous()
    for _ in range(4):
        assert drop(x).min().item() == 1
        with Tensor.train():
            assert drop(x).min().item() == 0


def test_containers_of_arguments_and_results_keep_their_types():
    Pair = collections.namedtuple("Pair", "a b")

    @dataclasses.dataclass
    class Report:
        total: Tensor
        note: str

    @TinyJit
    def work(batch, *, extra):
        return {"parts": [Pair(batch["xs"][0], None)], "report": Report(batch["xs"][1].b + extra.total, extra.note)}

    for i in range(4):
        result = work({"xs": [Tensor([i]), Pair(0, Tensor([10 * i]))]}, extra=Report(Tensor([100 * i]), "ok"))
        assert (result["parts"][0].a.item(), result["parts"][0].b) == (i, None)
        assert (result["report"].total.item(), result["report"].note) == (110 * i, "ok")


def test_a_result_that_hides_tensors_is_refused():
    with pytest.raises(TypeError, match="inside the Linear"):
        TinyJit(lambda: nn.Linear(1, 1))()


def test_the_same_tensor_twice_does_not_tie_later_arguments():
    subtract, x = TinyJit(lambda a, b: a - 2 * b), Tensor([1])
    assert [subtract(x, x).item() for _ in range(3)] == [-1] * 3
    assert subtract(Tensor([10]), Tensor([1])).item() == 8


def test_an_argument_that_was_also_captured_is_not_tied_to_it():
    weight = Tensor([1]).realize()
    add = TinyJit(lambda x: x + 10 * weight)
    assert [add(x).item() for x in (weight, weight, weight, Tensor([2]))] == [11, 11, 11, 12]


def test_views_and_unrealised_expressions_are_inputs():
    total, table = TinyJit(lambda row: row.sum()), Tensor.arange(12).reshape(4, 3).contiguous()
    assert [total(table[i]).item() for i in range(4)] == [3, 12, 21, 30]
    assert [total(table[:3, i] + 1).item() for i in range(3)] == [12, 15, 18]


def test_assignments_to_inputs_and_captured_tensors_are_replayed():
    count, table = Tensor([0]), Tensor([[0, 0], [0, 0]])

    @TinyJit
    def tick(row):
        count.assign(count + 1)
        row += count

    for i in range(5):
        tick(table[i % 2])
    assert (count.item(), table.tolist()) == (5, [[9, 9], [6, 6]])


def test_a_replayed_assignment_leaves_earlier_expressions_alone():
    count, seen = Tensor([0]), []
    tick = TinyJit(lambda: count.assign(count + 1))
    for _ in range(5):
        seen.append(count * 10)
        tick()
    assert [value.item() for value in seen] == [0, 10, 20, 30, 40]


def test_later_changes_to_captured_tensors_are_seen():
    layer, x = nn.Linear(3, 2, bias=False), Tensor([[1.0, 2.0, 3.0]])
    forward = TinyJit(layer)
    for _ in range(3):
        forward(x)
    layer.weight.assign(1)
    assert forward(x).tolist() == [[6, 6]]
    layer.weight[0] = 0
    assert forward(x).tolist() == [[0, 6]]
    nn.state.load_state_dict(layer, {"weight": Tensor.eye(2, 3)})
    assert forward(x).tolist() == [[1, 2]]


def test_draws_are_fresh_and_equal_the_plain_functions():
    def draws(draw):
        Tensor.manual_seed(5)
        return [tuple(draw().tolist()) for _ in range(5)]

    jitted = TinyJit(lambda: Tensor.rand(3))
    assert draws(jitted) == draws(lambda: Tensor.rand(3)) == draws(jitted)
    assert len(set(draws(jitted))) == 5


def test_a_bound_variable_changes_without_a_new_plan():
    cache = Tensor.zeros(8, 2).contiguous()

    def append(row, position):
        cache[position : position + 1] = row
        return cache[: position + 1].sum(0), cache[: position + 1] * 2

    jitted, runs = counted(append)
    for i in range(7):
        total, rows = jitted(Tensor([[1.0, float(i)]]), Variable("position", 0, 7).bind(i))
        assert total.tolist() == [i + 1, i * (i + 1) / 2]
        assert rows.tolist() == [[2, 2 * j] for j in range(i + 1)]
        if i == 2:
            GlobalCounters.reset()
    assert (len(runs), GlobalCounters.compiled) == (2, 0)


def test_reading_during_capture_is_an_error_that_says_so():
    branch = TinyJit(lambda x: x + 1 if x.item() > 0 else x)
    with pytest.raises(RuntimeError, match="(?i)jit|captur"):
        for _ in range(3):
            branch(Tensor([1]))
    assert (Tensor([1]) + 1).item() == 2


def test_an_exception_passes_through_and_the_function_still_works():
    failures = [False, True]

    @TinyJit
    def increment(x):
        if failures and failures.pop(0):
            raise KeyError("mine")
        return x + 1

    increment(Tensor([0]))
    with pytest.raises(KeyError, match="mine"):
        increment(Tensor([0]))
    assert [increment(Tensor([i])).item() for i in range(4)] == [1, 2, 3, 4]


class Scaler:
    def __init__(self, by):
        self.by = Tensor([by])

    @TinyJit
    def __call__(self, x):
        return x * self.by


def test_a_method_has_plans_for_each_instance_and_does_not_keep_it_alive():
    two, three = Scaler(2), Scaler(3)
    assert [(two(Tensor([i])).item(), three(Tensor([i])).item()) for i in range(4)] == [(0, 0), (2, 3), (4, 6), (6, 9)]
    reference = weakref.ref(two)
    del two
    gc.collect()
    assert reference() is None


def test_jitted_functions_nest():
    inner = TinyJit(lambda x: x + 1)
    outer = TinyJit(lambda x: inner(inner(x)) * 2)
    assert [outer(Tensor([i])).item() for i in range(5)] == [4, 6, 8, 10, 12]


def test_reset_and_the_jit_setting_run_python_again():
    increment, runs = counted(lambda x: x + 1)
    for _ in range(3):
        increment(Tensor([1]))
    with Context(JIT=0):
        increment(Tensor([1]))
    increment.reset()
    assert (increment(Tensor([1])).item(), len(runs)) == (2, 4)


def test_both_decorators_also_take_options():
    increment = TinyJit(prune=True)(function(precompile=True)(function(lambda x: x + 1)))
    assert [increment(Tensor([i])).item() for i in range(3)] == [1, 2, 3]


def test_jitted_training_equals_plain_training_through_a_change_of_rate():
    initial = [nn.Conv2d(1, 2, 3), nn.BatchNorm(2), Tensor.relu, lambda x: x.flatten(1), nn.Linear(8, 3)]
    batches = [(Tensor.randn(4, 1, 4, 4).realize(), Tensor.randint(4, high=3).realize()) for _ in range(6)]

    def history(wrap):
        model = copy.deepcopy(initial)
        optimizer = nn.optim.SGD(nn.state.get_parameters(model), lr=0.1, momentum=0.9)

        @wrap
        @Tensor.train()
        def step(images, labels):
            optimizer.zero_grad()
            loss = images.sequential(model).cross_entropy(labels).backward()
            optimizer.step()
            return loss

        losses = []
        for i, batch in enumerate(batches):
            if i == 4:
                optimizer.lr = 0.5
            losses.append(step(*batch).item())
        return np.concatenate([losses, *(tensor.numpy().ravel() for tensor in nn.state.get_parameters(model))])

    assert_allclose(history(TinyJit), history(lambda step: step), rtol=1e-4, atol=1e-5)
