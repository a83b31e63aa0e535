"""Each op in terms of PyTorch, under Gradine's name and with its arguments."""

import hashlib
import math

import numpy as np
import torch
import torch.nn.functional as F


def tensor(x):
    return x if isinstance(x, torch.Tensor) else torch.tensor(x)


def listed(value, count=1):
    return tuple(value) if isinstance(value, tuple | list) else (value,) * count


def dtype_of(name):
    return None if name is None else getattr(torch, name)


def binary(function):
    return lambda x, y, reverse=False, **kwargs: function(*((tensor(y), x) if reverse else (x, tensor(y))), **kwargs)


def power(x, y, reverse=False):
    return y**x if reverse else x**y


def over_axes(function):
    """A reduction over any axes, none included, from one over the last axis."""

    def reduce(x, axis=None, keepdim=False, dtype=None, **kwargs):
        axes = range(x.ndim) if axis is None else listed(axis)
        merged = x.movedim(tuple(axes), tuple(range(-len(axes), 0)))
        axes = [each % x.ndim for each in axes if x.ndim]
        kept = [size for each, size in enumerate(x.shape) if each not in axes]
        merged = merged.reshape(*kept, math.prod(x.shape[each] for each in axes))
        shape = [1 if each in axes else size for each, size in enumerate(x.shape)] if keepdim else kept
        result = function(merged.to(dtype_of(dtype)) if dtype else merged, dim=-1, **kwargs)
        return tuple(each.reshape(shape) for each in result) if isinstance(result, tuple) else result.reshape(shape)

    return reduce


def normalising(function):
    def apply(x, axis=-1, dtype=None):
        if isinstance(axis, int):
            return function(x, axis, dtype=dtype_of(dtype))
        last = tuple(range(-len(axis), 0))
        moved = x.movedim(axis, last)
        return function(moved.flatten(last[0]), -1).reshape(moved.shape).movedim(last, axis)

    return apply


def filled(shape, x):
    return [x.shape[axis] if size is None else size for axis, size in enumerate(shape)]


