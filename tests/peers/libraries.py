"""Running a row in Gradine, PyTorch and tinygrad, and comparing what comes out."""

import numpy as np
import tinygrad
import torch
from reference import reference

import gradine


class Library:
    def call(self, row):
        """The row's outputs, and its float inputs."""
        inputs = []

        def convert(array):
            tensor = self.tensor(array.copy(), row.backward and array.dtype.kind == "f")
            if array.dtype.kind == "f":
                inputs.append(tensor)
            return tensor

        args, kwargs = row.arguments(convert)
        result = self.function(row.op)(*args, **kwargs)
        return list(result) if isinstance(result, tuple | list) else [result], inputs

    def weighted_sum(self, tensors):
        """A scalar in which each element counts differently."""
        parts = [x for x in tensors if x.is_floating_point()]
        weights = [np.random.default_rng(1).uniform(0.5, 1.5, tuple(x.shape)).astype(np.float32) for x in parts]
        return sum((x * self.tensor(weight)).sum() for x, weight in zip(parts, weights))

    def derivatives(self, outputs, inputs, order):
        # Squaring gives linear ops a second derivative too.
        result = outputs if order == 1 else [x * x for x in outputs]
        for _ in range(order):
            result = self.gradient(self.weighted_sum(result), inputs)
        return result


class Gradine(Library):
    module = gradine

    def tensor(self, array, differentiable=False):
        return gradine.Tensor(array, requires_grad=True) if differentiable else gradine.Tensor(array)

    def function(self, op):
        method = getattr(self.module.Tensor, op)
        return method.fget if isinstance(method, property) else method

    def gradient(self, scalar, inputs):
        return scalar.gradient(*inputs)


class Tinygrad(Gradine):
    """Only builds graphs, for their dtypes and errors."""

    module = tinygrad

    def tensor(self, array, differentiable=False):
        return tinygrad.Tensor.empty(array.shape, dtype=array.dtype.name, device="PYTHON")


class PyTorch(Library):
    function = staticmethod(reference)

    def tensor(self, array, differentiable=False):
        tensor = torch.from_numpy(np.asarray(array)).requires_grad_(differentiable)
        return tensor.long() if tensor.dtype == torch.int32 else tensor  # its indices have 64 bits

    def gradient(self, scalar, inputs):
        if not scalar.requires_grad:
            return [torch.zeros_like(x) for x in inputs]
        return torch.autograd.grad(scalar, inputs, create_graph=True, materialize_grads=True)


GRADINE, TINYGRAD, PYTORCH = Gradine(), Tinygrad(), PyTorch()


def to_array(x):
    if isinstance(x, torch.Tensor):
        return (x.float() if x.dtype == torch.bfloat16 else x).detach().numpy()
    return np.asarray(x)


def assert_same(ours, theirs, rtol=1e-4, atol=1e-5, what="value"):
    """Compares two lists of tensors."""
    assert len(ours) == len(theirs)
    for position, (got, want) in enumerate(zip(map(to_array, ours), map(to_array, theirs))):
        assert got.shape == want.shape, f"{what} {position}"
        if got.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=rtol, atol=atol, err_msg=f"{what} {position}")
        else:
            np.testing.assert_array_equal(got, want, err_msg=f"{what} {position}")


def dtype_name(tensor):
    """Gradine has no weak dtypes: such a result has the default dtype of its kind."""
    return repr(tensor.dtype).replace("weak", "")
