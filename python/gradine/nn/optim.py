"""Optimisers, learning-rate schedules, gradient clipping and loss scaling.

Whatever changes from step to step is a tensor, so all of this works inside a jitted function, and `get_state_dict` and
`load_state_dict` save and restore it. Steps are always compiled together, whatever `fused` is.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any, TypeAlias

from gradine import _core
from gradine._tensor.arguments import OptionalDevices
from gradine.tensor import Tensor

__all__ = [
    "Adam",
    "AdamW",
    "Curve",
    "LAMB",
    "LARS",
    "LRSchedule",
    "LossScaler",
    "Muon",
    "Optimizer",
    "OptimizerGroup",
    "SGD",
    "clip_grad_norm",
    "clip_grad_value",
    "cosine_decay",
    "exponential_decay",
    "linear_ramp",
    "step_decay",
    "warmup",
]

Curve: TypeAlias = Callable[[Tensor], Tensor]


def _listed(tensors: Iterable[Tensor] | Tensor) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _after_averaging(step: Callable[..., Any]) -> Callable[..., Any]:
    """A subclass's own step must see the ranks' mean gradients too, if it is data parallel."""

    @wraps(step)
    def averaged_step(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        _core.distributed.average_gradients(self.params)
        return step(self, *args, **kwargs)

    return averaged_step


class Optimizer:
    """The base of the optimisers. A subclass of your own defines `schedule_step`."""

    # The C++ optimiser is in a slot, so that the attributes are exactly the state.
    __slots__ = ("__dict__", "__weakref__", "_native")

    params: list[Tensor]
    buffers: list[Tensor]  # the tensors given that are not parameters, such as running statistics
    lr: Tensor  # assigning a number or a tensor to it writes into it, so a jitted step sees the change

    def __init__(
        self, params: Iterable[Tensor], lr: float, device: OptionalDevices = None, fused: bool = False
    ) -> None:
        self._start(_core.custom_optimizer(_listed(params), lr), device, fused)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in vars(cls).keys() & {"step", "schedule_step"}:
            setattr(cls, name, _after_averaging(vars(cls)[name]))

    def _start(self, native: _core.Optimizer, device: OptionalDevices, fused: bool) -> None:
        self._native = native
        vars(self).update(native.attributes(), fused=fused)
        self.device = self.lr.device
        if device is not None and self.lr.to(device) is not self.lr:
            raise _core.ValueError(f"{type(self).__name__}: its state lives with the parameters, not on {device}")

    def _new_native(self) -> _core.Optimizer:
        return _core.custom_optimizer(self.params, 0)

    def _current(self) -> _core.Optimizer:
        """The C++ optimiser, with the attributes as they are now."""
        self._native.read_attributes(self)
        return self._native

    def _steps_natively(self) -> bool:
        return type(self).step is Optimizer.step and type(self).schedule_step is Optimizer.schedule_step

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "lr" or "lr" not in vars(self):
            super().__setattr__(name, value)
        elif value is not self.lr:
            self.lr.assign(value.cast(self.lr.dtype) if isinstance(value, Tensor) else value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._native = self._new_native()

    def zero_grad(self) -> None:
        """Forgets the parameters' gradients."""
        for param in self.params:
            param.grad = None

    def step(self) -> None:
        """Updates each parameter that has a gradient. It needs training mode."""
        _core.distributed.average_gradients(self.params)
        # A bad batch, or one that does not fit in memory, must fail before any weight depends on it.
        _core.realize([grad for param in self.params if (grad := param.grad) is not None])
        _core.realize(self.schedule_step())

    def schedule_step(self) -> list[Tensor]:
        """The same as `step`, but computes nothing: returns the tensors for the caller to realise."""
        return self._current().schedule_step()


class OptimizerGroup(Optimizer):
    """Steps several optimisers as one."""

    def __init__(self, *optimizers: Optimizer) -> None:
        self.optimizers = optimizers
        self.params = [param for optimizer in optimizers for param in optimizer.params]
        self.buffers = [buffer for optimizer in optimizers for buffer in optimizer.buffers]

    def __getitem__(self, i: int) -> Optimizer:
        return self.optimizers[i]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def _current(self) -> _core.Optimizer:
        return _core.OptimizerGroup([optimizer._current() for optimizer in self.optimizers])

    def _steps_natively(self) -> bool:
        is_plain = type(self).step is Optimizer.step and type(self).schedule_step is OptimizerGroup.schedule_step
        return is_plain and all(optimizer._steps_natively() for optimizer in self.optimizers)

    def schedule_step(self) -> list[Tensor]:
        return [tensor for optimizer in self.optimizers for tensor in optimizer.schedule_step()]


class LARS(Optimizer):
    """Gradient descent with momentum and a rate for each layer. SGD and Muon are special cases."""

    momentum: float
    wd: float
    b: list[Tensor]

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 0.001,
        momentum: float = 0.9,
        weight_decay: float = 1e-4,
        ns_steps: int = 0,
        ns_coefficients: Sequence[float] | None = None,
        nesterov: bool = False,
        classic: bool = True,
        pre_wd: bool = True,
        tcoef: float = 0.001,
        device: OptionalDevices = None,
        fused: bool = False,
    ) -> None:
        options = (lr, momentum, weight_decay, ns_steps, ns_coefficients or (), nesterov, classic, pre_wd, tcoef)
        self._start(_core.LARS(_listed(params), options), device, fused)

    def _new_native(self) -> _core.Optimizer:
        return LARS(self.params)._native


