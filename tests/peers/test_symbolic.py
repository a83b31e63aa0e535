"""With a bound Variable for a size or a position, ops give what PyTorch gives with its value, jitted or not."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from libraries import assert_same
from rows import normal

from gradine import Tensor, TinyJit, Variable

X, Y = normal(3, 8, 4), normal(4, 5)

# Each is valid in both libraries. The variable's range is wider than the axis.
EXPRESSIONS = {
    "prefix": lambda x, n: x[:, :n] * 2,
    "suffix": lambda x, n: x[:, n:].sum(1),
    "from the end": lambda x, n: x[:, -n:].sum(1) + x[:, -n],
    "position": lambda x, n: x[:, n] + x[:, n - 1],
    "window": lambda x, n: x[:, n : n + 2] + x[:, :2],
    "step": lambda x, n: x[:, :n:2].sum(1),
    "slice of a slice": lambda x, n: x[:, :n][:, -1] + x[:, :n][:, 1:].sum(1) + x[:, :n][:, 0],
    "flip": lambda x, n: x[:, :n].flip(1),
    "reshape": lambda x, n: x[:, :n].reshape(3, n, 2, 2).permute(0, 2, 1, 3).reshape(6, -1, 2) + 1,
    "flatten": lambda x, n: x[:, :n].flatten(1).reshape(3, n * 4).exp(),
    "flatten all": lambda x, n: x[:, :n].flatten().cumsum(0),
    "expand": lambda x, n: x[:, :1].expand(3, n, 4) * x[:, :n],
    "mean": lambda x, n: x[:, :n].mean(1) + x[:, :n].mean(),
    "var": lambda x, n: x[:, : n + 1].var(1),
    "prod": lambda x, n: x[:, :n].prod(1),
    "max": lambda x, n: (x[:, :n] - 9).max() * x[:, :n].argmax(1),
    "softmax": lambda x, n: x[:, :n].softmax(1) + x[:, :n].logsumexp(1, True),
    "cumsum": lambda x, n: x[:, :n].cumsum(1),
    "matmul": lambda x, n: x[:, :n] @ x[:, :n].transpose(1, 2) @ x[:, :n],
    "triu": lambda x, n: x.triu(n - 3) + x[:, :n].tril().sum(),
    "repeat": lambda x, n: x[:, :n].repeat(2, 1, 1),
    "roll": lambda x, n: x[:, :n].roll(1, 1),
    "number": lambda x, n: x * n + n,
    "sort": lambda x, n: x[:, :n].sort(1)[0],
    "cummax": lambda x, n: x[:, :n].cummax(1)[0],
    "logcumsumexp": lambda x, n: x[:, :n].logcumsumexp(1),
    "rows by index": lambda x, n: x[:, :n][[2, 0]],
    "chunk": lambda x, n: x[:, :n].chunk(2, -1)[1],
}
DIFFERENT = {
    "cat": (lambda x, n: x[:, :n].cat(x[:, 1:3], dim=1), lambda x, n: torch.cat([x[:, :n], x[:, 1:3]], 1)),
    "pad": (lambda x, n: x[:, :n].pad((0, 0, 1, 2), value=3), lambda x, n: F.pad(x[:, :n], (0, 0, 1, 2), value=3)),
    "pad_to": (lambda x, n: x[:, :n].pad_to(3, 8, 4), lambda x, n: F.pad(x[:, :n], (0, 0, 0, 8 - n))),
    "shrink": (lambda x, n: x.shrink((None, (n, n + 2), None)), lambda x, n: x[:, n : n + 2]),
    "arange": (lambda x, n: x[0, :n, 0] * Tensor.arange(n), lambda x, n: x[0, :n, 0] * torch.arange(n)),
    "layernorm": (lambda x, n: x[:, :n].layernorm((1, 2)), lambda x, n: F.layer_norm(x[:, :n], (n, 4))),
    "conv": (
        lambda x, n: x.transpose(1, 2)[..., :n].conv2d(x[:2, :4, :3], padding=1),
        lambda x, n: F.conv1d(x.transpose(1, 2)[..., :n], x[:2, :4, :3], padding=1),
    ),
}
PAIRS = {name: (function, function) for name, function in EXPRESSIONS.items()} | DIFFERENT


@pytest.mark.parametrize("jitted", [False, True])
@pytest.mark.parametrize("name", PAIRS)
def test_values_and_gradients_are_pytorchs(name, jitted):
    ours, theirs = PAIRS[name]

    def with_gradient(x, n):
        result = ours(x, n)
        return result, *result.square().sum().gradient(x)

    run = TinyJit(with_gradient) if jitted else with_gradient
    for n in (3, 6, 1, 5, 2):
        x = torch.tensor(X, requires_grad=True)
        result = theirs(x, n)
        wanted = [result, *torch.autograd.grad(result.square().sum(), x)]
        assert_same(run(Tensor(X), Variable("n", 1, 10).bind(n)), wanted, atol=1e-4)


@pytest.mark.parametrize("jitted", [False, True])
@pytest.mark.parametrize("count", [1, 2])
def test_attention_over_a_growing_cache_is_pytorchs_causal_attention(count, jitted):
    query, key, value = normal(1, 4, 8, 6), normal(1, 2, 8, 6), normal(1, 2, 8, 6)
    cache = Tensor.zeros(2, 1, 2, 8, 6)

    def attend(q, k, v, at):
        cache[:, :, :, at : at + count] = Tensor.stack(k, v)
        keys, values = cache[0, :, :, : at + count], cache[1, :, :, : at + count]
        hidden = Tensor.full((count, at + count), -np.inf).triu(at + 1)
        return q.scaled_dot_product_attention(keys, values, hidden, enable_gqa=True)

    run = TinyJit(attend) if jitted else attend
    wanted = F.scaled_dot_product_attention(*map(torch.tensor, (query, key, value)), is_causal=True, enable_gqa=True)
    for at in range(0, 8, count):
        parts = [Tensor(x[:, :, at : at + count]) for x in (query, key, value)]
        assert_same([run(*parts, Variable("at", 0, 8).bind(at))], [wanted[:, :, at : at + count]])
    with pytest.raises(RuntimeError):
        run(*parts, Variable("at", 0, 8).bind(8))
