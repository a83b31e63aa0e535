"""Reductions, scans and sorting. `axis=None` means every axis, and positions are int32."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gradine._core import Handle, ops
from gradine._tensor.arguments import Axes, Operand
from gradine.dtype import DTypeLike

if TYPE_CHECKING:
    from gradine.tensor import Tensor


class Reductions(Handle):
    __slots__ = ()

    def sum(self, axis: Axes = None, keepdim: bool = False, dtype: DTypeLike | None = None) -> Tensor:
        """The sum, accumulated and returned in `dtype` if that is given."""
        return ops.sum(self, axis, keepdim, dtype)

    def prod(self, axis: Axes = None, keepdim: bool = False, dtype: DTypeLike | None = None) -> Tensor:
        """The product, accumulated and returned in `dtype` if that is given."""
        return ops.prod(self, axis, keepdim, dtype)

    def mean(self, axis: Axes = None, keepdim: bool = False) -> Tensor:
        """The average."""
        return ops.mean(self, axis, keepdim)

    def max(self, axis: Axes = None, keepdim: bool = False) -> Tensor:
        """The largest element, or NaN if there is one."""
        return ops.max(self, axis, keepdim)

    def min(self, axis: Axes = None, keepdim: bool = False) -> Tensor:
        """The smallest element, or NaN if there is one."""
        return ops.min(self, axis, keepdim)

    def any(self, axis: Axes = None, keepdim: bool = False) -> Tensor:
        """Whether some element is true."""
        return ops.any(self, axis, keepdim)

    def all(self, axis: Axes = None, keepdim: bool = False) -> Tensor:
        """Whether every element is true."""
        return ops.all(self, axis, keepdim)

    def logsumexp(self, axis: Axes = None, keepdim: bool = False) -> Tensor:
        """`log(sum(exp(self)))`, without overflow."""
        return ops.logsumexp(self, axis, keepdim)

    def var(self, axis: Axes = None, keepdim: bool = False, correction: float = 1) -> Tensor:
        """The variance, whose divisor is the count less `correction`."""
        return ops.var(self, axis, keepdim, correction)

    def std(self, axis: Axes = None, keepdim: bool = False, correction: float = 1) -> Tensor:
        """The square root of `var`."""
        return ops.std(self, axis, keepdim, correction)

    def var_mean(self, axis: Axes = None, keepdim: bool = False, correction: float = 1) -> tuple[Tensor, Tensor]:
        """`var` and `mean`."""
        return ops.var_mean(self, axis, keepdim, correction)

    def std_mean(self, axis: Axes = None, keepdim: bool = False, correction: float = 1) -> tuple[Tensor, Tensor]:
        """`std` and `mean`."""
        return ops.std_mean(self, axis, keepdim, correction)

    def norm(self, p: float = 2.0, axis: Axes = None, keepdim: bool = False) -> Tensor:
        """The vector p-norm. `p` may be 0, negative or infinite."""
        return ops.norm(self, p, axis, keepdim)

    def argmax(self, axis: int | None = None, keepdim: bool = False) -> Tensor:
        """The position of the first largest element along `axis`, or in the flattened tensor."""
        return ops.argmax(self, axis, keepdim)

    def argmin(self, axis: int | None = None, keepdim: bool = False) -> Tensor:
        """The position of the first smallest element along `axis`, or in the flattened tensor."""
        return ops.argmin(self, axis, keepdim)

    def cumsum(self, axis: int = 0) -> Tensor:
        """Running sums."""
        return ops.cumsum(self, axis)

    def cumprod(self, axis: int) -> Tensor:
        """Running products."""
        return ops.cumprod(self, axis)

    def logcumsumexp(self, axis: int = 0) -> Tensor:
        """`log(cumsum(exp(self)))`, without overflow."""
        return ops.logcumsumexp(self, axis)

    def cummax(self, axis: int = 0) -> tuple[Tensor, Tensor]:
        """Running maxima and their positions."""
        return ops.cummax(self, axis)

    def cummin(self, axis: int = 0) -> tuple[Tensor, Tensor]:
        """Running minima and their positions."""
        return ops.cummin(self, axis)

    def sort(self, dim: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
        """The sorted values and where they were. The sort is stable, and NaN is the largest value."""
        return ops.sort(self, dim, descending)

    def argsort(self, dim: int = -1, descending: bool = False) -> Tensor:
        """The positions that `sort` gives."""
        return ops.argsort(self, dim, descending)

    def topk(self, k: int, dim: int = -1, largest: bool = True, sorted_: bool = True) -> tuple[Tensor, Tensor]:
        """The `k` largest or smallest values and their positions, always in order."""
        return ops.topk(self, k, dim, largest)

    def median(self, axis: int | None = None, keepdim: bool = False) -> Tensor | tuple[Tensor, Tensor]:
        """The lower middle value of the whole tensor, or along `axis` those values and their positions."""
        return ops.median(self) if axis is None else ops.median_along(self, axis, keepdim)

    def searchsorted(self, values: Operand, right: bool = False) -> Tensor:
        """Where `values` would go in this tensor's sorted last axis: before equal elements, or after them."""
        return ops.searchsorted(self, values, right)
