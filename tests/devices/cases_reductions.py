"""Cases of reductions, scans and sorts, at sizes on either side of a group's and a tile's."""

import numpy as np
from support import case, tensor, typical_calls

from gradine import Tensor

NAN, INF = float("nan"), float("inf")


@case()
def sums(inputs):
    x = inputs.uniform(0, 1, 3, 5, 7, 11)
    return {
        "of one element": inputs.normal(1, 1).sum(1),
        "of no elements": inputs.normal(3, 0).sum(1) + 1,
        "of short rows": inputs.uniform(0, 1, 257, 3).sum(1),
        "of long rows": inputs.uniform(0, 1, 3, 1031).sum(1),
        "of columns": inputs.uniform(0, 1, 131, 67).sum(0),
        "of whole vectors": inputs.uniform(0, 1, 8, 256).sum(1),
        "of everything": inputs.uniform(0, 1, 70001).sum(),
        "over alternate axes": x.sum((0, 2)),
        "of a padded view": x.permute(3, 1, 0, 2).pad((1, 2, 0, 1)).sum((1, 3)),
    }


@case(slack=0)
def extremes(inputs):
    values = inputs.generator.integers(-90, -2, (7, 67)).astype(np.float32)
    values[0, 0] = values[1, 66] = values[2, 33] = NAN
    values[3], values[4, [5, 40]] = -INF, INF
    x = tensor(values)
    return {"max": x.max(1), "min": x.min(1), "argmax": x.argmax(1), "max of everything": inputs.normal(20011).max()}


@case(slack=0)
def integer_reductions(inputs):
    return {
        "sum of int64": inputs.integers(-(2**62), 2**62, 3, 131, dtype="int64").sum(1),
        "max of int8": inputs.integers(-128, 0, 5, 131, dtype="int8").max(1),
        "any": (inputs.uniform(0, 1, 13, 67) < 0.01).any(1),
    }


@case(slack=0)
def counts_of_one_vector_of_flags(inputs):
    return {f"of {size}": (inputs.integers(0, 3, size, dtype="int64") != 0).sum() for size in (4, 8, 16)}


@case(full=True)
def reductions_of_other_dtypes(inputs):
    return {
        "sum of float64": inputs.uniform(0, 1, 3, 1031, dtype="float64").sum(1),
        "sum of float16": inputs.uniform(0, 1, 3, 5003, dtype="float16").sum(1),
        "mean of bfloat16": inputs.uniform(0, 1, 1031, 3, dtype="bfloat16").mean(0),
        "max of fp8": inputs.normal(5, 67, dtype="fp8e4m3").max(1),
        "min of uint64": inputs.integers(-(2**63), 2**63, 3, 131, dtype="uint64").min(1),
        "sum of uint16": inputs.integers(0, 2**16, 131, 3, dtype="uint16").sum(0),
        "product of int32": (inputs.integers(-9, 9, 3, 67) | 1).prod(1),
        "all": (inputs.uniform(0, 1, 67, 13) > 0.01).all(0),
    }


@case()
def softmax(inputs):
    x = inputs.uniform(-9, 9, 5, 131)
    return inputs.with_gradients("softmax", x.softmax(-1), x)


@case(full=True)
def masked_softmax(inputs):
    x = inputs.normal(17, 17) + Tensor.full((17, 17), -INF).triu(1)
    return {"log_softmax of rows": x.log_softmax(1), "logsumexp of columns": x.logsumexp(0)}


typical_calls("statistics", "var std var_mean std_mean norm softmin argmin", full=True)
typical_calls("gradients_of_reductions", "max prod", backward=True, full=True)


@case()
def scans(inputs):
    return {
        "short": inputs.uniform(0, 1, 67, 5).cumsum(1),
        "down columns": inputs.integers(-9, 9, 131, 3).cumsum(0),
        "long": inputs.integers(0, 9, 20011, dtype="float32").cumsum(0),
    }


@case(full=True)
def other_scans(inputs):
    x = inputs.uniform(0.9, 1.1, 3, 67)
    (largest, places), (smallest, _) = x.cummax(1), x.cummin(1)
    return {
        "cumprod": x.cumprod(1),
        "cummax": largest,
        "places of cummax": places,
        "cummin": smallest,
        "logcumsumexp": x[:, :9].logcumsumexp(1),
        "cumsum of float16": inputs.uniform(0, 1, 2, 1031, dtype="float16").cumsum(1),
        "cumsum of int64": inputs.integers(0, 2**50, 4099, dtype="int64").cumsum(0),
    }


@case(slack=0)
def short_sorts(inputs):
    values = inputs.generator.integers(-5, 6, (3, 37)).astype(np.float32)
    values[0, [3, 9, 20, 30]] = NAN, INF, -INF, -0.0
    x = tensor(values)
    ordered, places = x.sort(1)
    return {"sort": ordered, "places": places, "argsort": x.argsort(1)}


@case(slack=0, full=True)
def long_sort(inputs):
    return {"argsort": inputs.integers(-999, 999, 3001, dtype="int16").argsort(0, descending=True)}


@case(slack=0, full=True)
def order_statistics(inputs):
    x = inputs.normal(3, 37)
    return {
        "topk": x.topk(3, 1)[0],
        "median": x.median(1)[0],
        "searchsorted": tensor([-1, 0, 0, 0.5, 2], "float32").searchsorted(x),
    }
