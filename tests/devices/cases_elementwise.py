"""Cases of the ops that work on each element, in every dtype."""

import functools

import numpy as np
from support import case, tensor, typical_calls

from gradine import dtypes

NAN, INF = float("nan"), float("inf")

# Ordinary and special arguments have one shape, so that they share their kernels.
COUNT = 81
SPECIAL = [NAN, INF, -INF, 0.0, -0.0, 1, -1, 0.5, -3]
EXTREME = np.resize([*SPECIAL, -0.5, 1.5, 2.5, 1e-30, -1e-30, 20, -20, 88, -104, 1e30, -1e30], COUNT)

PRIMITIVES = "neg abs sqrt floor trunc round exp exp2 log log2 sin cos tanh erf reciprocal relu"
FUNCTIONS = """sign square ceil expm1 tan atan sinh cosh asinh rsqrt log10 log1p asin acos atanh acosh
    isnan isinf isfinite logical_not"""
ACTIVATIONS = """relu6 leaky_relu hardtanh hardswish hardsigmoid elu celu selu sigmoid logsigmoid silu swish mish
    softsign softplus gelu quick_gelu"""
PAIRS = "add sub mul div maximum minimum fmod pow eq ne __lt__ __le__"
OTHER_PAIRS = "mod __floordiv__ copysign logaddexp atan2 isclose"

DOMAINS = {
    **dict.fromkeys(["sqrt", "rsqrt", "log", "log2", "log10", "log1p", "acosh", "pow"], (1.1, 9)),
    **dict.fromkeys(["asin", "acos", "atanh"], (-0.95, 0.95)),
}


def all_pairs(values, dtype):
    return [tensor(grid.ravel(), dtype) for grid in np.meshgrid(values, values)]


def operands(inputs, is_special):
    """Gives the operands of an op. Ops with one domain have the same tensors."""

    @functools.cache
    def within(low, high, count):
        if is_special:
            return all_pairs(SPECIAL, "float32") if count == 2 else [tensor(EXTREME, "float32")]
        return [inputs.uniform(low, high, COUNT), inputs.uniform(-3, 3, COUNT)][:count]

    return lambda op: within(*DOMAINS.get(op, (-7, 7)), 2 if op in f"{PAIRS} {OTHER_PAIRS}".split() else 1)


def apply(op, first, *others):
    return getattr(first, op)(*others)


def float_cases(name, ops, full):
    def values(inputs, is_special):
        operands_of = operands(inputs, is_special)
        return {op: apply(op, *operands_of(op)) for op in ops.split()}

    case(name, packed=8, full=full)(functools.partial(values, is_special=False))
    case(f"{name}_of_nan_and_infinity", packed=8, full=full)(functools.partial(values, is_special=True))

    @case(f"gradients_of_{name}", packed=8, full=True)
    def gradients(inputs):
        operands_of, weights = operands(inputs, False), inputs.uniform(0.5, 1.5, COUNT)
        return {
            f"gradient {position} of {op}": gradient
            for op in ops.split()
            if (result := apply(op, *operands_of(op))).is_floating_point()
            for position, gradient in enumerate(result.gradient(*operands_of(op), gradient=weights))
        }


float_cases("primitives", f"{PRIMITIVES} {PAIRS}", full=False)
float_cases("functions", f"{FUNCTIONS} {OTHER_PAIRS}", full=True)
float_cases("activations", ACTIVATIONS, full=True)

typical_calls("choices", "where masked_fill lerp clamp clip allclose", packed=3, full=True)


@case(slack=0, packed=8)
def exact_float_ops(inputs):
    x = tensor(np.ldexp(inputs.generator.uniform(-1, 1, COUNT), inputs.generator.integers(-10, 100, COUNT)), "float32")
    y, halves = inputs.uniform(-3, 3, COUNT), tensor(np.arange(-40, 41) / 2, "float32")
    return {
        "fmod": x.fmod(y),
        "a product and then a sum": y * y - (y * y).contiguous(),
        "a sum and then a difference": y + 2.0**23 - 2.0**23,
        "round": halves.round(),
        "cube": halves.pow(tensor(np.full(COUNT, 3), "float32")),
        "rounding to float16 on the way": y.half().float() - y,
        "rounding to bfloat16 on the way": y.bfloat16().float() - y,
    }


@case(slack=0)
def remainders_beside_unlike_ones(inputs):
    x, y = inputs.generator.choice([*EXTREME, 3, 6, 7], (2, 1024))
    return {f"fmod in {dtype}": tensor(x, dtype).fmod(tensor(y, dtype)) for dtype in ("float32", "float64")}


@case()
def functions_beside_unlike_ones(inputs):
    x, y = (tensor(row, "float64") for row in inputs.generator.choice([*EXTREME, 3, 6, 7], (2, 1024)))
    results = {op: apply(op, x) for op in PRIMITIVES.split()} | {"pow": x.pow(y)}
    return {f"{op} in float64": result for op, result in results.items()}


def float_dtype_case(dtype, full):
    @case(dtype.canonical_name, packed=8, full=full)
    def arithmetic(inputs):
        generator = inputs.generator
        x, y = (
            tensor(np.concatenate([grid.ravel(), generator.uniform(-4, 4, 300)]), dtype)
            for grid in np.meshgrid(SPECIAL, SPECIAL)
        )
        ops = {op: apply(op, x, y) for op in ("add", "mul", "div", "maximum", "fmod")}
        ops |= {op: apply(op, x) for op in ("sqrt", "exp")}
        ops |= {"where": (x < y).where(-x, 0.25)}
        return {f"{op} in {dtype.canonical_name}": result for op, result in ops.items()}


