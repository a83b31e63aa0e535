import json

import pytest

from gradine.tokenizer import Tokenizer


@pytest.fixture
def folder_with(tmp_path_factory):
    """Writes a model's folder. A keyword such as `vocab_txt` names a file, whose value is bytes, text or JSON."""

    def write(**files):
        folder = tmp_path_factory.mktemp("model")
        for name, value in files.items():
            text = value if isinstance(value, (str, bytes)) else json.dumps(value)
            (folder / ".".join(name.rsplit("_", 1))).write_bytes(text if isinstance(text, bytes) else text.encode())
        return folder

    return write


@pytest.fixture
def llama_like():
    """A tokenizer.json in SentencePiece's style. The byte b has the id 3 + b."""
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "b", "ab", "▁ab", "▁▁"]
    return {
        "added_tokens": [{"id": id, "content": tokens[id], "special": True, "normalized": False} for id in range(3)],
        "normalizer": {
            "type": "Sequence",
            "normalizers": [
                {"type": "Prepend", "prepend": "▁"},
                {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
            ],
        },
        "model": {
            "type": "BPE",
            "vocab": {token: id for id, token in enumerate(tokens)},
            "merges": ["a b", "▁ ab", "▁ ▁"],
            "unk_token": "<unk>",
            "byte_fallback": True,
        },
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
            "special_tokens": {"<s>": {"ids": [1]}},
        },
        "decoder": {
            "type": "Sequence",
            "decoders": [
                {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
                {"type": "ByteFallback"},
                {"type": "Fuse"},
                {"type": "Strip", "content": " ", "start": 1, "stop": 0},
            ],
        },
    }


@pytest.fixture
def llama(folder_with, llama_like):
    return Tokenizer(folder_with(tokenizer_json=llama_like))
