"""Views, joining, repeating, and moving elements by index."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gradine._core import Handle, ops
from gradine._tensor.arguments import Axes, Ints, Number, Operand, OptionalSizes, Size, Sizes, filled, unpacked

if TYPE_CHECKING:
    from gradine.tensor import Tensor


class Movement(Handle):
    __slots__ = ()

    def reshape(self, shape: OptionalSizes, *args: Size | None) -> Tensor:
        """A view in another shape. One size may be -1, and None keeps an axis's size."""
        return ops.reshape(self, filled(unpacked((shape, *args)), self))

    view = reshape

    def expand(self, shape: OptionalSizes, *args: Size | None) -> Tensor:
        """Broadcasts to a shape. -1 and None keep an axis's size. The result cannot be written to."""
        return ops.expand(self, [-1 if size is None else size for size in unpacked((shape, *args))])

    def permute(self, order: Ints, *args: int) -> Tensor:
        """A view with the axes in another order."""
        return ops.permute(self, unpacked((order, *args)))

    def transpose(self, dim0: int = 1, dim1: int = 0) -> Tensor:
        """A view with two axes swapped."""
        return ops.transpose(self, dim0, dim1)

    @property
    def T(self) -> Tensor:
        """A view with the first two axes swapped."""
        return ops.transpose(self, 1, 0)

    def flip(self, axis: Ints, *args: int) -> Tensor:
        """A view that runs backwards along these axes."""
        return ops.flip(self, unpacked((axis, *args)))

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> Tensor:
        """A view with a run of axes merged into one."""
        return ops.flatten(self, start_dim, end_dim)

    def unflatten(self, dim: int, sizes: Sequence[Size]) -> Tensor:
        """A view with one axis split into several."""
        return ops.unflatten(self, dim, sizes)

    def squeeze(self, dim: Axes = None) -> Tensor:
        """A view without the axes of size 1, or without those of them in `dim`."""
        return ops.squeeze(self, dim)

    def unsqueeze(self, dim: int) -> Tensor:
        """A view with a new axis of size 1."""
        return ops.unsqueeze(self, dim)

    def shrink(self, arg: Sequence[tuple[Size, Size] | None]) -> Tensor:
        """A view of (begin, end) on each axis, or with None of all of it."""
        sizes = filled([None if bounds is None else 0 for bounds in arg], self)
        return ops.shrink(self, [(0, size) if bounds is None else bounds for bounds, size in zip(arg, sizes)])

    def shrink_to(self, shape: OptionalSizes, *args: Size | None) -> Tensor:
        """A view of the start of each axis. None keeps an axis's size."""
        return ops.shrink_to(self, filled(unpacked((shape, *args)), self))

    def pad(
        self, padding: Sequence[Size] | Sequence[tuple[Size, Size] | None], mode: str = "constant", value: Number = 0.0
    ) -> Tensor:
        """Pads by (before, after) for each axis, or by (left, right, top, bottom, ...) for the last axes.

        Negative padding crops. `mode` is "constant", "reflect", "replicate" or "circular".
        """
        if any(each is None or isinstance(each, tuple | list) for each in padding):
            return ops.pad(self, [(0, 0) if each is None else each for each in padding], mode, value)
        return ops.pad_last(self, padding, mode, value)

    def pad_to(self, shape: OptionalSizes, *args: Size | None, value: Number = 0) -> Tensor:
        """Pads the end of each axis up to a shape. None keeps an axis's size."""
        return ops.pad_to(self, filled(unpacked((shape, *args)), self), value)

    def unfold(self, dim: int, size: int, step: int) -> Tensor:
        """Windows along `dim`, whose elements form a new last axis."""
        return ops.unfold(self, dim, size, step)

    def split(self, sizes: Ints, dim: int = 0) -> tuple[Tensor, ...]:
        """Views of these sizes along `dim`, or of one size with a smaller last part."""
        return tuple(ops.split(self, sizes, dim))

    def chunk(self, chunks: int, dim: int = 0) -> list[Tensor]:
        """At most `chunks` views along `dim`, of equal size but for the last."""
        return ops.chunk(self, chunks, dim)

    def rearrange(self, formula: str, **sizes: Size) -> Tensor:
        """Reshapes and permutes in einops notation: `x.rearrange("b (h d) -> h b d", h=8)`."""
        return ops.rearrange(self, formula, list(sizes.items()))

    def cat(self, *args: Tensor, dim: int = 0) -> Tensor:
        """Joins this tensor and the others along an axis."""
        return ops.cat(unpacked((self, *args)), dim)

    def stack(self, *args: Tensor, dim: int = 0) -> Tensor:
        """Joins this tensor and the others along a new axis."""
        return ops.stack(unpacked((self, *args)), dim)

    def meshgrid(self, *args: Tensor, indexing: str = "ij") -> tuple[Tensor, ...]:
        """Spreads each vector over the grid of them all. "xy" swaps the first two axes."""
        return tuple(ops.meshgrid(unpacked((self, *args)), indexing))

    def repeat(self, repeats: Sizes, *args: Size) -> Tensor:
        """Tiles the tensor so many times along each axis."""
        return ops.repeat(self, unpacked((repeats, *args)))

    def repeat_interleave(self, repeats: Size, dim: int | None = None) -> Tensor:
        """Repeats each element along `dim`, or of the flattened tensor."""
        return ops.repeat_interleave(self, repeats, dim)

    def roll(self, shifts: Ints, dims: Axes = None) -> Tensor:
        """Shifts with wrap-around along `dims`, or as if the tensor were flat."""
        return ops.roll(self, shifts, dims)

    def tril(self, diagonal: Size = 0) -> Tensor:
        """Zeroes what lies above a diagonal of the last two axes."""
        return ops.tril(self, diagonal)

    def triu(self, diagonal: Size = 0) -> Tensor:
        """Zeroes what lies below a diagonal of the last two axes."""
        return ops.triu(self, diagonal)

    def diag(self) -> Tensor:
        """The matrix that has this vector on its diagonal."""
        return ops.diag(self)

    def diagonal(self, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
        """A diagonal of two axes, as a new last axis."""
        return ops.diagonal(self, offset, dim1, dim2)

    def gather(self, dim: int, index: Tensor) -> Tensor:
        """For each element of `index`, the element at that position along `dim`."""
        return ops.gather(self, dim, index)

    def scatter(self, dim: int, index: Tensor, src: Operand, reduce: str | None = None) -> Tensor:
        """A copy with `src` put at `index` along `dim`, or combined there by "add" or "multiply"."""
        return ops.scatter(self, dim, index, src, reduce)

    def scatter_reduce(self, dim: int, index: Tensor, src: Tensor, reduce: str, include_self: bool = True) -> Tensor:
        """A copy with `src` combined at `index` along `dim`, by "sum", "prod", "mean", "amax" or "amin"."""
        return ops.scatter_reduce(self, dim, index, src, reduce, include_self)

    def masked_select(self, mask: Tensor, size: int | None = None, fill_value: Number = 0) -> Tensor:
        """The elements where `mask` is true, cut or filled to `size`. Without one, the mask is computed now."""
        return ops.masked_select(self, mask, size, fill_value)

    def nonzero(self, size: int | None = None, fill_value: Number = 0) -> Tensor:
        """A row of positions for each element that is not zero. `size` is as in `masked_select`."""
        return ops.nonzero(self, size, fill_value)

    def one_hot(self, num_classes: int) -> Tensor:
        """A new last axis that is 1 at each element's value and 0 elsewhere."""
        return ops.one_hot(self, num_classes)
