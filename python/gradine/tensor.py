"""The tensor. Its attributes, values, writing and gradients are here, and its ops in `_tensor`."""

from __future__ import annotations

import builtins
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from gradine import _core
from gradine._core import ops
from gradine._tensor.arguments import Number, OptionalDevices, device_name
from gradine._tensor.arithmetic import Arithmetic
from gradine._tensor.data import to_array, to_bytes, to_tensor
from gradine._tensor.factories import Factories
from gradine._tensor.functions import Functions
from gradine._tensor.movement import Movement
from gradine._tensor.networks import Networks
from gradine._tensor.operators import Operators
from gradine._tensor.reductions import Reductions
from gradine._tensor.sharing import Sharing
from gradine.dtype import DType, DTypeLike, dtypes, to_dtype
from gradine.helpers import TRAINING, Context

if TYPE_CHECKING:
    from numpy.typing import NDArray

__all__ = ["Sharding", "Tensor"]


class Sharding(NamedTuple):
    """How a tensor lies on its devices."""

    devices: tuple[str, ...]
    axis: int | None  # along which it is split
    is_partial: bool  # each device has a term of a sum, which is added up when it is needed


class _TensorType(type):
    @property
    def training(cls) -> bool:
        """The setting TRAINING. Assigning to it changes the setting for this thread."""
        return bool(TRAINING)

    @training.setter
    def training(cls, mode: bool) -> None:
        TRAINING.value = bool(mode)


