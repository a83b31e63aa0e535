"""Elementwise operations on several tensors, which are broadcast together. `reverse` swaps the operands."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gradine._core import Handle, ops
from gradine._tensor.arguments import Operand

if TYPE_CHECKING:
    from gradine.tensor import Tensor


class Arithmetic(Handle):
    __slots__ = ()

    def add(self, x: Operand, reverse: bool = False) -> Tensor:
        """`self + x`."""
        return ops.add(self, x, reverse)

    def sub(self, x: Operand, reverse: bool = False) -> Tensor:
        """`self - x`."""
        return ops.sub(self, x, reverse)

    def mul(self, x: Operand, reverse: bool = False) -> Tensor:
        """`self * x`."""
        return ops.mul(self, x, reverse)

    def div(self, x: Operand, reverse: bool = False, rounding_mode: str | None = None) -> Tensor:
        """`self / x`, or that rounded by "trunc" or "floor". An integer divided by zero is 0."""
        return ops.div(self, x, reverse, rounding_mode)

    def mod(self, x: Operand, reverse: bool = False) -> Tensor:
        """The remainder, with the divisor's sign."""
        return ops.mod(self, x, reverse)

    def fmod(self, x: Operand) -> Tensor:
        """The remainder, with the dividend's sign."""
        return ops.fmod(self, x)

    def pow(self, x: Operand, reverse: bool = False) -> Tensor:
        """`self ** x`."""
        return ops.pow(self, x, reverse)

    def bitwise_and(self, x: Operand, reverse: bool = False) -> Tensor:
        """`self & x`."""
        return ops.bitwise_and(self, x, reverse)

    def bitwise_or(self, x: Operand, reverse: bool = False) -> Tensor:
        """`self | x`."""
        return ops.bitwise_or(self, x, reverse)

    def bitwise_xor(self, x: Operand, reverse: bool = False) -> Tensor:
        """`self ^ x`."""
        return ops.bitwise_xor(self, x, reverse)

    def lshift(self, x: Operand, reverse: bool = False) -> Tensor:
        """`self << x`."""
        return ops.lshift(self, x, reverse)

    def rshift(self, x: Operand, reverse: bool = False) -> Tensor:
        """`self >> x`."""
        return ops.rshift(self, x, reverse)

    def maximum(self, x: Operand) -> Tensor:
        """The larger of each pair, or NaN where either is."""
        return ops.maximum(self, x)

    def minimum(self, x: Operand) -> Tensor:
        """The smaller of each pair, or NaN where either is."""
        return ops.minimum(self, x)

    def copysign(self, other: Operand) -> Tensor:
        """This tensor's magnitudes with the signs of `other`."""
        return ops.copysign(self, other)

    def logaddexp(self, other: Operand) -> Tensor:
        """`log(exp(self) + exp(other))`, without overflow."""
        return ops.logaddexp(self, other)

    def atan2(self, other: Operand) -> Tensor:
        """The angle of the point (other, self)."""
        return ops.atan2(self, other)

    def eq(self, x: Operand) -> Tensor:
        """`self == x`."""
        return ops.eq(self, x)

    def ne(self, x: Operand) -> Tensor:
        """`self != x`."""
        return ops.ne(self, x)

    def where(self, x: Operand, y: Operand) -> Tensor:
        """`x` where this tensor is true, and `y` elsewhere."""
        return ops.where(self, x, y)

    def masked_fill(self, mask: Tensor, value: Operand) -> Tensor:
        """`value` where `mask` is true, and this tensor elsewhere."""
        return ops.masked_fill(self, mask, value)

    def lerp(self, end: Tensor, weight: Operand) -> Tensor:
        """The point `weight` of the way from this tensor to `end`."""
        return ops.lerp(self, end, weight)

    def clamp(self, min_: Operand | None = None, max_: Operand | None = None) -> Tensor:
        """Limits each element to the bounds that are given."""
        return ops.clamp(self, min_, max_)

    clip = clamp

    def isclose(self, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
        """Where `abs(self - other) <= atol + rtol * abs(other)`."""
        return ops.isclose(self, other, rtol, atol, equal_nan)

    def allclose(self, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
        """Whether `isclose` holds everywhere, as a bool of shape ()."""
        return ops.allclose(self, other, rtol, atol, equal_nan)
