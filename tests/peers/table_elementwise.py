"""Rows for the ops that work on each element."""

import numpy as np
from rows import INF, NAN, Each, floats, forward_only, having, integers, mask, normal, rows, ties, uniform

SPECIAL = floats([NAN, INF, -INF, 0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, -2.5, 3, 1e-30, -1e-30, 88, -104, 1e30, -1e30])
KINKS = floats([-6, -3, -1, 0, 1, 3, 6])
SATURATED = floats([-2000, -95, -20, 20, 95, 2000])
LEFT, RIGHT = (grid.flatten() for grid in np.meshgrid(SPECIAL[:12], SPECIAL[:12]))

ANYWHERE = """neg abs sign square reciprocal floor ceil trunc round exp exp2 expm1 sin cos tan atan sinh cosh tanh asinh
    erf __neg__ __pos__ __abs__"""
POSITIVE = "sqrt rsqrt log log2 log10 log1p"
ACTIVATIONS = """relu relu6 leaky_relu hardtanh hardswish hardsigmoid elu celu selu sigmoid logsigmoid silu swish mish
    softsign softplus gelu quick_gelu"""
TESTS = "isnan isinf isfinite logical_not"
UNARY = f"{ANYWHERE} {POSITIVE} {ACTIVATIONS} asin acos atanh acosh {TESTS}"

ARITHMETIC = "add sub mul div mod fmod maximum minimum copysign logaddexp atan2"
COMPARISONS = "eq ne __eq__ __ne__ __lt__ __le__ __gt__ __ge__"
BITWISE = "bitwise_and bitwise_or bitwise_xor"
DIVIDENDS = np.array([7, -7, 7, -7, 0, 16777217, 2147483647, -2147483648], np.int32)
DIVISORS = np.array([2, 2, -2, -2, 5, 1, 3, 7], np.int32)


def operators(*names):
    return " ".join(f"__{form}{name}__" for name in names for form in ("", "r"))


FUNCTIONS = [
    *rows(f"{ANYWHERE} {ACTIVATIONS} {TESTS}", normal(5, 7) * 2),
    *rows(POSITIVE, uniform(0.01, 9, 5, 7)),
    *rows("asin acos atanh", uniform(-0.95, 0.95, 5, 7)),
    *rows("acosh", uniform(1.1, 9, 5, 7)),
    *forward_only(rows(UNARY, SPECIAL)),
    *having(rows("expm1 log1p sin tan asin atan sinh tanh asinh atanh erf elu", floats([1e-20, -3e-8, 1e-4])), atol=0),
    *rows(f"abs sign floor asinh atan {ACTIVATIONS}", KINKS),
    *rows(f"tanh erf atan asinh {ACTIVATIONS}", SATURATED),
    *rows("sqrt log rsqrt reciprocal", floats([0, 1])),
    *rows("asin acos acosh atanh", floats([1])),
    *rows("exp relu sigmoid atan isnan", Each(normal(), normal(0, 3))),
    *rows("neg abs sign square floor ceil trunc round relu sqrt exp sin sigmoid reciprocal", integers(-4, 5, 9)),
    *rows("bitwise_not __invert__ logical_not", Each(integers(-4, 5, 9), mask(9))),
    *rows("isinf", SPECIAL, Each(True, False), Each(True, False)),
    *rows("leaky_relu elu celu softplus", normal(9), Each(0.3, 2.0)),
    *rows("gelu", Each(normal(9), SATURATED), "none"),
    *rows("selu", normal(9), 1.2, 0.7),
    *rows("hardsigmoid", normal(9) * 3, 0.2, 0.4),
    *rows("hardtanh", KINKS, -3, 2.5),
]