def pad(x, padding, mode="constant", value=0.0):
    if any(each is None or isinstance(each, tuple) for each in padding):
        padding = [amount for pair in reversed(padding) for amount in pair or (0, 0)]
    if mode == "constant":
        return F.pad(x, padding, value=value)
    leading = x.shape[: x.ndim - len(padding) // 2]
    padded = F.pad(x.reshape(1, -1, *x.shape[len(leading) :]), padding, mode)
    return padded.reshape(*leading, *padded.shape[2:])


def sides(padding, rank):
    """As (left, right, top, bottom, ...)."""
    padding = listed(padding, rank)
    return padding if len(padding) == 2 * rank else [amount for amount in reversed(padding) for _ in range(2)]


def conv(x, weight, bias=None, groups=1, stride=1, dilation=1, padding=0):
    rank = weight.ndim - 2
    return getattr(F, f"conv{rank}d")(F.pad(x, sides(padding, rank)), weight, bias, stride, 0, dilation, groups)


def conv_transpose(x, weight, bias=None, groups=1, stride=1, dilation=1, padding=0, output_padding=0):
    rank = weight.ndim - 2
    function = getattr(F, f"conv_transpose{rank}d")
    if len(listed(padding, rank)) == rank and min(listed(padding)) >= 0:
        return function(x, weight, bias, stride, padding, output_padding, groups, dilation)
    result = F.pad(function(x, weight, None, stride, 0, 0, groups, dilation), [-each for each in sides(padding, rank)])
    return result if bias is None else result + bias.reshape(-1, *[1] * rank)


def max_pool(x, kernel_size=(2, 2), stride=None, dilation=1, padding=0, ceil_mode=False, return_indices=False):
    kernel = listed(kernel_size, 2)
    if len(listed(padding)) == 2 * len(kernel):
        x, padding = F.pad(x, padding, value=-math.inf), 0
    function = getattr(F, f"max_pool{len(kernel)}d")
    return function(x, kernel, stride or kernel, padding, dilation, ceil_mode, return_indices)


def avg_pool(x, kernel_size=(2, 2), stride=None, dilation=1, padding=0, ceil_mode=False, count_include_pad=True):
    kernel = listed(kernel_size, 2)
    if dilation == 1 and len(listed(padding)) != 2 * len(kernel):
        return getattr(F, f"avg_pool{len(kernel)}d")(x, kernel, stride or kernel, padding, ceil_mode, count_include_pad)
    box = torch.ones(x.shape[1], 1, *kernel)
    total, count = (conv(y, box, None, x.shape[1], stride or kernel, dilation, padding) for y in (x, x * 0 + 1))
    return total / (math.prod(kernel) if count_include_pad else count.detach())


def max_unpool(x, indices, kernel_size=(2, 2), stride=None, padding=0, output_size=None):
    kernel = listed(kernel_size, 2)
    return getattr(F, f"max_unpool{len(kernel)}d")(x, indices, kernel, stride, padding, output_size)


def interpolate(x, size, mode="linear", align_corners=False):
    leading = x.shape[: x.ndim - len(size)]
    options = {"mode": ["linear", "bilinear", "trilinear"][len(size) - 1]} if mode == "linear" else {"mode": mode}
    resized = F.interpolate(
        x.reshape(1, -1, *x.shape[len(leading) :]), size, align_corners=align_corners or None, **options
    )
    return resized.reshape(*leading, *size)


def layernorm(x, axis=-1, eps=1e-5):
    axes = listed(axis)
    last = tuple(range(-len(axes), 0))
    return F.layer_norm(x.movedim(axes, last), [x.shape[each] for each in axes], eps=eps).movedim(last, axes)


def batchnorm(x, weight, bias, mean, invstd, axis=1):
    shape = [size if each in [a % x.ndim for a in listed(axis)] else 1 for each, size in enumerate(x.shape)]
    result = (x - mean.reshape(shape)) * invstd.reshape(shape)
    result = result if weight is None else result * weight.reshape(shape)
    return result if bias is None else result + bias.reshape(shape)


def linear(x, weight, bias=None):
    return x * weight + (0 if bias is None else bias) if weight.ndim == 1 else F.linear(x, weight.T, bias)


def attention(*args, **kwargs):
    """The fused kernel has no second derivative."""
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        return F.scaled_dot_product_attention(*args, **kwargs)


def newton_schulz(x, steps, params, eps=1e-7):
    x = x / (torch.linalg.matrix_norm(x, keepdim=True) + eps)
    for _ in range(steps):
        x = sum(factor * torch.linalg.matrix_power(x @ x.mT, count) @ x for count, factor in enumerate(params))
    return x


def to_size(x, size, fill_value):
    return x if size is None else F.pad(x, [0, 0] * (x.ndim - 1) + [0, size - len(x)], value=fill_value)


def scatter(x, dim, index, src, reduce=None):
    if reduce and isinstance(src, torch.Tensor):
        return x.scatter_reduce(dim, index, src, {"add": "sum", "multiply": "prod"}[reduce])
    if reduce:
        return scatter(x, dim, index, torch.full(index.shape, src, dtype=x.dtype), reduce)
    return x.scatter(dim, index, src)


def scatter_reduce(x, dim, index, src, reduce, include_self=True):
    if reduce == "mean":  # a float, of integers too
        x, src = x * 1.0, src * 1.0
    return x.scatter_reduce(dim, index, src, reduce, include_self=include_self)


def topk(x, k, dim=-1, largest=True):
    """PyTorch leaves the order of ties open, and Gradine's is that of a stable sort."""
    return [each.narrow(dim, 0, k) for each in x.sort(dim=dim, descending=largest, stable=True)]


def keccak(x, cfg="sha3_256"):
    size = {"sha3_224": 28, "sha3_256": 32, "shake_128": 16}[cfg]
    digests = [hashlib.new(cfg, x[at].numpy().tobytes()) for at in np.ndindex(*x.shape[:-1])]
    data = [list(each.digest(size) if cfg == "shake_128" else each.digest()) for each in digests]
    return torch.tensor(data, dtype=torch.uint8).reshape(*x.shape[:-1], size)


def rearrange(x, formula, **sizes):
    before, after = ([group.split() for group in groups(side)] for side in formula.split("->"))
    for group, size in zip(before, x.shape, strict=True):
        known = math.prod(sizes.get(name, 1) for name in group)
        sizes |= {name: size // known for name in group if name not in sizes}
    names = sum(before, [])
    moved = x.reshape([sizes[name] for name in names]).permute([names.index(name) for name in sum(after, [])])
    return moved.reshape([math.prod(sizes[name] for name in group) for group in after])


def groups(side):
    """The axes of one side: 'a (b c)' gives ['a', 'b c']."""
    parts = side.replace(")", "(").split("(")
    return [group for at, part in enumerate(parts) for group in ([part] if at % 2 else part.split())]


def typed(factory):
    return lambda *args, dtype=None: factory(*args, dtype=dtype_of(dtype))


def named(names):
    return {name: getattr(torch, name) for name in names.split()}


OPERATORS = {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "div": torch.div,
    "mod": torch.remainder,
    "fmod": torch.fmod,
    "lshift": torch.bitwise_left_shift,
    "rshift": torch.bitwise_right_shift,
    **named("bitwise_and bitwise_or bitwise_xor maximum minimum copysign logaddexp atan2 matmul"),
}

REDUCTIONS = {
    "max": torch.amax,
    "min": torch.amin,
    **named("sum prod mean any all logsumexp var std var_mean std_mean"),
}

OTHERS = {
    "T": lambda x: x.transpose(0, 1),
    "allclose": lambda x, y, **kwargs: torch.tensor(torch.allclose(x, y, **kwargs)),
    "arange": typed(torch.arange),
    "argmax": lambda x, axis=None, keepdim=False: x.argmax(axis, keepdim),
    "argmin": lambda x, axis=None, keepdim=False: x.argmin(axis, keepdim),
    "argsort": lambda x, dim=-1, descending=False: x.argsort(dim=dim, descending=descending, stable=True),
    "avg_pool2d": avg_pool,
    "batchnorm": batchnorm,
    "binary_crossentropy": F.binary_cross_entropy,
    "binary_crossentropy_logits": F.binary_cross_entropy_with_logits,
    "bitcast": lambda x, dtype: x.view(dtype_of(dtype)),
    "cast": lambda x, dtype: x.to(dtype_of(dtype)),
    "cat": lambda *xs, dim=0: torch.cat(xs, dim),
    "const_like": torch.full_like,
    "contiguous_backward": torch.clone,
    "conv2d": conv,
    "conv_transpose2d": conv_transpose,
    "cross_entropy": F.cross_entropy,
    "dot": torch.matmul,
    "einsum": torch.einsum,
    "expand": lambda x, shape: x.expand([-1 if size is None else size for size in shape]),
    "eye": typed(torch.eye),
    "flip": lambda x, axis: x.flip(listed(axis)),
    "full": typed(torch.full),
    "full_like": typed(torch.full_like),
    "gelu": lambda x, approximate="tanh": F.gelu(x, approximate=approximate),
    "hardsigmoid": lambda x, *line: F.hardtanh(x * line[0] + line[1], 0, 1) if line else F.hardsigmoid(x),
    "interpolate": interpolate,
    "isinf": lambda x, positive=True, negative=True: x.isposinf() & positive | x.isneginf() & negative,
    "keccak": keccak,
    "layernorm": layernorm,
    "linear": linear,
    "linspace": typed(torch.linspace),
    "log_softmax": normalising(F.log_softmax),
    "masked_select": lambda x, mask, size=None, fill_value=0: to_size(x.masked_select(mask), size, fill_value),
    "max_pool2d": max_pool,
    "max_unpool2d": max_unpool,
    "meshgrid": lambda *xs, indexing="ij": torch.meshgrid(*xs, indexing=indexing),
    "newton_schulz": newton_schulz,
    "nll_loss": F.nll_loss,
    "nonzero": lambda x, size=None, fill_value=0: to_size(x.nonzero(), size, fill_value),
    "norm": lambda x, p=2, axis=None, keepdim=False: torch.linalg.vector_norm(x, p, axis, keepdim),
    "normalize": F.normalize,
    "one_hot": F.one_hot,
    "ones": typed(torch.ones),
    "pad": pad,
    "pad_to": lambda x, shape, value=0: pad(x, [(0, a - b) for a, b in zip(filled(shape, x), x.shape)], value=value),
    "pow": power,
    "qr": lambda x: torch.linalg.qr(x, "complete"),
    "quick_gelu": lambda x: x * torch.sigmoid(1.702 * x),
    "rearrange": rearrange,
    "reshape": lambda x, shape: x.reshape(filled(shape, x)),
    "scaled_dot_product_attention": attention,
    "scatter": scatter,
    "scatter_reduce": scatter_reduce,
    "searchsorted": lambda x, values, right=False: torch.searchsorted(x, values, right=right),
    "selu": lambda x, *factors: F.elu(x, factors[0]) * factors[1] if factors else F.selu(x),
    "shrink": lambda x, arg: x[tuple(slice(*(bounds or [None])) for bounds in arg)],
    "shrink_to": lambda x, shape: x[tuple(map(slice, shape))],
    "softmax": normalising(F.softmax),
    "softmin": normalising(F.softmin),
    "sort": lambda x, dim=-1, descending=False: x.sort(dim=dim, descending=descending, stable=True),
    "sparse_categorical_crossentropy": lambda x, y, ignore_index=-1, **kwargs: F.cross_entropy(
        x.movedim(-1, min(x.ndim - 1, 1)), y, ignore_index=ignore_index, **kwargs
    ),
    "stack": lambda *xs, dim=0: torch.stack(xs, dim),
    "swish": F.silu,
    "topk": topk,
    "transpose": lambda x, dim0=1, dim1=0: x.transpose(dim0, dim1),
    "view": torch.reshape,
    "where": torch.where,
    "zeros": typed(torch.zeros),
    "zeros_like": typed(torch.zeros_like),
    "ones_like": typed(torch.ones_like),
}


def reference(op):
    """An op that no table lists is PyTorch's method or function of that name."""
    if op in OPERATORS:
        return binary(OPERATORS[op])
    if op in REDUCTIONS:
        return over_axes(REDUCTIONS[op])
    return OTHERS.get(op) or getattr(torch.Tensor, op, None) or getattr(F, op)
