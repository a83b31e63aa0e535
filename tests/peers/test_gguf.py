"""GGUF's tensors and metadata against the `gguf` package."""

import subprocess

import gguf
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gradine.nn.state import gguf_load

QUANTIZED = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K"]


def written(path, fill):
    writer = gguf.GGUFWriter(path, "test")
    fill(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.mark.parametrize("name", QUANTIZED)
def test_random_blocks_have_the_same_values(tmp_path, name):
    kind = gguf.GGMLQuantizationType[name]
    blocks = np.random.default_rng(0).integers(0, 256, (2, 5, 3, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
    blocks[..., [-1] if name == "Q6_K" else [1, 3]] &= 0xBF  # finite factors
    rows = blocks.reshape(2, 5, -1)
    _, tensors = gguf_load(written(tmp_path / "a.gguf", lambda writer: writer.add_tensor("w", rows, raw_dtype=kind)))
    assert_array_equal(tensors["w"].numpy(), gguf.dequantize(rows, kind), strict=True)


@pytest.mark.parametrize("name", ["F32", "F16", "BF16"])
def test_floats_have_the_same_values(tmp_path, name):
    kind = gguf.GGMLQuantizationType[name]
    stored = gguf.quantize(np.random.default_rng(0).standard_normal((3, 7), np.float32), kind)
    _, tensors = gguf_load(written(tmp_path / "a.gguf", lambda writer: writer.add_tensor("w", stored, raw_dtype=kind)))
    assert_array_equal(tensors["w"].float().numpy(), gguf.dequantize(stored, kind), strict=True)


def test_metadata_of_every_kind_and_another_alignment(tmp_path):
    def fill(writer):
        writer.add_custom_alignment(256)
        writer.add_int8("small", -3)
        writer.add_uint64("large", 2**40)
        writer.add_float64("real", 0.1)
        writer.add_bool("flag", True)
        writer.add_array("words", ["é", "漢"])
        writer.add_array("nested", [[1, 2], [3]])
        writer.add_tensor("w", np.arange(3, dtype=np.int32))

    metadata, tensors = gguf_load(written(tmp_path / "a.gguf", fill))
    expected = {"small": -3, "large": 2**40, "real": 0.1, "flag": True, "words": ["é", "漢"], "nested": [[1, 2], [3]]}
    assert {key: metadata[key] for key in expected} == expected
    assert tensors["w"].tolist() == [0, 1, 2]


def test_a_type_that_is_not_supported_is_named(tmp_path):
    blocks, kind = np.zeros((1, 84), np.uint8), gguf.GGMLQuantizationType.Q2_K
    path = written(tmp_path / "a.gguf", lambda writer: writer.add_tensor("w", blocks, raw_dtype=kind))
    with pytest.raises(ValueError, match="'w' has the type Q2_K, which is not supported"):
        gguf_load(path)
    assert "w  Q2_K  (1, 256)  84 B" in subprocess.check_output(["gradine", "inspect", path], text=True)