PAIRS = [
    *rows(f"{ARITHMETIC} {COMPARISONS}", normal(3, 1, 5), normal(4, 5)),
    *rows(f"{ARITHMETIC} {COMPARISONS}", normal(7), -0.75),
    *rows(f"maximum minimum logaddexp {COMPARISONS}", ties(23), ties(23)),
    *forward_only(rows(f"{ARITHMETIC} {COMPARISONS} pow __floordiv__ isclose", LEFT, RIGHT)),
    *forward_only(rows("mul div add maximum minimum", SPECIAL, Each(0, 1, INF, NAN))),
    *rows("add mul div maximum", Each(normal(), normal(0, 3)), Each(normal(), normal(3))),
    *rows("sub div mod pow", uniform(0.5, 2, 7), Each(uniform(0.5, 2, 7), 3), reverse=True),
    *rows(operators("add", "sub", "mul", "truediv", "pow"), uniform(0.5, 2, 7), Each(uniform(0.5, 2, 7), 3)),
    *forward_only(rows(operators("floordiv", "mod"), normal(7) * 9, Each(normal(7), 0.1))),
    *rows("div", normal(9) * 9, normal(9), rounding_mode=Each("floor", "trunc")),
    *rows("div", DIVIDENDS, Each(DIVISORS, 7, -4), rounding_mode=Each(None, "floor", "trunc")),
    *rows("mod fmod __floordiv__ __mod__ maximum minimum", DIVIDENDS, Each(DIVISORS, 7, -4)),
    *rows("atan2", floats([0, 0, 0, 1, -1]), floats([0, 1, -1, 0, 0])),
    *rows("pow", uniform(0.1, 3, 3, 4), normal(4)),
    *rows("pow", floats([0, 0.5, 2, -1.5]), Each(0, 1, 2, 3, 4, 7, -1, -2, -3, 0.5, 2.5)),
    *rows("pow", floats([0, 0, 0, 2]), floats([0, 1, 2, 0])),
    *forward_only(rows("pow", SPECIAL, Each(0, 2, 3, -1, -2, 0.5, -0.5, 0.3, INF))),
    *rows("pow", integers(-3, 4, 9), Each(0, 3, 2.0, integers(0, 6, 9), integers(-3, 0, 9))),
    *rows("__rpow__", Each(normal(5), integers(0, 5, 5)), Each(2, 0.5)),
    *rows(f"{BITWISE} {operators('and', 'or', 'xor')}", integers(-99, 99, 9), Each(integers(-99, 99, 9), 5)),
    *rows(f"{BITWISE} add mul maximum minimum {COMPARISONS}", mask(9), Each(mask(9), True)),
    *rows("lshift rshift __lshift__ __rshift__", integers(-99, 99, 9), Each(integers(0, 9, 9), 3)),
    *rows("__rlshift__ __rrshift__", integers(0, 9, 9), 77),
    *rows("isclose allclose", floats([1, 2, NAN]), floats([1.000001, 2.01, NAN]), rtol=Each(1e-5, 0.1), equal_nan=True),
    *rows("isclose allclose", floats([0, 1]), floats([1e-3, 1]), atol=Each(1e-8, 1e-2)),
]

CHOICES = [
    *rows("where", mask(3, 1), Each(normal(3, 4), 2.5), Each(normal(4), -INF, normal())),
    *rows("masked_fill", normal(3, 4), Each(mask(4), mask(3, 4)), Each(1.5, normal())),
    *rows("lerp", normal(3, 4), normal(4), Each(uniform(-1, 2, 3, 1), 0.3, 1.0)),
    *rows("clamp clip", KINKS, Each(-3, None, 5), 3),
    *rows("clamp", normal(3, 4), uniform(-1, 0, 4), Each(uniform(0, 1, 3, 1), None)),
    *rows("clamp", integers(-9, 9, 9), Each(-2, -2.5), None),
    *forward_only(rows("clamp", SPECIAL, Each(-1, NAN), 1)),
]

CONVERSIONS = [
    *rows("clone contiguous contiguous_backward detach float double int long short bool", normal(3, 4) * 9),
    *having(rows("half bfloat16", normal(3, 4)), rtol=1e-2),
    *rows("cast", normal(3, 4) * 9, Each("float64", "int8", "bool")),
    *forward_only(rows("bitcast", normal(3, 4), Each("int32", "uint8", "int16", "int64"))),
    *rows("bitcast", integers(0, 100, 3, 8).astype(np.uint8), Each("int8", "int32", "float16", "int64")),
]

ROWS = [*FUNCTIONS, *PAIRS, *CHOICES, *CONVERSIONS]

REFUSED = [
    *rows(f"{ARITHMETIC} pow eq __lt__ isclose", normal(2, 3), normal(4)),
    *rows(f"{BITWISE} lshift rshift", normal(3), normal(3)),
    *rows("bitwise_not", normal(3)),
    *rows("div", normal(3), 2, rounding_mode="up"),
    *rows("__pow__", integers(1, 4, 3), -1),
    *rows("where", mask(2), normal(3), 0),
    *rows("masked_fill", normal(3), mask(2), 0),
    *rows("lerp", normal(3), normal(2), 0.5),
    *rows("clamp", normal(3)),
    *rows("gelu", normal(3), "roughly"),
    *rows("celu", normal(3), 0),
    *rows("hardtanh", normal(3), 1, -1),
    *rows("bitcast", normal(3), "int64"),
]
