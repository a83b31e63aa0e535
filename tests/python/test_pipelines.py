"""Row reductions and attention, which run as pipelines, against NumPy and INTERP."""

import math
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gradine import Context, GlobalCounters, Tensor, TinyJit, Variable, dtypes


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def cost_of(*tensors):
    """The kernels that realising them runs, and the bytes of memory that those touch."""
    GlobalCounters.reset()
    Tensor.realize(*tensors)
    return GlobalCounters.kernel_count, GlobalCounters.global_mem


def softmax(x, axis):
    terms = np.exp(x - x.max(axis, keepdims=True))
    return terms / terms.sum(axis, keepdims=True)


def rmsnorm(x, axis):
    return x * ((x * x).mean(axis, keepdims=True) + 1e-5) ** -0.5


# As ours and as NumPy's.
ROW_OPS = {
    "softmax": (Tensor.softmax, softmax),
    "log_softmax": (Tensor.log_softmax, lambda x, axis: np.log(softmax(x, axis))),
    "layernorm": (Tensor.layernorm, lambda x, axis: rmsnorm(x - x.mean(axis, keepdims=True), axis)),
    "rmsnorm": (lambda x, axis: x * (x.square().mean(axis, keepdim=True) + 1e-5).rsqrt(), rmsnorm),
}


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("name", ROW_OPS)
def test_a_row_op_along_any_axis_is_one_kernel(name, axis):
    ours, numpys = ROW_OPS[name]
    array = normal(13, 37, 67)
    with Context(THREADS=2):
        result = ours(Tensor(array).realize(), axis)
        assert cost_of(result)[0] == 1
    assert_allclose(result.numpy(), numpys(array.astype(np.float64), axis), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("seed", range(16))
def test_random_chains_of_row_ops_and_their_gradients_match_interp(seed):
    def compute(**settings):
        dice = random.Random(seed)
        shape = [dice.choice([1, 2, 5]), dice.choice([1, 7, 16, 31]), dice.choice([3, 17, 48])]
        with Context(**settings):
            values = [Tensor(normal(*shape, seed=seed))]
            for _ in range(dice.randint(1, 3)):
                x, axis = values[-1], dice.choice([0, 1, 2, 2])
                x = dice.choice([x, x, x.transpose(1, 2), x.flip(axis), x[:, x.shape[1] // 2 :]])
                values.append(ROW_OPS[dice.choice(list(ROW_OPS))][0](x, axis).sin() + x)
            results = [value for value in values[1:-1] if dice.random() < 0.5] + values[-1:]
            results += values[-1].square().sum().gradient(values[0])
            Tensor.realize(*results)
            return [result.numpy() for result in results]

    for actual, expected in zip(compute(THREADS=[1, 2, 3, 8][seed % 4]), compute(DEV="INTERP"), strict=True):
        assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(dtypes.float16, 1e-3), (dtypes.bfloat16, 8e-3), (dtypes.float64, 1e-12)]
)
@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_in_other_dtypes(dtype, tolerance, axis):
    x = Tensor(normal(37, 67)).cast(dtype).realize()
    expected = softmax(x.cast(dtypes.float64).numpy(), axis)
    assert_allclose(x.softmax(axis).cast(dtypes.float64).numpy(), expected, rtol=0, atol=tolerance * expected.max())


@pytest.mark.parametrize("axis", [0, 1])
def test_a_replayed_softmax_follows_a_variable_count_or_length_of_rows(axis):
    array = normal(41, 50)
    x, replay = Tensor(array).realize(), TinyJit(lambda x, n: x[:n].softmax(axis).realize())
    for n in (7, 7, 41, 1, 16, 33):
        assert_allclose(replay(x, Variable("n", 1, 41).bind(n)).numpy(), softmax(array[:n], axis), rtol=1e-5)


def attention(query, key, value, visible, slope):
    """The result, and the gradients of its sum weighted by `slope`."""
    query, key, value = (x.astype(np.float64) for x in (query, key, value))
    scale = query.shape[-1] ** -0.5
    weights = softmax(np.where(visible, query @ key.swapaxes(-1, -2) * scale, -1e30), -1) * visible
    pulled = slope @ value.swapaxes(-1, -2)
    scores = weights * (pulled - (weights * pulled).sum(-1, keepdims=True)) * scale
    return weights @ value, scores @ key, scores.swapaxes(-1, -2) @ query, weights.swapaxes(-1, -2) @ slope


@pytest.mark.parametrize(
    ("queries", "keys", "masking", "threads"),
    [
        (1, 33, "none", 1),
        (67, 31, "none", 3),
        (48, 48, "causal", 2),
        (37, 64, "mask", 8),
        (300, 270, "causal", 2),
        (257, 300, "causal", 1),
    ],
)
def test_attention_and_its_gradients(queries, keys, masking, threads):
    arrays = [normal(2, 2, queries, 16), normal(2, 2, keys, 16, seed=1), normal(2, 2, keys, 9, seed=2)]
    slope = normal(2, 2, queries, 9, seed=3)
    visible = np.tri(queries, keys, dtype=bool) | (masking != "causal")
    if masking == "mask":
        visible = normal(queries, keys) > 0
        visible[5] = False
    with Context(THREADS=threads):
        inputs = [Tensor(array) for array in arrays]
        mask = Tensor(visible) if masking == "mask" else None
        result = Tensor.scaled_dot_product_attention(*inputs, mask, is_causal=masking == "causal")
        results = [result, *result.gradient(*inputs, gradient=Tensor(slope))]
        Tensor.realize(*results)
    for actual, expected in zip(results, attention(*arrays, visible, slope), strict=True):
        assert_allclose(actual.numpy(), expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def test_attention_with_dropout_uses_one_mask_for_the_result_and_the_gradient():
    query, key = Tensor(normal(2, 32, 8)), Tensor(normal(2, 24, 8, seed=1))
    value, slope = Tensor(np.tile(np.eye(24, dtype=np.float32), (2, 1, 1))), normal(2, 32, 24, seed=2)
    with Context(TRAINING=1):
        weights = query.scaled_dot_product_attention(key, value, dropout_p=0.5)
    (gradient,) = weights.gradient(value, gradient=Tensor(slope))
    assert 0.4 < (weights.numpy() == 0).mean() < 0.6
    assert_allclose(gradient.numpy(), weights.numpy().swapaxes(-1, -2) @ slope, atol=1e-5)


def test_second_gradients_of_attention_are_those_of_its_definition():
    def second(attend):
        inputs = [Tensor(normal(2, 19, 8, seed=seed)) for seed in range(3)]
        first = attend(*inputs).sin().sum().gradient(*inputs)
        return [each.numpy() for each in sum(slope.square().sum() for slope in first).gradient(*inputs)]

    with Context(DEV="INTERP"):
        expected = second(lambda query, key, value: (query @ key.transpose(1, 2) / math.sqrt(8)).softmax() @ value)
    assert_allclose(second(Tensor.scaled_dot_product_attention), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("loss", [None, Tensor.sum, lambda x: x.square().sum()], ids=["forward", "sum", "squares"])
@pytest.mark.parametrize(("heads", "length", "is_causal"), [(4, 1024, False), (4, 1024, True), (1, 2048, False)])
def test_attention_never_stores_its_scores(heads, length, is_causal, loss):
    inputs = [Tensor(normal(heads, length, 8, seed=seed)).realize() for seed in range(3)]
    with Context(THREADS=2):
        result = Tensor.scaled_dot_product_attention(*inputs, is_causal=is_causal)
        _, touched = cost_of(*(loss(result).gradient(*inputs) if loss else [result]))
    # Writing the visible scores once would take more.
    assert touched < heads * length * length * 4 / 2
