"""Python's operators. The in-place forms write to the tensor, and keep its history for gradients."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gradine import _core
from gradine._core import Handle, ops
from gradine._tensor.arguments import Operand

if TYPE_CHECKING:
    from gradine.tensor import Tensor


def _is_operand(x: object) -> bool:
    return isinstance(x, Handle | int | float | _core.Dim | list | tuple) or hasattr(x, "__array_interface__")


class Operators(Handle):
    __slots__ = ()

    def __add__(self, x: Operand) -> Tensor:
        return ops.add(self, x, False)

    def __radd__(self, x: Operand) -> Tensor:
        return ops.add(self, x, True)

    def __iadd__(self, x: Operand) -> Tensor:
        return ops.update(self, ops.add(self, x, False))

    def __sub__(self, x: Operand) -> Tensor:
        return ops.sub(self, x, False)

    def __rsub__(self, x: Operand) -> Tensor:
        return ops.sub(self, x, True)

    def __isub__(self, x: Operand) -> Tensor:
        return ops.update(self, ops.sub(self, x, False))

    def __mul__(self, x: Operand) -> Tensor:
        return ops.mul(self, x, False)

    def __rmul__(self, x: Operand) -> Tensor:
        return ops.mul(self, x, True)

    def __imul__(self, x: Operand) -> Tensor:
        return ops.update(self, ops.mul(self, x, False))

    def __truediv__(self, x: Operand) -> Tensor:
        return ops.div(self, x, False, None)

    def __rtruediv__(self, x: Operand) -> Tensor:
        return ops.div(self, x, True, None)

    def __itruediv__(self, x: Operand) -> Tensor:
        return ops.update(self, ops.div(self, x, False, None))

    def __floordiv__(self, x: Operand) -> Tensor:
        return ops.div(self, x, False, "floor")

    def __rfloordiv__(self, x: Operand) -> Tensor:
        return ops.div(self, x, True, "floor")

    def __ifloordiv__(self, x: Operand) -> Tensor:
        return ops.update(self, ops.div(self, x, False, "floor"))

    def __mod__(self, x: Operand) -> Tensor:
        return ops.mod(self, x, False)

    def __rmod__(self, x: Operand) -> Tensor:
        return ops.mod(self, x, True)

    def __imod__(self, x: Operand) -> Tensor:
        return ops.update(self, ops.mod(self, x, False))

    def __pow__(self, x: Operand) -> Tensor:
        return ops.pow(self, x, False)

    def __rpow__(self, x: Operand) -> Tensor:
        return ops.pow(self, x, True)

    def __ipow__(self, x: Operand) -> Tensor:
        return ops.update(self, ops.pow(self, x, False))

    def __lshift__(self, x: Operand) -> Tensor:
        return ops.lshift(self, x, False)

    def __rlshift__(self, x: Operand) -> Tensor:
        return ops.lshift(self, x, True)

    def __ilshift__(self, x: Operand) -> Tensor:
        return ops.update(self, ops.lshift(self, x, False))

    def __rshift__(self, x: Operand) -> Tensor:
        return ops.rshift(self, x, False)

    def __rrshift__(self, x: Operand) -> Tensor:
        return ops.rshift(self, x, True)

    def __irshift__(self, x: Operand) -> Tensor:
        return ops.update(self, ops.rshift(self, x, False))

    def __xor__(self, x: Operand) -> Tensor:
        return ops.bitwise_xor(self, x, False)

    def __rxor__(self, x: Operand) -> Tensor:
        return ops.bitwise_xor(self, x, True)

    def __ixor__(self, x: Operand) -> Tensor:
        return ops.update(self, ops.bitwise_xor(self, x, False))

    def __and__(self, x: Operand) -> Tensor:
        return ops.bitwise_and(self, x, False)

    def __rand__(self, x: Operand) -> Tensor:
        return ops.bitwise_and(self, x, True)

    def __iand__(self, x: Operand) -> Tensor:
        return ops.update(self, ops.bitwise_and(self, x, False))

    def __or__(self, x: Operand) -> Tensor:
        return ops.bitwise_or(self, x, False)

    def __ror__(self, x: Operand) -> Tensor:
        return ops.bitwise_or(self, x, True)

    def __ior__(self, x: Operand) -> Tensor:
        return ops.update(self, ops.bitwise_or(self, x, False))

    def __matmul__(self, x: Tensor) -> Tensor:
        return ops.matmul(self, x, None)

    def __rmatmul__(self, x: Tensor) -> Tensor:
        return ops.matmul(x, self, None)

    def __imatmul__(self, x: Tensor) -> Tensor:
        return ops.update(self, ops.matmul(self, x, None))

    def __neg__(self) -> Tensor:
        return ops.neg(self)

    def __pos__(self) -> Tensor:
        return ops.clone(self)

    def __abs__(self) -> Tensor:
        return ops.abs(self)

    def __invert__(self) -> Tensor:
        return ops.bitwise_not(self)

    def __lt__(self, x: Operand) -> Tensor:
        return ops.lt(self, x)

    def __le__(self, x: Operand) -> Tensor:
        return ops.le(self, x)

    def __gt__(self, x: Operand) -> Tensor:
        return ops.gt(self, x)

    def __ge__(self, x: Operand) -> Tensor:
        return ops.ge(self, x)

    def __eq__(self, x: object) -> Tensor:  # type: ignore[override]
        return ops.eq(self, x) if _is_operand(x) else NotImplemented

    def __ne__(self, x: object) -> Tensor:  # type: ignore[override]
        return ops.ne(self, x) if _is_operand(x) else NotImplemented

    __hash__ = object.__hash__

    def __getitem__(self, indices: Any) -> Tensor:
        """Indexes as NumPy does. Without tensors or lists in the index, the result is a view."""
        return ops.getitem(self, indices)

    def __setitem__(self, indices: Any, v: Any) -> None:
        ops.setitem(self, indices, v)
