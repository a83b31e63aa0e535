"""Rows for reductions, scans and sorting."""

from rows import INF, NAN, Each, floats, forward_only, integers, mask, normal, rows, ties, uniform

TOTALS = "sum prod mean any all logsumexp"
EXTREMES = "max min"
SPREADS = "var std var_mean std_mean"
SCANS = "cumsum cumprod logcumsumexp cummax cummin"
SOFTMAXES = "softmax softmin log_softmax"
POSITIONS = "argmax argmin"

X = normal(3, 4, 5)
SPECIAL = floats([[NAN, 4, -2], [4, NAN, NAN], [4, -2, NAN], [INF, 1, -INF], [-INF] * 3, [1, INF, INF], [-INF, 0, 2]])

ROWS = [
    *rows(f"{TOTALS} {EXTREMES} {SPREADS}", X, Each(1, None, -1, (0, -1))),
    *rows(f"{TOTALS} {EXTREMES} {SPREADS}", X, (2, 1), keepdim=True),
    *rows(f"{TOTALS} {EXTREMES}", X, ()),
    *rows(SCANS, X, Each(1, 0, -1)),
    *rows(f"{TOTALS} {EXTREMES} {POSITIONS}", normal(), Each(None, 0)),
    *rows(f"{TOTALS} {SPREADS}", normal(3, 0), Each(0, 1)),
    *rows(f"{EXTREMES} {POSITIONS}", normal(3, 0), 0),
    *rows(f"prod any all {EXTREMES} {POSITIONS} {SCANS} median", ties(9, 4), 1),
    *rows(f"sum mean logsumexp {EXTREMES} {POSITIONS} var {SOFTMAXES}", normal(3, 1031), -1),
    *rows("cumsum", Each(uniform(0, 1, 3, 1031), uniform(0, 1, 70001)), -1),
    *forward_only(rows(f"{TOTALS} {EXTREMES} {POSITIONS} var std {SCANS} {SOFTMAXES} sort", SPECIAL, 1)),
    *rows(f"sum prod any all {EXTREMES} {POSITIONS} cumsum cumprod cummax cummin sort", integers(-3, 4, 4, 5), 1),
    *rows(f"sum any all {EXTREMES} cumsum cummax sort", mask(6, 3), 1),
    *rows("sum prod", X, 1, dtype="float64"),
    *rows(SPREADS, X, 1, correction=Each(0, 2)),
    *forward_only(rows("var std", X, 0, correction=Each(3, 5))),
    *rows("std", floats([[2, 2, 2], [1, 2, 3]]), 1),
    *rows("var", normal(3, 50) + 300, 1),
    *rows("norm", X, Each(2, 1, 0, 3, 0.5, -1, INF, -INF), Each(1, None)),
    *rows("norm", floats([[0, 0], [0, 3]]), Each(2, 1, 3), (1,), True),
    *rows(POSITIONS, X, Each(None, 0, -1), Each(False, True)),
    *rows(f"{SCANS} {SOFTMAXES} sort", Each(normal(), normal(0, 3), normal(3, 0)), 0),
    *rows("logcumsumexp logsumexp softmax log_softmax", floats([-500, 3, 200, 199, -80]), 0),
    *rows(SOFTMAXES, X, Each(-1, 0, (0, 2))),
    *rows(SOFTMAXES, X, 1, dtype="float64"),
    *rows("softmax logsumexp", floats([[-INF, 0, 2], [1, -INF, -INF]]), 1),
    *rows("sort argsort", Each(X, ties(3, 4, 37)), Each(-1, 1), Each(False, True)),
    *forward_only(rows("sort", floats([0.0, NAN, -0.0, INF, -NAN, 0.0, -INF]), 0, Each(False, True))),
    *rows("sort", ties(3001), 0),
    *rows("topk", Each(X, ties(3, 9)), Each(2, 0, 3), Each(-1, 0), Each(True, False)),
    *rows("median", Each(X, ties(4, 4), integers(0, 9, 7), normal())),
    *rows("median", X, Each(1, -1), Each(False, True)),
    *forward_only(rows("median", SPECIAL[:4], 1) + rows("median", SPECIAL)),
    *rows("searchsorted", floats([-1, 0, 0, 2, 2, 2, 5]), Each(ties(3, 4), 2.0, floats([NAN, INF])), Each(False, True)),
    *rows("searchsorted", floats([[1, 2, 3], [-2, 0, 0]]), ties(2, 5)),
]

REFUSED = [
    *rows(f"{TOTALS} {EXTREMES} {POSITIONS} {SPREADS} {SCANS} {SOFTMAXES} sort argsort median", X, Each(3, -4)),
    *rows("sum max var", X, (1, -2)),
    *rows(f"{EXTREMES} {POSITIONS} median", normal(3, 0), 1),
    *rows("topk", X, Each(6, -1)),
    *rows("searchsorted", normal(2, 3), normal(3, 3)),
]
