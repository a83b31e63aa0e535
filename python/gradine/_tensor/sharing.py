"""Memory shared on purpose. A tensor sees outside writes to it, and its own writes land there at once.

An expression that has not been realised yet may or may not see an outside write.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gradine import _core
from gradine._core import Handle, ops
from gradine._tensor.data import to_bytes
from gradine.dtype import dtypes

if TYPE_CHECKING:
    from gradine.tensor import Tensor

_HOST = (1, 0)  # DLPack's device type and number


class Sharing(Handle):
    __slots__ = ()

    @staticmethod
    def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = False) -> Tensor:
        """A tensor over the memory of another library's array, which may be permuted or flipped.

        Memory that is read-only, or whose strides leave gaps or repeat elements, cannot be shared. That is an error
        unless `copy` is None, which copies only then, or True, which always does.
        """
        return _core.from_dlpack(x, device, copy)

    @staticmethod
    def from_blob(ptr: int, shape: tuple[int, ...], **kwargs: Any) -> Tensor:
        """A tensor over the row-major memory at an address. It takes `dtype` and `device`.

        The caller keeps the memory alive for as long as the tensor, or an unrealised expression over it, exists.
        """
        dtype, device = kwargs.pop("dtype", None), kwargs.pop("device", None)
        if kwargs:
            raise _core.TypeError(f"from_blob: there is no argument {next(iter(kwargs))!r}")
        return _core.from_address(ptr, shape, dtypes.default_float if dtype is None else dtype, device)

    def data(self: Tensor) -> memoryview:  # type: ignore[misc]
        """The tensor's memory, writable. It is plain bytes where a memoryview cannot have the dtype or the shape.

        A view that is not row-major in its base's memory, or that has a symbolic shape, gives a read-only copy.
        """
        try:
            shared = _core.exposed_bytes(self)
        except _core.ValueError:
            shared = None
        view = memoryview(to_bytes(self)).toreadonly() if shared is None else memoryview(shared)
        code: Any = self.dtype.fmt
        return view if code in (None, "e") or not view.nbytes else view.cast(code, _core.current_shape(self))

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Exports the tensor's memory. A view that no strides describe, such as a padded one, goes as a copy."""
        if stream is not None or dl_device not in (None, _HOST):
            raise BufferError("a tensor is exported in host memory, without a stream")
        try:
            shared = _core.exposed(ops.clone(ops.detach(self)) if copy else self)
        except _core.ValueError as error:
            if copy is not None:
                raise BufferError(str(error)) from None
            shared = _core.exposed(ops.clone(ops.detach(self)))
        return shared.__dlpack__(max_version=max_version)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _HOST
