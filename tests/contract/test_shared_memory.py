"""Memory shared on purpose: DLPack, from_blob and data."""

import weakref

import numpy as np
import pytest

from gradine import Tensor, TinyJit, dtypes

DENSE = [
    lambda a: a,
    lambda a: a.transpose(2, 0, 1),
    lambda a: a[::-1, :, ::-1].transpose(1, 0, 2),
    lambda a: a[1, None, :, :],
    lambda a: a[0, 0, 0, ...],
]


def block():
    return np.arange(120, dtype=np.float32).reshape(4, 5, 6).copy()


@pytest.mark.parametrize("view", DENSE)
def test_a_dense_array_is_imported_without_a_copy(view):
    array = view(block())
    tensor = Tensor.from_dlpack(array)
    array += 1
    np.testing.assert_array_equal(tensor.numpy(), view(block()) + 1)
    tensor.assign(tensor * 2)
    np.testing.assert_array_equal(array, view(block()) * 2 + 2)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (block()[::-1, ::2, 1:], "strides"),
        (np.lib.stride_tricks.as_strided(block(), (3, 2), (0, 4)), "strides"),
        (np.frombuffer(bytearray(17), np.float32, 4, 1), "aligned"),
        (np.frombuffer(bytes(8), np.int32), "read-only"),
    ],
)
def test_other_arrays_are_refused_unless_a_copy_is_allowed(array, message):
    with pytest.raises(ValueError, match=message):
        Tensor.from_dlpack(array)
    np.testing.assert_array_equal(Tensor.from_dlpack(array, copy=None).numpy(), array)


def test_a_copy_shares_nothing_in_either_direction():
    array, tensor = np.ones(3), Tensor([1.0])
    imported, exported = Tensor.from_dlpack(array, copy=True), np.from_dlpack(tensor, copy=True)
    array[0] = exported[0] = 5
    assert (imported.tolist(), tensor.tolist()) == ([1, 1, 1], [1])


@pytest.mark.parametrize("source", [[1.0], None, np.ones(2, np.complex64)])
def test_what_is_no_array_of_a_known_dtype_is_refused(source):
    with pytest.raises(TypeError, match="from_dlpack"):
        Tensor.from_dlpack(source)


@pytest.mark.parametrize("index", [..., np.s_[1:, ::2, ::-1], np.s_[:0], np.s_[1, None], np.s_[0, 0, 1, ...]])
def test_a_tensor_or_a_strided_view_is_exported_without_a_copy(index):
    base, whole = Tensor(block()) + 0, block()
    array = np.from_dlpack(base[index], copy=False)
    np.testing.assert_array_equal(array, whole[index])
    array[...] = whole[index] = -1
    np.testing.assert_array_equal(base.numpy(), whole)
    base.assign(7)
    assert (array == 7).all()


def test_a_view_that_no_strides_describe_is_exported_only_as_a_copy():
    padded = Tensor([1, 2]).pad((1, 0))
    assert np.from_dlpack(padded).tolist() == [0, 1, 2]
    with pytest.raises(BufferError, match="strides"):
        np.from_dlpack(padded, copy=False)


@pytest.mark.parametrize("dtype", dtypes.all)
def test_every_dtype_goes_out_and_comes_back(dtype):
    tensor = Tensor([1, 0]).cast(dtype)
    twin = Tensor.from_dlpack(tensor)
    tensor[1] = tensor[0]
    assert (twin.dtype, twin.tolist()) == (dtype, [1, 1])


def test_each_side_keeps_the_memory_alive_and_then_lets_go():
    exported = np.from_dlpack(Tensor.ones(2**16) * 3)
    Tensor.zeros(2**16).contiguous().realize()
    assert (exported == 3).all()

    array = block()
    alive, doubled = weakref.ref(array), Tensor.from_dlpack(array) * 2
    del array
    assert alive() is not None
    assert doubled.sum().realize(doubled).item() == 120 * 119
    assert alive() is None


def test_exporting_does_not_expose_an_equal_tensor_or_change_an_earlier_expression():
    x = Tensor(block())
    twin = x.clone().realize()
    np.from_dlpack(x)[...] = 1
    later = x + 1
    x.assign(5)
    assert (twin.sum().item(), later.mean().item()) == (120 * 119 / 2, 2)


def test_shared_memory_is_never_assumed_unchanged_nor_written_over():
    array = np.zeros(64, np.float32)
    tensor = Tensor.from_dlpack(array)
    step = TinyJit(lambda: tensor.assign(tensor + 1).sum())
    for turn in range(4):
        array[:] = 10 * turn
        assert step().item() == 64 * (10 * turn + 1) and array[0] == 10 * turn + 1
    result = (Tensor.from_dlpack(array) + 1).realize()
    copy = tensor.clone().realize()
    array[0] = -1
    assert (array[1], result[0].item(), copy[0].item()) == (31, 32, 31)


def test_from_blob_is_a_tensor_over_an_address():
    array = np.arange(6, dtype=np.int16)
    tensor = Tensor.from_blob(array.ctypes.data, (2, 3), dtype=dtypes.int16, device="CPU")
    array[0] = 9
    tensor[1] = tensor[0]
    assert array.tolist() == [9, 1, 2, 9, 1, 2]
    with pytest.raises(ValueError, match="null"):
        Tensor.from_blob(0, (2,))


def test_data_is_the_tensors_own_memory_where_that_is_row_major():
    x = Tensor([[1.0, 2.0], [3.0, 4.0]])
    x.data()[0, 1] = 5
    x[1].data()[0] = 6
    assert x.tolist() == [[1, 5], [6, 4]]
    for view in (x.T, x.pad((0, 1))):
        assert view.data().readonly and view.data().tolist() == view.tolist()
    assert (Tensor([1.0]).bfloat16().data().tobytes(), Tensor.zeros(0, 2).data().nbytes) == (b"\x80\x3f", 0)
