"""Sampling, the key-value cache and `gradine generate`, on a tiny Llama whose tokens are letters."""

import json
import string
import subprocess
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gradine import Context, GlobalCounters, Tensor, TinyJit
from gradine.models import LanguageModel
from gradine.nn.state import safe_load, safe_save

TOKENS = [*string.ascii_lowercase, "<end>"]
CONFIG = {
    "model_type": "llama",
    "vocab_size": len(TOKENS),
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 48,
}
BLOCK = {
    "input_layernorm": (32,),
    "self_attn.q_proj": (32, 32),
    "self_attn.k_proj": (16, 32),
    "self_attn.v_proj": (16, 32),
    "self_attn.o_proj": (32, 32),
    "post_attention_layernorm": (32,),
    "mlp.gate_proj": (48, 32),
    "mlp.up_proj": (48, 32),
    "mlp.down_proj": (32, 48),
}
SHAPES = {"model.embed_tokens": (27, 32), "model.norm": (32,), "lm_head": (27, 32)} | {
    f"model.layers.{layer}.{name}": shape for layer in range(2) for name, shape in BLOCK.items()
}


def write_model(folder, end=None, **changes):
    generator = np.random.default_rng(0)
    weights = {
        f"{name}.weight": (generator.standard_normal(shape) * 0.25 + (len(shape) == 1)).astype(np.float32)
        for name, shape in SHAPES.items()
    }
    safe_save({name: Tensor(array) for name, array in weights.items()}, folder / "model.safetensors")
    template = "{% for message in messages %}{{ message.role[0] }}{{ message.content }}{% endfor %}a"
    files = {
        "config.json": CONFIG | changes,
        "tokenizer.json": {
            "model": {"type": "BPE", "vocab": {token: id for id, token in enumerate(TOKENS)}, "merges": []},
            "decoder": {"type": "Fuse"},
        },
        "tokenizer_config.json": {"eos_token": end, "chat_template": template},
    }
    for name, contents in files.items():
        (folder / name).write_text(json.dumps(contents))
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def model(folder):
    return LanguageModel(folder)


def command(folder, *options, typed=""):
    arguments = ["gradine", "generate", "--model", folder, "--temperature", "0", *options]
    return subprocess.run(arguments, input=typed, capture_output=True, text=True)