class SGD(LARS):
    """Stochastic gradient descent. With `classic`, the rate scales the gradient before it enters the momentum."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 0.001,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        classic: bool = False,
        device: OptionalDevices = None,
        fused: bool = False,
    ) -> None:
        self._start(_core.SGD(_listed(params), (lr, momentum, weight_decay, nesterov, classic)), device, fused)


class Muon(LARS):
    """Gradient descent with momentum, whose update is orthogonalised by Newton-Schulz steps."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 0.001,
        momentum: float = 0.95,
        weight_decay: float = 0.1,
        ns_steps: int = 5,
        ns_coefficients: Sequence[float] = (3.4445, -4.775, 2.0315),
        nesterov: bool = True,
        device: OptionalDevices = None,
        fused: bool = False,
    ) -> None:
        options = (lr, momentum, weight_decay, ns_steps, ns_coefficients, nesterov)
        self._start(_core.Muon(_listed(params), options), device, fused)


class LAMB(Optimizer):
    """AdamW with a rate for each layer, which `adam` turns off."""

    b1: float
    b2: float
    eps: float
    wd: float
    b1_t: Tensor
    b2_t: Tensor
    m: list[Tensor]
    v: list[Tensor]

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 0.001,
        b1: float = 0.9,
        b2: float = 0.999,
        eps: float = 1e-6,
        weight_decay: float = 0.0,
        adam: bool = False,
        device: OptionalDevices = None,
        fused: bool = False,
    ) -> None:
        self._start(_core.LAMB(_listed(params), (lr, b1, b2, eps, weight_decay, adam)), device, fused)

    def _new_native(self) -> _core.Optimizer:
        return LAMB(self.params)._native


class Adam(LAMB):
    """Scales each element's step by running moments of its gradient."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 0.001,
        b1: float = 0.9,
        b2: float = 0.999,
        eps: float = 1e-8,
        device: OptionalDevices = None,
        fused: bool = False,
    ) -> None:
        super().__init__(params, lr, b1, b2, eps, 0.0, True, device, fused)


class AdamW(LAMB):
    """Adam with weight decay that is kept apart from the gradient."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 0.001,
        b1: float = 0.9,
        b2: float = 0.999,
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        device: OptionalDevices = None,
        fused: bool = False,
    ) -> None:
        super().__init__(params, lr, b1, b2, eps, weight_decay, True, device, fused)


def step_decay(step_size: int, gamma: float = 0.1) -> Curve:
    """Multiplies by `gamma` after every `step_size` steps."""
    return _core.step_decay(step_size, gamma)


def exponential_decay(gamma: float) -> Curve:
    """Multiplies by `gamma` after every step."""
    return _core.exponential_decay(gamma)


def linear_ramp(total_steps: int, start: float = 1.0, end: float = 0.0) -> Curve:
    """Goes from `start` to `end` over `total_steps`, and stays there."""
    return _core.linear_ramp(total_steps, start, end)


def cosine_decay(total_steps: int, end: float = 0.0) -> Curve:
    """Half a cosine from 1 down to `end` over `total_steps`, and stays there."""
    return _core.cosine_decay(total_steps, end)


def warmup(warmup_steps: int, after: Curve) -> Curve:
    """Rises linearly to 1 over `warmup_steps`, and then starts `after`."""
    return _core.warmup(warmup_steps, after)


class LRSchedule:
    """Sets an optimiser's rate, now and after each `step`, to its initial rate times `curve(steps taken)`."""

    def __init__(self, optimizer: Optimizer, curve: Curve) -> None:
        self._native = _core.LRSchedule(optimizer._current(), curve)
        vars(self).update(self._native.state())

    def step(self) -> None:
        self._native.step()


def clip_grad_norm(parameters: Iterable[Tensor], max_norm: float, p: float = 2.0) -> Tensor:
    """Scales the gradients down so that their joint p-norm is at most `max_norm`. Returns the norm that they had."""
    return _core.clip_grad_norm(_listed(parameters), max_norm, p)


def clip_grad_value(parameters: Iterable[Tensor], limit: float) -> None:
    """Clamps each element of the gradients to [-limit, limit]."""
    _core.clip_grad_value(_listed(parameters), limit)


class LossScaler:
    """Keeps small half-precision gradients from vanishing: `scaler.scale(loss).backward(); scaler.step(optimizer)`.

    The scale changes with each step, so a scaled loss serves one optimiser. An `OptimizerGroup` makes one of several. A
    subclass that defines its own `step` or `schedule_step` is refused.
    """

    factor: Tensor

    def __init__(
        self,
        init_scale: float = 65536.0,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
    ) -> None:
        self._native = _core.LossScaler((init_scale, growth_factor, backoff_factor, growth_interval))
        vars(self).update(self._native.state())

    def scale(self, loss: Tensor) -> Tensor:
        return self._native.scale(loss)

    def unscale(self, optimizer: Optimizer) -> None:
        """Divides the gradients by the scale, for clipping them before `step`."""
        self._native.unscale(optimizer._current())

    def step(self, optimizer: Optimizer) -> None:
        """Steps on the unscaled gradients. If one is not finite, the step changes nothing and the scale shrinks."""
        if not optimizer._steps_natively():
            name = type(optimizer).__name__
            raise _core.ValueError(f"LossScaler: {name} has a step written in Python, which it could not take back")
        self._native.step(optimizer._current())
