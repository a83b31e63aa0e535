"""Published tokenisers, against tokenizers and transformers."""

import runpy
import shutil
from pathlib import Path

import pytest
import tokenizers
import transformers
from huggingface_hub import hf_hub_download

from gradine.tokenizer import TextStream, Tokenizer

texts = runpy.run_path(str(Path(__file__).parents[1] / "text" / "sample_texts.py"))["texts"]

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
BARE_FILES = {
    "openai-community/gpt2": ["vocab.json", "merges.txt"],
    "google-bert/bert-base-uncased": ["vocab.txt"],
    "google-bert/bert-base-cased": ["vocab.txt"],
    "FacebookAI/roberta-base": ["vocab.json", "merges.txt"],
}


def reference(model):
    theirs = tokenizers.Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    return theirs, texts([token.content for token in theirs.get_added_tokens_decoder().values()], count=2000)


@pytest.mark.parametrize("model", [*BARE_FILES, SMOLLM])
def test_a_model_by_name_encodes_decodes_and_streams_alike(model):
    ours, (theirs, samples) = Tokenizer(model), reference(model)
    assert len(ours) == theirs.get_vocab_size()
    for text in samples:
        ids = ours.encode(text)
        assert ids == theirs.encode(text).ids, ascii(text)
        assert ours.decode(ids) == theirs.decode(ids, skip_special_tokens=False)
        stream = TextStream(ours)
        assert "".join(map(stream.push, ids)) + stream.finish() == theirs.decode(ids)


@pytest.mark.parametrize("model", BARE_FILES)
def test_the_bare_vocabulary_encodes_alike(model, tmp_path):
    for name in [*BARE_FILES[model], "tokenizer_config.json"]:
        shutil.copy(hf_hub_download(model, name), tmp_path / name)
    ours, (theirs, samples) = Tokenizer(tmp_path), reference(model)
    for text in samples:
        assert ours.encode(text) == theirs.encode(text).ids, ascii(text)


def test_gpt2_begins_and_ends_with_the_same_token():
    ours = Tokenizer("openai-community/gpt2")
    assert (ours.bos, ours.end_tokens) == (50256, [50256])


@pytest.mark.parametrize("roles", [["user"], ["system", "user", "assistant", "user"]])
def test_smollm_chats_alike(roles):
    ours, theirs = Tokenizer(SMOLLM), transformers.AutoTokenizer.from_pretrained(SMOLLM)
    chat = [{"role": role, "content": f" What is {role} in 日本語?\n"} for role in roles]
    assert ours.chat_prompt(chat) == theirs.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
    assert ours.bos == theirs.bos_token_id
    assert theirs.eos_token_id in ours.end_tokens