for each in dtypes.floats:
    if each != dtypes.float32:
        float_dtype_case(each, full=each in dtypes.fp8s)


@case(packed=4, full=True)
def float64_functions(inputs):
    x = tensor(np.concatenate([EXTREME[:20], [1e300, -700], inputs.generator.uniform(-7, 7, 40)]))
    results = {op: apply(op, x) for op in ("exp2", "log", "log2", "sin", "cos", "tanh", "erf")} | {
        "pow": x ** x.flip(0)
    }
    return {f"{op} in float64": result for op, result in results.items()}


def integer_edges(dtype):
    """Zero, the ends of the range, counts around the width, and values that fill both halves of it."""
    pattern = 0xB504F333F9DE6484 >> 64 - dtype.bitsize
    values = [
        0,
        1,
        -1,
        7,
        dtype.bitsize - 1,
        dtype.bitsize,
        dtype.min,
        dtype.max,
        pattern,
        pattern >> dtype.bitsize // 3,
    ]
    return np.array([value % 2**64 for value in values], np.uint64).astype(dtype.canonical_name)


def integer_case(dtype, full):
    @case(dtype.canonical_name, packed=8, full=full)
    def arithmetic(inputs):
        x, y = all_pairs(integer_edges(dtype), dtype)
        ops = "add sub mul lshift rshift bitwise_and bitwise_or bitwise_xor maximum minimum"
        results = {op: apply(op, x, y) for op in ops.split()} | {op: apply(op, x) for op in ("abs", "bitwise_not")}
        return results | {
            "floor division": x // y,
            "mod": x % y,
            "fmod": x.fmod(y),
            "truncating division": x.div(y, rounding_mode="trunc"),
            "floor division by 7": x // 7,
            "mod 10": x % 10,
            "shifts by constants": (x << 3) ^ (x >> dtype.bitsize - 3),
            "a sum that wraps and is then compared": (x + y < x).where(x, y),
            "a product that wraps and is then shifted": x * y >> 2,
            "neg": -x,
            "__le__": (x <= y).cast(dtype),
            "eq": (x == y).cast(dtype),
        }


for each in dtypes.ints:
    integer_case(each, full=each in (dtypes.uint8, dtypes.int16, dtypes.uint16, dtypes.uint64))


@case(packed=8)
def bools(inputs):
    x, y = (inputs.integers(0, 2, 37, dtype="bool") for _ in range(2))
    ops = "add mul maximum bitwise_xor eq __lt__"
    return {op: apply(op, x, y) for op in ops.split()} | {"not": ~x, "where": x.where(y, ~y)}


def cast_edges(dtype):
    if dtype == dtypes.bool:
        return np.array([False, True, True])
    if dtypes.is_int(dtype):
        ties = [(1 << 24) + 1, (1 << 24) + 3, (1 << 53) + 1, (1 << 62) + (1 << 38) + 1, 2049, 257]
        return np.concatenate([integer_edges(dtype), np.array(ties).astype(dtype.canonical_name)])
    sizes = [0, 0.5, 0.999, 1.5, 2.5, 1e-3, 3e-6, 1 + 2**-11, 1 + 3 * 2**-8, 464, 65519, 65520, 1e30, INF]
    sizes += [2.0**bits + step for bits in (7, 8, 15, 16, 31, 32, 63, 64) for step in (0, -1, -(2.0 ** (bits - 24)))]
    return np.array([NAN, *sizes, *(-size for size in map(float, sizes))])


def casts(sources, targets):
    tensors = {source: tensor(cast_edges(source), source) for source in sources}
    return {
        f"{source.canonical_name} to {target.canonical_name}": x.cast(target)
        for target in targets
        for source, x in tensors.items()
        if source != target
    }


COMMON = [dtypes.float32, dtypes.float16, dtypes.int32, dtypes.int64, dtypes.uint8]
RARE = [each for each in dtypes.all if each not in COMMON and each != dtypes.float64]

case("casts_to_common_dtypes", slack=0, packed=7)(lambda inputs: casts(COMMON + RARE, COMMON))
case("casts_to_other_dtypes", slack=0, packed=7, full=True)(lambda inputs: casts(COMMON + RARE, RARE))
case("casts_to_float64", slack=0, packed=7, full=True)(lambda inputs: casts(COMMON + RARE, [dtypes.float64]))
case("casts_from_float64", slack=0, full=True)(
    lambda inputs: casts([dtypes.float64], [*COMMON, dtypes.uint64, dtypes.bool])
)


@case(slack=0)
def doubles_can_be_brought_to_any_device(inputs):
    x = tensor(cast_edges(dtypes.float64))
    return {"float": x.float(), "int": x.int()}


@case(slack=0, packed=8, full=True)
def named_casts(inputs):
    x = inputs.uniform(-300, 300, 37)
    results = {op: apply(op, x).float() for op in ("bool", "short", "int", "long", "half", "bfloat16")}
    return results | {"float64": x.double().float()}


@case(slack=0, packed=4, full=True)
def bitcasts(inputs):
    wide, narrow = inputs.uniform(-9, 9, 3, 6), inputs.integers(0, 100, 3, 8, dtype="uint8")
    return {
        f"{x.dtype} as {dtype}": x.bitcast(dtype) for x in (wide, narrow) for dtype in ("int8", "int32", "int64")
    } | {"as bfloat16": narrow.bitcast("bfloat16").float(), "as float32": (narrow + 1).bitcast("float32")}
