"""Tensors as Python objects: data in and out, arguments, operators, identity and errors."""

import copy
import operator
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradine
from gradine import Context, Tensor, Variable, dtypes

ARRAY = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.mark.parametrize(
    "array",
    [
        *(ARRAY.astype(dtype.canonical_name) for dtype in dtypes.all if dtype.fmt),
        *(ARRAY.T, ARRAY[::-1, 1:, ::2], np.broadcast_to(ARRAY[0, 0], (3, 4)), ARRAY.astype(">f4"), ARRAY[:, :0]),
        *(np.array(3, ">i2"), np.float16(2)),
    ],
)
def test_any_array_comes_back_equal(array):
    want = np.asarray(array, array.dtype.newbyteorder("="))
    assert_array_equal(Tensor(array).numpy(), want, strict=True)
    assert_array_equal(np.asarray(Tensor(array)), want, strict=True)


def test_data_is_copied_both_ways():
    array = np.zeros(2)
    x = Tensor(array)
    array[0] = 1
    x.numpy()[1] = 1
    Tensor(x).assign(1)
    assert x.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        *((True, dtypes.bool), (3, dtypes.int32), (0.5, dtypes.float32), ([], dtypes.float32)),
        *(([[True], [False]], dtypes.bool), ([True, 2], dtypes.int32), ([1, 0.5], dtypes.float32)),
        *(([-(2**40), 1], dtypes.int64), ([1, 2**64 - 1], dtypes.uint64), (2**40 + 1, dtypes.int64)),
    ],
)
def test_python_values_keep_their_value_in_the_default_dtype(data, dtype):
    assert (Tensor(data).dtype, Tensor(data).tolist()) == (dtype, data)


def test_a_given_dtype_converts_and_reinterprets_bytes():
    assert Tensor([300, -1], dtype="uint8").tolist() == [44, 255]
    assert Tensor([0.1], dtype=np.float64).item() == 0.1
    assert Tensor([1.5, -2], dtype=dtypes.bfloat16).tolist() == [1.5, -2]
    assert Tensor(b"\x01\x02").tolist() == [1, 2]
    assert Tensor(b"\x01\x02", dtype=dtypes.int16).tolist() == [513]
    assert Tensor([[1, 2]]).data().tolist() == [[1, 2]]
    with Context(DEFAULT_FLOAT=dtypes.half):
        assert Tensor([1.0]).dtype == Tensor.ones(1).dtype == dtypes.default_float == dtypes.half


@pytest.mark.parametrize("dtype", dtypes.all)
def test_each_dtype_is_the_one_that_the_library_means(dtype):
    x = Tensor.zeros(3, dtype=dtype.canonical_name)
    assert x.dtype is dtype is pickle.loads(pickle.dumps(dtype))
    assert x.nbytes() == 3 * dtype.itemsize


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda x: Tensor([[1], [1, 2]]), ValueError, "not rectangular"),
        (lambda x: Tensor("text"), TypeError, "from str"),
        (lambda x: Tensor([None]), TypeError, "must hold"),
        (lambda x: Tensor(np.zeros(1, complex)), TypeError, "complex128"),
        (lambda x: Tensor(b"abc", dtype="int16"), ValueError, "3 bytes"),
        (lambda x: x.cast("float17"), TypeError, "cast: 'float17'"),
        (lambda x: x + "a", TypeError, "add: expected a Tensor or a number, not str"),
        (lambda x: x + 2**70, ValueError, "64 bits"),
        (lambda x: x.sum(1.5), TypeError, "sum: expected an integer, not float"),
        (lambda x: x.sum(2**40), ValueError, "out of range"),
        (lambda x: x.gelu("fast"), ValueError, "'tanh', 'none', not 'fast'"),
        (lambda x: x.shrink([None] * 4), ValueError, "axis"),
        (lambda x: x.sum(3), IndexError, "3"),
        (lambda x: x[2], IndexError, "2"),
        (lambda x: x[0.5], IndexError, "not float"),
        (lambda x: x @ x, ValueError, r"\(2, 3, 4\)"),
        (lambda x: bool(x), TypeError, r"any\(\)"),
        (lambda x: len(x.sum()), TypeError, "no length"),
        (lambda x: Tensor.__new__(Tensor).shape, TypeError, "__init__"),
    ],
)
def test_a_bad_argument_raises_its_type_which_is_also_a_runtime_error(call, kind, message):
    with pytest.raises(kind, match=message) as caught:
        call(Tensor(ARRAY))
    assert isinstance(caught.value, gradine.Error) and isinstance(caught.value, RuntimeError)


