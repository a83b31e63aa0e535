"""Linear algebra, convolutions, pools, normalisation, attention and losses.

Convolutions and pools take any number of spatial axes. Their `padding` is one number, one for each spatial axis, or
(left, right, top, bottom, ...). The `reduction` of a loss is "mean", "sum" or "none".
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, cast

from gradine._core import Handle, ops
from gradine._tensor.arguments import Ints, unpacked
from gradine.dtype import DTypeLike

if TYPE_CHECKING:
    from gradine.tensor import Tensor


class Networks(Handle):
    __slots__ = ()

    def matmul(self, x: Tensor, reverse: bool = False, dtype: DTypeLike | None = None) -> Tensor:
        """`self @ x`, accumulated and returned in `dtype` if that is given."""
        return ops.matmul(x, self, dtype) if reverse else ops.matmul(self, x, dtype)

    def dot(self, w: Tensor, dtype: DTypeLike | None = None) -> Tensor:
        """The same as `matmul`."""
        return ops.matmul(self, w, dtype)

    def linear(self, weight: Tensor, bias: Tensor | None = None, dtype: DTypeLike | None = None) -> Tensor:
        """`self @ weight + bias`. A `weight` that is a vector scales each element."""
        return ops.linear(self, weight, bias, dtype)

    @staticmethod
    def einsum(formula: str, *operands: Tensor | Sequence[Tensor], dtype: DTypeLike | None = None) -> Tensor:
        """A sum of products in Einstein's notation: `Tensor.einsum("ij,jk->ik", a, b)`."""
        return ops.einsum(formula, unpacked(operands), dtype)

    def qr(self) -> tuple[Tensor, Tensor]:
        """Q, which is square and orthogonal, and the upper triangular R."""
        return ops.qr(self)

    def svd(self, full_matrices: bool = True) -> tuple[Tensor, Tensor, Tensor]:
        """U, the singular values in descending order, and V transposed."""
        return ops.svd(self, full_matrices)

    def newton_schulz(self, steps: int, params: Sequence[float], eps: float = 1e-7) -> Tensor:
        """Moves the singular values towards 1 by iterating the odd polynomial whose coefficients are `params`."""
        return ops.newton_schulz(self, steps, params, eps)

    def conv2d(
        self,
        weight: Tensor,
        bias: Tensor | None = None,
        groups: int = 1,
        stride: Ints = 1,
        dilation: Ints = 1,
        padding: Ints = 0,
        dtype: DTypeLike | None = None,
    ) -> Tensor:
        """Correlates with `weight`, of shape (outputs, inputs / groups, *kernel)."""
        return ops.conv2d(self, weight, bias, (stride, padding, dilation, groups, 0, dtype))

    def conv_transpose2d(
        self,
        weight: Tensor,
        bias: Tensor | None = None,
        groups: int = 1,
        stride: Ints = 1,
        dilation: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
    ) -> Tensor:
        """The transpose of `conv2d`. `weight` has shape (inputs, outputs / groups, *kernel)."""
        return ops.conv_transpose2d(self, weight, bias, (stride, padding, dilation, groups, output_padding, None))

    def avg_pool2d(
        self,
        kernel_size: Ints = (2, 2),
        stride: Ints | None = None,
        dilation: Ints = 1,
        padding: Ints = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> Tensor:
        """The average of each window. The stride is by default the window's size."""
        return ops.avg_pool2d(self, kernel_size, (stride, padding, dilation, ceil_mode, count_include_pad))

    def max_pool2d(
        self,
        kernel_size: Ints = (2, 2),
        stride: Ints | None = None,
        dilation: Ints = 1,
        padding: Ints = 0,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """The maximum of each window, and with `return_indices` also its position in the flattened spatial axes."""
        pool = ops.max_pool2d_with_indices if return_indices else ops.max_pool2d
        return pool(self, kernel_size, (stride, padding, dilation, ceil_mode, True))

    def max_unpool2d(
        self,
        indices: Tensor,
        kernel_size: Ints = (2, 2),
        stride: Ints | None = None,
        dilation: Ints = 1,
        padding: Ints = 0,
        output_size: Sequence[int] | None = None,
    ) -> Tensor:
        """Puts pooled maxima back at their positions, with zeros between them."""
        return ops.max_unpool2d(self, indices, kernel_size, (stride, padding, dilation, False, True), output_size)

    def interpolate(self, size: Sequence[int], mode: str = "linear", align_corners: bool = False) -> Tensor:
        """Resizes the last axes, by "linear", "nearest" or "nearest-exact"."""
        return ops.interpolate(self, size, mode, align_corners)

    def layernorm(self, axis: Ints = -1, eps: float = 1e-5) -> Tensor:
        """Shifts and scales to mean 0 and variance 1 along `axis`."""
        return ops.layernorm(self, axis, eps)

    def batchnorm(
        self, weight: Tensor | None, bias: Tensor | None, mean: Tensor, invstd: Tensor, axis: Ints = 1
    ) -> Tensor:
        """`(self - mean) * invstd * weight + bias`, where the others have the sizes of `axis`."""
        return ops.batchnorm(self, weight, bias, mean, invstd, axis)

    def normalize(self, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Tensor:
        """Divides by the p-norm along `dim`, or by `eps` if that is larger."""
        return ops.normalize(self, p, dim, eps)

    def scaled_dot_product_attention(
        self,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        enable_gqa: bool = False,
    ) -> Tensor:
        """Attention with this tensor as the queries. A bool mask says which keys take part; any other is added."""
        return ops.scaled_dot_product_attention(self, key, value, attn_mask, (dropout_p, is_causal, enable_gqa))

    def sequential(self, ll: Iterable[Callable[[Any], Any]]) -> Tensor:
        """Applies the functions one after another."""
        return cast("Tensor", functools.reduce(lambda x, layer: layer(x), ll, self))

    def cross_entropy(self, Y: Tensor, reduction: str = "mean", label_smoothing: float = 0.0) -> Tensor:
        """The loss of logits along axis 1, against class indices or probabilities."""
        return ops.cross_entropy(self, Y, (reduction, label_smoothing, None))

    def sparse_categorical_crossentropy(
        self, Y: Tensor, ignore_index: int = -1, label_smoothing: float = 0.0, reduction: str = "mean"
    ) -> Tensor:
        """The loss of logits along the last axis, against class indices."""
        return ops.sparse_categorical_crossentropy(self, Y, (reduction, label_smoothing, ignore_index))

    def nll_loss(
        self, Y: Tensor, weight: Tensor | None = None, ignore_index: int | None = None, reduction: str = "mean"
    ) -> Tensor:
        """The loss of log-probabilities along axis 1, against class indices."""
        return ops.nll_loss(self, Y, weight, (reduction, 0, ignore_index))

    def binary_crossentropy(self, Y: Tensor, reduction: str = "mean") -> Tensor:
        """The loss of probabilities against the targets `Y`."""
        return ops.binary_crossentropy(self, Y, reduction)

    def binary_crossentropy_logits(
        self, Y: Tensor, reduction: str = "mean", pos_weight: Tensor | None = None
    ) -> Tensor:
        """The loss of logits against the targets `Y`. `pos_weight` scales the positive term."""
        return ops.binary_crossentropy_logits(self, Y, reduction, pos_weight)

    def keccak(self, cfg: str | tuple[int, int] = "sha3_256") -> Tensor:
        """Hashes the bytes of the last axis by "sha3_224", "sha3_256", "shake_128", or a sponge's (rate, suffix)."""
        return ops.keccak(self, cfg) if isinstance(cfg, str) else ops.sponge(self, *cfg)
