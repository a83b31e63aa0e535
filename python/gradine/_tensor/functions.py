"""Functions of each element, and activations."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gradine._core import Handle, ops
from gradine._tensor.arguments import Axes, Number
from gradine.dtype import DTypeLike

if TYPE_CHECKING:
    from gradine.tensor import Tensor


class Functions(Handle):
    __slots__ = ()

    def neg(self) -> Tensor:
        """`-self`."""
        return ops.neg(self)

    def logical_not(self) -> Tensor:
        """Where the element is zero or false."""
        return ops.logical_not(self)

    def bitwise_not(self) -> Tensor:
        """`~self`."""
        return ops.bitwise_not(self)

    def abs(self) -> Tensor:
        """The magnitude."""
        return ops.abs(self)

    def sign(self) -> Tensor:
        """-1, 0 or 1."""
        return ops.sign(self)

    def square(self) -> Tensor:
        """`self * self`."""
        return ops.square(self)

    def reciprocal(self) -> Tensor:
        """`1 / self`."""
        return ops.reciprocal(self)

    def sqrt(self) -> Tensor:
        """The square root."""
        return ops.sqrt(self)

    def rsqrt(self) -> Tensor:
        """One over the square root."""
        return ops.rsqrt(self)

    def floor(self) -> Tensor:
        """Rounds down."""
        return ops.floor(self)

    def ceil(self) -> Tensor:
        """Rounds up."""
        return ops.ceil(self)

    def trunc(self) -> Tensor:
        """Rounds towards zero."""
        return ops.trunc(self)

    def round(self) -> Tensor:
        """Rounds to the nearest integer, and a half to the even one."""
        return ops.round(self)

    def exp(self) -> Tensor:
        """e to this power."""
        return ops.exp(self)

    def exp2(self) -> Tensor:
        """2 to this power."""
        return ops.exp2(self)

    def expm1(self) -> Tensor:
        """`exp(self) - 1`, accurate near zero."""
        return ops.expm1(self)

    def log(self) -> Tensor:
        """The natural logarithm."""
        return ops.log(self)

    def log2(self) -> Tensor:
        """The logarithm to base 2."""
        return ops.log2(self)

    def log10(self) -> Tensor:
        """The logarithm to base 10."""
        return ops.log10(self)

    def log1p(self) -> Tensor:
        """`log(1 + self)`, accurate near zero."""
        return ops.log1p(self)

    def sin(self) -> Tensor:
        """The sine."""
        return ops.sin(self)

    def cos(self) -> Tensor:
        """The cosine."""
        return ops.cos(self)

    def tan(self) -> Tensor:
        """The tangent."""
        return ops.tan(self)

    def asin(self) -> Tensor:
        """The inverse sine."""
        return ops.asin(self)

    def acos(self) -> Tensor:
        """The inverse cosine."""
        return ops.acos(self)

    def atan(self) -> Tensor:
        """The inverse tangent."""
        return ops.atan(self)

    def sinh(self) -> Tensor:
        """The hyperbolic sine."""
        return ops.sinh(self)

    def cosh(self) -> Tensor:
        """The hyperbolic cosine."""
        return ops.cosh(self)

    def tanh(self) -> Tensor:
        """The hyperbolic tangent."""
        return ops.tanh(self)

    def asinh(self) -> Tensor:
        """The inverse hyperbolic sine."""
        return ops.asinh(self)

    def acosh(self) -> Tensor:
        """The inverse hyperbolic cosine."""
        return ops.acosh(self)

    def atanh(self) -> Tensor:
        """The inverse hyperbolic tangent."""
        return ops.atanh(self)

    def erf(self) -> Tensor:
        """The error function."""
        return ops.erf(self)

    def isnan(self) -> Tensor:
        """Where the element is NaN."""
        return ops.isnan(self)

    def isfinite(self) -> Tensor:
        """Where the element is neither infinite nor NaN."""
        return ops.isfinite(self)

    def isinf(self, detect_positive: bool = True, detect_negative: bool = True) -> Tensor:
        """Where the element is an infinity of a chosen sign."""
        return ops.isinf(self, detect_positive, detect_negative)

    def relu(self) -> Tensor:
        """`maximum(self, 0)`."""
        return ops.relu(self)

    def relu6(self) -> Tensor:
        """`clamp(self, 0, 6)`."""
        return ops.relu6(self)

    def sigmoid(self) -> Tensor:
        """`1 / (1 + exp(-self))`."""
        return ops.sigmoid(self)

    def logsigmoid(self) -> Tensor:
        """`log(sigmoid(self))`, without overflow."""
        return ops.logsigmoid(self)

    def silu(self) -> Tensor:
        """`self * sigmoid(self)`."""
        return ops.silu(self)

    swish = silu

    def mish(self) -> Tensor:
        """`self * tanh(softplus(self))`."""
        return ops.mish(self)

    def hardswish(self) -> Tensor:
        """`self * relu6(self + 3) / 6`."""
        return ops.hardswish(self)

    def softsign(self) -> Tensor:
        """`self / (1 + abs(self))`."""
        return ops.softsign(self)

    def quick_gelu(self) -> Tensor:
        """`self * sigmoid(1.702 * self)`."""
        return ops.quick_gelu(self)

    def gelu(self, approximate: str = "tanh") -> Tensor:
        """The Gaussian error linear unit: approximated by "tanh", or exact with "none"."""
        return ops.gelu(self, approximate)

    def leaky_relu(self, neg_slope: float = 0.01) -> Tensor:
        """Multiplies the negative elements by `neg_slope`."""
        return ops.leaky_relu(self, neg_slope)

    def elu(self, alpha: float = 1.0) -> Tensor:
        """`alpha * (exp(self) - 1)` for the negative elements."""
        return ops.elu(self, alpha)

    def celu(self, alpha: float = 1.0) -> Tensor:
        """`alpha * (exp(self / alpha) - 1)` for the negative elements."""
        return ops.celu(self, alpha)

    def selu(self, alpha: float = 1.67326, gamma: float = 1.0507) -> Tensor:
        """`gamma * elu(self, alpha)`."""
        return ops.selu(self, alpha, gamma)

    def softplus(self, beta: float = 1.0) -> Tensor:
        """`log(1 + exp(beta * self)) / beta`, without overflow."""
        return ops.softplus(self, beta)

    def hardsigmoid(self, alpha: float = 1 / 6, beta: float = 0.5) -> Tensor:
        """`clamp(alpha * self + beta, 0, 1)`."""
        return ops.hardsigmoid(self, alpha, beta)

    def hardtanh(self, min_val: Number = -1, max_val: Number = 1) -> Tensor:
        """`clamp(self, min_val, max_val)`."""
        return ops.hardtanh(self, min_val, max_val)

    def softmax(self, axis: Axes = -1, dtype: DTypeLike | None = None) -> Tensor:
        """Exponentials, scaled to sum to 1 along `axis`."""
        return ops.softmax(self, axis, dtype)

    def softmin(self, axis: Axes = -1, dtype: DTypeLike | None = None) -> Tensor:
        """`softmax(-self)`."""
        return ops.softmin(self, axis, dtype)

    def log_softmax(self, axis: Axes = -1, dtype: DTypeLike | None = None) -> Tensor:
        """`log(softmax(self))`, without overflow."""
        return ops.log_softmax(self, axis, dtype)