@pytest.mark.parametrize(
    "name",
    [
        *("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"),
        *("lshift", "rshift", "and_", "or_", "xor"),
        *("lt", "le", "gt", "ge", "eq", "ne"),
    ],
)
def test_operators_match_numpy_in_every_form(name):
    apply, array = getattr(operator, name), np.array([1, 2, 3, 5], np.int32)
    for other in (3, np.int32(3), array[::-1]):
        assert_allclose(apply(Tensor(array), other).numpy(), apply(array, other), rtol=1e-6)
        assert_allclose(apply(other, Tensor(array)).numpy(), apply(other, array), rtol=1e-6)
    if in_place := getattr(operator, "i" + name.rstrip("_"), None):
        x = Tensor(array, dtype="float32" if name == "truediv" else None)
        assert in_place(x, 2) is x
        assert_allclose(x.numpy(), apply(array, 2))


@pytest.mark.parametrize(
    "index",
    [
        *np.s_[1, -1, np.int64(1), ::-1, -(10**30) : 10**30, 5:, None, ..., [1, 0], [], True],
        *(np.s_[..., 1:3], np.s_[0, None, ::2], np.s_[[0, 1], :, [3, 2]], np.s_[(0, 1), (2, 0)], np.s_[:, range(2)]),
        *(np.array([[1], [0]]), ARRAY > 20, [True, False], ()),
    ],
    ids=repr,
)
def test_indexing_reads_and_writes_as_numpy_does(index):
    x, array = Tensor(ARRAY), ARRAY.copy()
    assert_array_equal(x[index].numpy(), array[index], strict=True)
    x[index] = array[index] = -1
    assert_array_equal(x.numpy(), array)


def test_lists_and_arrays_follow_the_tensor_to_its_device():
    x = Tensor([1.0, 2.0], "INTERP")
    x[[0]] = [5.0]
    assert (np.ones(2) + x[[1, 0]]).tolist() == [3, 6]


def test_shapes_come_spread_or_in_any_sequence():
    x = Tensor(ARRAY)
    for sizes in ((6, 4), ((6, 4),), ([np.int64(6), -1],), (np.array([6, 4]),)):
        assert x.reshape(*sizes).shape == (6, 4)
    assert x.reshape(None, -1).shape == (2, 12)
    assert x.expand(5, None, -1, 4).shape == (5, 2, 3, 4)
    assert x.pad((None, (1, 0), (0, 2))).shape == x.pad((0, 2, 1, 0)).shape == x.pad_to(None, 4, 6).shape == (2, 4, 6)
    assert x.shrink((None, (0, 2), None)).shape == x.shrink_to(None, 2, None).shape == (2, 2, 4)
    assert Tensor.stack([x, x]).shape == x.stack(x).shape == (2, 2, 3, 4)
    assert x.rearrange("a b (c d) -> d a b c", c=2).shape == (2, 2, 3, 2)
    assert Tensor.zeros().shape == ()


def test_a_tensor_converts_to_python_values():
    assert (int(Tensor([2.5])), float(Tensor(2)), bool(Tensor([0])), f"{Tensor(0.5):.2f}") == (2, 2.0, False, "0.50")
    assert "abc"[Tensor(1)] == "b"
    assert [row.tolist() for row in Tensor([[1], [2]])] == [[1], [2]]
    assert Tensor([1]) not in (None, "text")


def test_repr_shows_the_values_and_keeps_the_history():
    assert repr(Tensor([1, 2], "CPU")) == "Tensor([1, 2], dtype=dtypes.int, device='CPU')"
    x = Tensor([3.0])
    y = (x * x).sum()
    assert "9." in repr(y)
    assert y.gradient(x)[0].item() == 6


def test_a_tensor_is_one_object_and_dies_with_its_last_reference():
    x = Tensor([1.0], requires_grad=True)
    assert x.realize() is x.cast(dtypes.float32) is x.assign(2) is x.to(x.device) is x
    (x * x).sum().backward()
    assert x.grad is x.grad and x.grad.item() == 4
    assert {x: 1}[x] == 1
    reference = weakref.ref(x)
    del x
    assert reference() is None


@pytest.mark.parametrize("duplicate", [copy.deepcopy, copy.copy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_the_values_and_flags_and_shares_nothing(duplicate):
    x = Tensor([1.0, 2.0], dtype=dtypes.bfloat16, requires_grad=True).is_param_(False)
    y = duplicate(x)
    x.assign(0)
    assert (y.tolist(), y.dtype, y.requires_grad, y.is_param) == ([1, 2], dtypes.bfloat16, True, False)


def test_a_bound_variable_is_a_size_that_refuses_to_decide_a_branch():
    size = Variable("size", 1, 4).bind(3)
    x = Tensor([1, 2, 3, 4])[:size]
    assert x.shape == (size,) and x.tolist() == [1, 2, 3]
    assert (size * x).tolist() == [3, 6, 9] and Tensor(2 * size + 1).item() == 7
    assert size > 0 and not size >= 5 and (size + 1).vmax == 5
    with pytest.raises(ValueError, match="depends on the value"):
        assert size > 2
    with pytest.raises(ValueError, match="size"):
        Variable("size", 1, 4).bind(5)