class Tensor(
    Operators, Factories, Arithmetic, Functions, Movement, Reductions, Networks, Sharing, metaclass=_TensorType
):
    """A lazy array with autograd, made from a number, nested lists, bytes, an array or another tensor.

    The data is copied, but a `pathlib.Path` maps that file's bytes on the device DISK. Python's
    floats become the default float, and its integers int32 where they fit.
    """

    __slots__ = ("__weakref__",)
    __array_priority__ = 1000  # so that `array * tensor` is the tensor's operation

    def __init__(
        self,
        data: Any,
        device: OptionalDevices = None,
        dtype: DTypeLike | None = None,
        *,
        requires_grad: builtins.bool | None = None,
    ) -> None:
        _core.initialize(self, to_tensor(data, device, None if dtype is None else to_dtype(dtype)))
        if requires_grad is not None:
            self.requires_grad_(requires_grad)

    @staticmethod
    def train(mode: builtins.bool = True) -> Context:
        """Training mode, for a `with` block or as a decorator."""
        return Context(TRAINING=bool(mode))

    # Attributes. A size is an int, or a Dim where it depends on a Variable.

    @property
    def shape(self) -> tuple[Any, ...]:
        return _core.shape(self)

    @property
    def dtype(self) -> DType:
        return _core.dtype(self)

    @property
    def device(self) -> str | tuple[str, ...]:
        """Its name, or for a sharded tensor a tuple of names."""
        name = _core.device(self)
        return name if "," not in name or name.startswith("DISK:") else tuple(name.split(","))

    @property
    def sharding(self) -> Sharding:
        """A named tuple: its `devices`, the `axis` that is split or None, and whether it `is_partial`, as a sum is."""
        devices, axis, is_partial = _core.sharding(self)
        return Sharding(tuple(devices), axis, is_partial)

    def _computing_device(self) -> str:
        name = _core.device(self)
        return _core.default_device() if name.startswith("DISK:") else name

    @property
    def ndim(self) -> builtins.int:
        return _core.ndim(self)

    def size(self, dim: builtins.int | None = None) -> Any:
        """The size of one axis, or the shape."""
        return self.shape if dim is None else _core.size(self, dim)

    def numel(self) -> Any:
        """The number of elements."""
        return _core.numel(self)

    def element_size(self) -> builtins.int:
        """The bytes in one element."""
        return self.dtype.itemsize

    def nbytes(self) -> Any:
        """The bytes in all elements."""
        return _core.nbytes(self)

    def is_floating_point(self) -> builtins.bool:
        """Whether the dtype is a float type."""
        return dtypes.is_float(self.dtype)

    def __len__(self) -> builtins.int:
        if not (shape := self.shape):
            raise _core.TypeError("a tensor of shape () has no length")
        return int(shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        return (self[position] for position in range(len(self)))

    # Computing and reading.

    def realize(self, *lst: Tensor, do_update_stats: builtins.bool = True) -> Tensor:
        """Computes this tensor and the others now, together. This changes no result."""
        _core.realize((self, *lst))
        return self

    def numpy(self) -> NDArray[Any]:
        """A copy of the values. The float types that NumPy lacks come as float32."""
        return to_array(self)

    def tolist(self) -> Any:
        """The values as nested lists."""
        return to_array(self).tolist()

    def item(self) -> Number:
        """The value of a tensor that has one element."""
        return _core.item(self)

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise _core.ValueError("a tensor's values cannot be had as an array without a copy")
        return to_array(self) if dtype is None else to_array(self).astype(dtype, copy=False)

    def __bool__(self) -> builtins.bool:
        if self.numel() != 1:
            raise _core.TypeError(f"a tensor of shape {self.shape} is neither true nor false: use any() or all()")
        return bool(self.item())

    def __int__(self) -> builtins.int:
        return int(self.item())

    def __float__(self) -> builtins.float:
        return float(self.item())

    def __index__(self) -> builtins.int:
        if not dtypes.is_int(self.dtype) or self.numel() != 1:
            raise _core.TypeError(f"a tensor of shape {self.shape} and {self.dtype} is not an integer")
        return int(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __repr__(self) -> str:
        import numpy as np

        details = f"dtype={self.dtype}, device={self.device!r}"
        details += "" if (axis := self.sharding.axis) is None else f", axis={axis}"
        details += ", requires_grad=True" if self.requires_grad else ""
        try:
            # Reading this tensor itself could end its history, and looking must change nothing.
            array = to_array(self.detach())
        except _core.Error as error:
            return f"Tensor(<{error}>, shape={self.shape}, {details})"
        shape = "" if 0 < array.size <= np.get_printoptions()["threshold"] else f"shape={self.shape}, "
        return f"Tensor({np.array2string(array, separator=', ', prefix='Tensor(')}, {shape}{details})"

    # Copying and converting.

    def contiguous(self, **kwargs: object) -> Tensor:
        """The same value, computed once: it is stored, unless one kernel uses all of it element for element."""
        return ops.contiguous(self)

    def clone(self, device: OptionalDevices = None) -> Tensor:
        """An equal tensor that shares nothing writable with this one. Gradients flow through it."""
        copy = ops.clone(self)
        return copy.to(device or copy.device)

    def to(self, device: OptionalDevices) -> Tensor:
        """A copy on another device, or whole on each of several, or this tensor if it is there already."""
        return ops.to(self, device_name(device) or _core.default_device())

    def to_(self, device: OptionalDevices) -> Tensor:
        """Moves this tensor and its gradient, as `to` copies it."""
        if (moved := self.to(device)) is not self:
            grad = self.grad
            self.replace(moved).grad = None if grad is None else grad.to(device)
        return self

    def shard(self, devices: Sequence[str], axis: builtins.int | None = None) -> Tensor:
        """A copy that is split along `axis` among devices of one kind, or without one is whole on each."""
        return ops.shard(self, [devices] if isinstance(devices, str) else devices, axis)

    def shard_(self, devices: Sequence[str], axis: builtins.int | None = None) -> Tensor:
        """Moves this tensor and its gradient, as `shard` copies it."""
        return ops.shard_(self, [devices] if isinstance(devices, str) else devices, axis)

    def shard_like(self, y: Tensor) -> Tensor:
        """A copy on the devices of `y`, split as that is."""
        return ops.shard_like(self, y)

    def cast(self, dtype: DTypeLike) -> Tensor:
        """The values in another dtype, or this tensor if it has that one."""
        return ops.cast(self, dtype)

    def bitcast(self, dtype: DTypeLike) -> Tensor:
        """The same bytes as another dtype. Between dtypes of different sizes the last axis changes."""
        return ops.bitcast(self, dtype)

    def bool(self) -> Tensor:
        """Casts to bool."""
        return ops.cast(self, dtypes.bool)

    def short(self) -> Tensor:
        """Casts to int16."""
        return ops.cast(self, dtypes.int16)

    def int(self) -> Tensor:
        """Casts to int32."""
        return ops.cast(self, dtypes.int32)

    def long(self) -> Tensor:
        """Casts to int64."""
        return ops.cast(self, dtypes.int64)

    def half(self) -> Tensor:
        """Casts to float16."""
        return ops.cast(self, dtypes.float16)

    def bfloat16(self) -> Tensor:
        """Casts to bfloat16."""
        return ops.cast(self, dtypes.bfloat16)

    def float(self) -> Tensor:
        """Casts to float32."""
        return ops.cast(self, dtypes.float32)

    def double(self) -> Tensor:
        """Casts to float64."""
        return ops.cast(self, dtypes.float64)

    def __reduce__(self) -> tuple[object, ...]:
        contents = (to_bytes(self.detach()), _core.current_shape(self), self.dtype, self._computing_device())
        return _unpickle, (*contents, self.sharding.axis), (self.requires_grad, self.is_param, self.grad)

    def __setstate__(self, state: tuple[builtins.bool, builtins.bool, Tensor | None]) -> None:
        requires_grad, is_param, self.grad = state
        ops.is_param_(ops.requires_grad_(self, requires_grad), is_param)

    def __deepcopy__(self, memo: dict[builtins.int, object]) -> Tensor:
        copy, grad = self.detach().clone(), self.grad
        copy.__setstate__((self.requires_grad, self.is_param, None if grad is None else grad.detach().clone()))
        return copy

    # Writing. Expressions built earlier keep the old value; views and their base see the new one.

    def assign(self, x: Any) -> Tensor:
        """Writes `x`, broadcast to this tensor's shape. If `x` is a tensor, it must have this one's dtype."""
        return ops.assign(self, x if isinstance(x, Tensor) else to_tensor(x, self._computing_device(), self.dtype))

    def replace(self, x: Tensor) -> Tensor:
        """Makes this tensor hold `x`, of the same shape but any dtype or device. A view stops being one."""
        return ops.replace(self, x)

    # Gradients.

    @property
    def grad(self) -> Tensor | None:
        """What `backward` has accumulated."""
        return _core.grad(self)

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        _core.set_grad(self, grad)

    @property
    def requires_grad(self) -> builtins.bool:
        """Whether `backward` gives this tensor a gradient, even through values that were realised on the way."""
        return _core.requires_grad(self)

    @requires_grad.setter
    def requires_grad(self, requires_grad: builtins.bool) -> None:
        self.requires_grad_(requires_grad)

    def requires_grad_(self, requires_grad: builtins.bool = True) -> Tensor:
        """Sets `requires_grad`, and `is_param` with it: False freezes a weight."""
        return ops.requires_grad_(self, requires_grad)

    @property
    def is_param(self) -> builtins.bool:
        """Whether an optimiser that is given this tensor updates it."""
        return _core.is_param(self)

    @is_param.setter
    def is_param(self, is_param: builtins.bool) -> None:
        ops.is_param_(self, is_param)

    def is_param_(self, is_param: builtins.bool = True) -> Tensor:
        """Sets `is_param`."""
        return ops.is_param_(self, is_param)

    def detach(self) -> Tensor:
        """The same value, through which no gradient flows."""
        return ops.detach(self)

    def contiguous_backward(self) -> Tensor:
        """The same value, whose gradient is stored instead of being fused into its consumers."""
        return ops.contiguous_backward(self)

    def backward(self, gradient: Tensor | None = None) -> Tensor:
        """Adds this scalar's gradient to `grad` of each tensor it depends on that requires one or is being optimised.

        Where the graph has no such tensor, every float tensor in it that is still held gets one.
        """
        return ops.backward(self, gradient)

    def gradient(self, *targets: Tensor, gradient: Tensor | None = None) -> list[Tensor]:
        """The gradients with respect to `targets`, which can be differentiated again."""
        return ops.gradient(self, targets, gradient)


def _unpickle(data: bytearray, shape: tuple[int, ...], dtype: DType, device: str, axis: int | None = None) -> Tensor:
    if axis is None:
        return _core.from_buffer(data, shape, dtype, device)
    return _core.from_buffer(data, shape, dtype, "CPU").shard(device.split(","), axis).realize()


_core.set_tensor_class(Tensor)
