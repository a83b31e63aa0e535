"""Lazy tensors, autograd and a fusing compiler, with tinygrad's API."""

from gradine import nn
from gradine._core import Error, __version__
from gradine.device import Device
from gradine.dtype import dtypes
from gradine.helpers import Context, GlobalCounters, getenv
from gradine.jit import TinyJit, function
from gradine.tensor import Tensor
from gradine.variable import Variable

__all__ = [
    "Context",
    "Device",
    "Error",
    "GlobalCounters",
    "Tensor",
    "TinyJit",
    "Variable",
    "__version__",
    "dtypes",
    "function",
    "getenv",
    "nn",
]
