"""Sound inputs for the targets in text_targets.h. A name begins with its target."""

import json
import struct


def sequence(key, *steps):
    return {"type": "Sequence", key: [{"type": step} if isinstance(step, str) else step for step in steps]}


def field(number, value):
    """Of a protocol buffer, for small values."""
    if isinstance(value, bytes):
        return bytes([number << 3 | 2, len(value)]) + value
    return (
        bytes([number << 3 | 5]) + struct.pack("<f", value) if isinstance(value, float) else bytes([number << 3, value])
    )


TOKENS = ["<unk>", "<s>", "</s>", "a", "b", "ab", "##b", "▁", "▁ab", "Ġ", "<0x0A>"]
VOCABULARY = {token: id for id, token in enumerate(TOKENS)}
REPLACE = {"type": "Replace", "pattern": {"Regex": r"\s+(?!\S)|[\s\p{N}]"}, "content": "▁"}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"}
SPLIT = {"type": "Split", "pattern": {"String": "b"}, "behavior": "MergedWithNext", "invert": False}
BPE = {
    "added_tokens": [{"id": 1, "content": "<s>", "lstrip": True, "rstrip": True}, {"id": 20, "content": "Ab"}],
    "normalizer": sequence("normalizers", "NFKC", {"type": "Prepend", "prepend": " "}, REPLACE),
    "pre_tokenizer": sequence("pretokenizers", METASPACE, "Digits", "ByteLevel"),
    "model": {"vocab": VOCABULARY, "merges": ["a b", ["▁", "ab"]], "unk_token": "<unk>", "byte_fallback": True},
    "post_processor": {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {}}],
        "special_tokens": {"s": {"ids": [1]}},
    },
    "decoder": sequence(
        "decoders", "ByteFallback", "ByteLevel", REPLACE, {"type": "Strip", "content": "a", "start": 1, "stop": 1}
    ),
}
WORD_PIECE = {
    "normalizer": sequence("normalizers", "BertNormalizer", "StripAccents"),
    "pre_tokenizer": sequence("pretokenizers", "BertPreTokenizer", "Whitespace", SPLIT),
    "model": {"vocab": VOCABULARY, "unk_token": "a", "continuing_subword_prefix": "##", "max_input_chars_per_word": 3},
    "post_processor": {"type": "BertProcessing", "cls": ["<s>", 1], "sep": ["</s>", 2]},
    "decoder": sequence("decoders", "WordPiece", METASPACE, {"type": "BPEDecoder", "suffix": "b"}),
}
PIECES = [
    field(1, field(1, token.encode()) + field(2, -float(id)) + field(3, [2, 3, 4, 1][min(id, 3)]))
    for token, id in VOCABULARY.items()
]

TEXT_SEEDS = {
    "tokenizer-bpe": json.dumps(BPE, ensure_ascii=False).encode(),
    "tokenizer-word-piece": json.dumps(WORD_PIECE, ensure_ascii=False).encode(),
    "sentencepiece": b"".join(PIECES) + field(2, field(3, 2)) + field(3, field(3, 1) + field(4, 1)),
    "template-statements": b"""{% set n = namespace(a=0) %}{# note -#}
  {%+ for m in messages[::-1] if m.role %}{% set n.a = n.a + loop.index * 7 // 2 % -3 %}
{% for k, v in m.items() %}{% if k not in 'role' %}{% continue %}
{% elif v %}{% break %}{% else %}{% endif %}{% endfor %}
{%- else %}{% endfor %}{% set t %}{{ n.a ~ '\\u00e9\\n' * 2 }}{% endset %}
{{ t[1:][0] if t is string and 1 < 2 else none }}""",
    "template-library": b"""{{ messages | selectattr('role', 'eq', 'user') | map(attribute='content')
| join(',') | trim }}
{{ {'a': [1, (true, none)], 'b': range(9, 1, -2) | list} | tojson(indent=2) | replace('a', 'bb') | upper | length }}
{{ messages.0.get('content').split() | first | reverse }}{{ 'a b'.split(' ', 1)[-1].strip('b').startswith(('a',)) }}
{{ x | default(strftime_now('%Y')) }}{{ 3 is not odd and raise_exception('no') }}""",
}