def test_logits_do_not_depend_on_what_came_before(folder, model):
    ids = list(range(20))
    with Context(DEV="INTERP", JIT=0):
        expected = LanguageModel(folder).logits(ids, 20).numpy()
    for end in (20, 3, 4, 5, 17, 17, 1, 12):
        model.logits([*ids[: end // 2], 25, 25])
        assert_allclose(model.logits(ids[:end]).numpy()[0], expected[end - 1], atol=1e-4)


def test_decoding_compiles_and_copies_nothing(model):
    model.generate("abc", 4, temperature=0)
    GlobalCounters.reset()
    assert len(model.generate("abc", 40, temperature=0).ids) == 40
    assert (GlobalCounters.compiled, GlobalCounters.copies) == (0, 0)


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p"), [(1, 0, 1), (0.5, 0, 1), (2, 3, 1), (1, 0, 0.6), (1, 8, 0.5)]
)
def test_draws_follow_the_narrowed_distribution(model, temperature, top_k, top_p):
    weights = np.exp(model.logits([0]).numpy()[0] / temperature)
    kept = np.argsort(-weights)[: top_k or None]
    kept = kept[: np.searchsorted(np.cumsum(weights[kept]), top_p * weights[kept].sum()) + 1]
    options = {"temperature": temperature, "top_k": top_k, "top_p": top_p}
    counts = Counter(model.generate("a", 1, seed=seed, **options).ids[0] for seed in range(2000))
    assert set(counts) <= set(kept)
    assert_allclose([counts[id] / 2000 for id in kept], weights[kept] / weights[kept].sum(), atol=0.04)


def test_a_seed_repeats_and_the_listener_hears_it_all(model):
    pieces = []
    first = model.generate("abc", 30, temperature=2, seed=1, listener=pieces.append)
    assert len(pieces) == 30
    assert "".join(pieces) == first.text
    assert model.generate("abc", 30, temperature=2, seed=1) == first
    assert model.generate("abc", 30, temperature=2, seed=2) != first
    assert model.generate("abc", 30, temperature=2) != model.generate("abc", 30, temperature=2)


def test_it_stops_at_an_end_token(tmp_path, model):
    whole = model.generate("abc", 10, temperature=0)
    end = whole.ids[5]
    cut = LanguageModel(write_model(tmp_path, TOKENS[end])).generate("abc", 10, temperature=0)
    assert (whole.stop, cut.stop) == ("token_limit", "end_token")
    assert cut.ids == whole.ids[: whole.ids.index(end)]


def test_it_still_works_after_a_listener_raises(model):
    expected = model.generate("abc", 8, temperature=0)
    with pytest.raises(ZeroDivisionError):
        model.generate("xyz", listener=lambda text: 1 / 0)
    assert model.generate("abc", 8, temperature=0) == expected


def test_it_refuses_to_be_captured(model):
    expected, jitted = model.logits([1, 2, 3]).numpy(), TinyJit(lambda x: model.logits([4, 5]) + x)
    jitted(Tensor([0.0]))
    with pytest.raises(RuntimeError, match="cannot run inside a jitted function"):
        jitted(Tensor([0.0]))
    assert_allclose(model.logits([1, 2, 3]).numpy(), expected, atol=1e-5)


def test_bad_arguments_are_named(model):
    with pytest.raises(IndexError, match="no token 27 in a vocabulary of 27"):
        model.logits([1, 27])
    with pytest.raises(ValueError, match="last 1 of 0 tokens"):
        model.logits([])
    for option, value in [("tokens", -1), ("temperature", float("nan")), ("top_k", -1), ("top_p", 1.5)]:
        with pytest.raises(ValueError, match=option):
            model.generate("a", **{option: value})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "bert"}, "its model_type is 'bert'"),
        ({"hidden_act": "relu"}, "hidden_act is .*relu.*, which is not supported"),
        (
            {"rope_scaling": {"type": "yarn"}, "rope_parameters": {"rope_theta": 1e4}},
            "rope_type 'yarn' is not supported",
        ),
        ({"num_hidden_layers": 3}, "lack 'layers.2"),
        ({"num_hidden_layers": 1}, "'layers.1.* has no place in the model"),
        ({"num_key_value_heads": 3}, "cannot share 3 key heads"),
        ({"intermediate_size": 50}, r"has the shape \(48, 32\), and the configuration needs \(50, 32\)"),
        ({"hidden_size": "32"}, "hidden_size must be an integer, and is a string"),
    ],
)
def test_a_model_that_is_not_supported_is_refused_by_name(tmp_path, changes, message):
    with pytest.raises(ValueError, match=f"{tmp_path}: .*{message}"):
        LanguageModel(write_model(tmp_path, **changes))


def test_damaged_weights_give_an_error_and_not_text(tmp_path):
    weights = safe_load(write_model(tmp_path) / "model.safetensors")
    weights["lm_head.weight"][3, 0] = float("nan")
    safe_save(weights, tmp_path / "model.safetensors")
    with pytest.raises(RuntimeError, match="not finite"):
        LanguageModel(tmp_path).generate("a")


def test_the_command_prints_the_prompt_and_what_follows(folder, model):
    result = command(folder, "--prompt", "abc", "--tokens", "9")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == f"abc{model.generate('abc', 9, temperature=0).text}\n"


def test_the_command_says_when_text_passes_the_context_length(folder):
    stopped = command(folder, "--prompt", "a" * 45)
    assert stopped.stderr == "gradine: stopped after 4 tokens, at the model's context length of 48\n"
    refused = command(folder, "--prompt", "a" * 49)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "the prompt has 49 tokens, and the model's context length is 48" in refused.stderr


def test_a_chat_answers_each_line_and_remembers_the_earlier_ones(folder, model):
    first = model.generate("sxuhia", 3, temperature=0).text
    second = model.generate(f"sxuhia{first}ubyea", 3, temperature=0).text
    result = command(folder, "--chat", "--system", "x", "--tokens", "3", typed="hi\r\n\nbye")
    assert (result.stdout, result.stderr) == (f"{first}\n{second}\n", "")


def test_the_command_names_what_stands_in_place_of_a_model(tmp_path):
    assert "No such file" in command(tmp_path / "absent.gguf").stderr
    (tmp_path / "model.gguf").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "Git LFS pointer" in command(tmp_path / "model.gguf").stderr
