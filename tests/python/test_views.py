"""Random programs of views and assignments match NumPy, wherever realize() is inserted."""

import math
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gradine import Tensor


class Program:
    """Keeps pairs of an array and a tensor, and does the same to both. Integers make the comparison exact."""

    def __init__(self, seed):
        self.random, self.pairs, self.log = random.Random(seed), [], []
        self.create()

    def pick(self):
        position = self.random.randrange(len(self.pairs))
        return position, *self.pairs[position]

    def keep(self, text, array, tensor):
        self.log.append(f"x{len(self.pairs)} = {text}  # {array.shape}")
        self.pairs.append((array, tensor))

    def slices(self, shape):
        choices = [slice(None), slice(None), slice(None, None, -1), slice(None, None, 2), slice(1, None), slice(-1)]
        return tuple(self.random.choice(choices if size > 1 else choices[:4]) for size in shape)

    def create(self):
        shape = self.random.choice([(6,), (4, 4), (3, 5), (2, 3, 4)])
        array = np.arange(math.prod(shape), dtype=np.int32).reshape(shape) * self.random.randint(1, 3)
        if self.random.random() < 0.3:
            self.keep("ones", np.ones(shape, np.int32), Tensor.ones(shape, dtype="int32"))
        else:
            self.keep(f"arange * {array.flat[1]}", array, Tensor(array))

    def view(self):
        at, array, tensor = self.pick()
        kind = self.random.choice(["slice", "slice", "row", "permute", "flip", "reshape"])
        if kind == "row" and array.ndim > 1:
            self.keep(f"x{at}[-1]", array[-1], tensor[-1])
        elif kind == "permute":
            order = self.random.sample(range(array.ndim), array.ndim)
            self.keep(f"x{at}.permute({order})", array.transpose(order), tensor.permute(order))
        elif kind == "flip":
            self.keep(f"x{at}.flip(0)", array[::-1], tensor.flip(0))
        elif kind == "reshape" and array.flags.c_contiguous:  # elsewhere NumPy may copy
            shape = (2, -1) if array.size % 2 == 0 and array.ndim != 2 else (-1,)
            self.keep(f"x{at}.reshape{shape}", array.reshape(shape), tensor.reshape(shape))
        else:
            index = self.slices(array.shape)
            self.keep(f"x{at}[{index}]", array[index], tensor[index])

    def compute(self):
        at, array, tensor = self.pick()
        kind = self.random.choice([" + 1", " + 1", " + 0", " * 1", ".clone()", ".sum(0, True)"])
        results = {
            " + 1": lambda: (array + 1, tensor + 1),
            " + 0": lambda: (array + 0, tensor + 0),
            " * 1": lambda: (array * 1, tensor * 1),
            ".clone()": lambda: (array.copy(), tensor.clone()),
            ".sum(0, True)": lambda: (array.sum(0, np.int32, keepdims=True), tensor.sum(0, True)),
        }
        self.keep(f"x{at}{kind}", *results[kind]())

    def source(self, shape):
        """Often a view of what is about to be written."""
        at = self.random.choice([at for at, (array, _) in enumerate(self.pairs) if array.shape == shape])
        array, tensor = self.pairs[at]
        kind = self.random.choice(["", ".flip(-1)", " * 2 + 1"])
        if kind == ".flip(-1)":
            array, tensor = array[..., ::-1], tensor.flip(-1)
        elif kind:
            array, tensor = array * 2 + 1, tensor * 2 + 1
        return f"x{at}{kind}", array.copy(), tensor

    def write(self):
        at, array, tensor = self.pick()
        text, values, source = self.source(array.shape)
        kind = self.random.choice(["assign", "add", "fill", "shift", "rows", "mask"])
        if kind == "assign":
            array[...] = values
            tensor.assign(source)
        elif kind == "add":
            array += values
            tensor += source
        elif kind == "fill":
            index, number = self.slices(array.shape), self.random.randrange(100)
            array[index] = tensor[index] = number
            text = f"{number} at {index}"
        elif kind == "shift":
            array[1:], tensor[1:] = values[:-1], source[:-1]
        elif kind == "rows":
            rows = self.random.sample(range(len(array)), (len(array) + 1) // 2)
            array[rows], tensor[rows] = values[: len(rows)], source[: len(rows)]
            text += f" at {rows}"
        else:
            array[values % 3 == 0], tensor[source % 3 == 0] = -1, -1
        self.log.append(f"{kind} x{at} from {text}")


@pytest.mark.parametrize("eagerness", [0, 0.3, 1])
@pytest.mark.parametrize("seed", range(50))
def test_views_and_assignments_match_numpy(device, seed, eagerness):
    program, chance = Program(seed), random.Random(seed + 1000)
    for _ in range(12):
        program.random.choices([program.create, program.view, program.compute, program.write], [1, 4, 2, 4])[0]()
        if chance.random() < eagerness:
            positions = chance.sample(range(len(program.pairs)), min(len(program.pairs), chance.randint(1, 2)))
            program.log.append(f"realize {positions}")
            Tensor.realize(*(program.pairs[position][1] for position in positions))
    for position in chance.sample(range(len(program.pairs)), len(program.pairs)):
        array, tensor = program.pairs[position]
        program.log.append(f"read x{position}")
        assert_array_equal(tensor.numpy(), array, err_msg="\n".join(program.log), strict=True)


def test_swapping_two_rows_through_a_clone(device):
    x = Tensor([[1, 2], [3, 4]]).realize()
    x[0], x[1] = x[1].clone(), x[0].clone()
    assert x.tolist() == [[3, 4], [1, 2]]


@pytest.mark.parametrize("view", [lambda x: x.expand(2, 3), lambda x: x.pad((1, 1))])
def test_writing_through_expand_or_pad_is_an_error(view):
    x = Tensor([1.0, 2.0, 3.0])
    with pytest.raises(RuntimeError):
        view(x).assign(0)
    assert x.tolist() == [1, 2, 3]
