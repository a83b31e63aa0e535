"""Small language models with seeded weights, against transformers."""

import runpy
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
import transformers
from numpy.testing import assert_allclose

from gradine import Context
from gradine.models import LanguageModel

convert = runpy.run_path(str(Path(__file__).parents[2] / "bench" / "to_gguf.py"))["convert"]

SIZES = {
    "vocab_size": 101,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1100,
}
LLAMA_3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
CONFIGS = {
    "gpt2": transformers.GPT2Config(vocab_size=101, n_embd=64, n_layer=3, n_head=4, n_positions=300),
    "llama": transformers.LlamaConfig(**SIZES, tie_word_embeddings=True),
    "llama3": transformers.LlamaConfig(
        **SIZES, rope_parameters=LLAMA_3 | {"original_max_position_embeddings": 64, "rope_theta": 5e4}
    ),
    "mistral": transformers.MistralConfig(**SIZES, sliding_window=500),
    "qwen2": transformers.Qwen2Config(**SIZES),
    "qwen3": transformers.Qwen3Config(**SIZES, head_dim=24),
}
IDS = np.random.default_rng(0).integers(0, 101, 1100).tolist()


def saved(name, folder, **options):
    model = transformers.AutoModelForCausalLM.from_config(CONFIGS[name]).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder, **options)
    return model


def assert_same_logits(ours, theirs, decoding_tolerance=1e-4, length=40):
    with torch.no_grad():
        expected = theirs(torch.tensor([IDS[:length]])).logits[0].numpy()
    assert_allclose(ours.logits(IDS[: length - 4], length - 4).numpy(), expected[:-4], atol=1e-4)
    for end in range(length - 3, length + 1):
        assert_allclose(ours.logits(IDS[:end]).numpy()[0], expected[end - 1], atol=decoding_tolerance)


@pytest.mark.parametrize("name", CONFIGS)
def test_a_prompt_and_then_single_tokens(tmp_path, name):
    theirs = saved(name, tmp_path, max_shard_size="100KB" if name == "qwen2" else "1GB")
    assert_same_logits(LanguageModel(tmp_path), theirs)


def test_a_long_text_in_chunks_and_past_the_caches_first_size(tmp_path):
    theirs = saved("llama", tmp_path)
    ours = LanguageModel(tmp_path)
    ours.logits(IDS[:300] + [0] * 700)
    with torch.no_grad():
        expected = theirs(torch.tensor([IDS])).logits[0].numpy()
    assert_allclose(ours.logits(IDS[:1023], 400).numpy(), expected[623:1023], atol=2e-4)
    for end in (1024, 1025, 1026, 1100):
        assert_allclose(ours.logits(IDS[:end]).numpy()[0], expected[end - 1], atol=2e-4)


@pytest.mark.parametrize(("name", "kind"), [("gpt2", "Q8_0"), ("llama", "Q4_0"), ("qwen2", "Q5_1"), ("qwen3", "F16")])
def test_gguf_gives_the_logits_of_its_rounded_weights(tmp_path, name, kind):
    theirs = saved(name, tmp_path)
    convert(tmp_path, tmp_path / "model.gguf", kind)
    kind = gguf.GGMLQuantizationType[kind]
    for key, parameter in theirs.named_parameters():
        if parameter.ndim == 2 and ".wpe." not in key:
            rows = parameter.data.T if ".c_" in key else parameter.data
            rows.copy_(torch.tensor(gguf.dequantize(gguf.quantize(rows.contiguous().numpy(), kind), kind)))
    ours = LanguageModel(tmp_path / "model.gguf")
    with Context(INT_DOT=0):
        assert_same_logits(ours, theirs)
    assert_same_logits(ours, theirs, decoding_tolerance=1e-3)  # with inputs rounded to 16 bits


def test_the_context_ends_where_a_sliding_window_would_begin_to_hide_tokens(tmp_path):
    saved("mistral", tmp_path)
    assert LanguageModel(tmp_path).context_length == 500
