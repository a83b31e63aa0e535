"""Tokenisers that are trained on the spot, against tokenizers, transformers, sentencepiece and llama.cpp."""

import json
import random
import runpy
import subprocess
from pathlib import Path

import gguf
import pytest
import sentencepiece
import tokenizers
import transformers
from tokenizers import AddedToken, Regex, decoders, models, normalizers, pre_tokenizers, processors, trainers

from gradine.tokenizer import TextStream, Tokenizer

ROOT = Path(__file__).resolve().parents[2]
texts = runpy.run_path(str(ROOT / "tests" / "text" / "sample_texts.py"))["texts"]
CORPUS = [*texts(count=100), *(ROOT / "README.md").read_text(encoding="utf-8").splitlines()]

CONTRACTIONS = "'s|'t|'re|'ve|'m|'ll|'d"
LLAMA3_WORDS = (
    rf"(?i:{CONTRACTIONS})|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}{{1,3}}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
CLIP_WORDS = CONTRACTIONS + r"|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"
BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
MARKS = ["<unk>", "<s>", "</s>"]
BERT_MARKS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
BYTES = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
GPT2_WORDS = pre_tokenizers.ByteLevel(add_prefix_space=False)
ADD_BOS = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])


def trained(model, trainer, **stages):
    tokenizer = tokenizers.Tokenizer(model)
    for name, stage in stages.items():
        setattr(tokenizer, name, stage)
    tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer


def bpe_trainer(special_tokens=MARKS, **options):
    return trainers.BpeTrainer(vocab_size=1000, special_tokens=special_tokens, show_progress=False, **options)


def byte_level(*steps, marks=MARKS, suffix="", ignore_merges=False, **stages):
    trainer = bpe_trainer(marks, initial_alphabet=BYTES.alphabet(), end_of_word_suffix=suffix)
    model = models.BPE(ignore_merges=ignore_merges, unk_token=marks[-1])
    splitting = pre_tokenizers.Sequence([*steps])
    return trained(model, trainer, pre_tokenizer=splitting, decoder=decoders.ByteLevel(), **stages)


def by_characters(fuse_unk=True, **stages):
    return trained(models.BPE(unk_token="<unk>", fuse_unk=fuse_unk), bpe_trainer(limit_alphabet=200), **stages)


def with_byte_fallback(**stages):
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    described = json.loads(by_characters(decoder=decoders.Sequence(steps), post_processor=ADD_BOS, **stages).to_str())
    vocabulary = described["model"]["vocab"]
    for byte in range(256):
        vocabulary.setdefault(f"<0x{byte:02X}>", len(vocabulary))
    described["model"]["byte_fallback"] = True
    return tokenizers.Tokenizer.from_str(json.dumps(described))


def word_piece(**options):
    return trained(
        models.WordPiece(unk_token="[UNK]"),
        trainers.WordPieceTrainer(vocab_size=2000, special_tokens=BERT_MARKS, show_progress=False),
        normalizer=normalizers.BertNormalizer(**options),
        pre_tokenizer=pre_tokenizers.BertPreTokenizer(),
        post_processor=processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2)),
        decoder=decoders.WordPiece(),
    )


def with_added_tokens():
    tokenizer = byte_level(pre_tokenizers.ByteLevel(add_prefix_space=True), normalizer=normalizers.Lowercase())
    tokenizer.add_special_tokens([AddedToken("<left>", lstrip=True), AddedToken("<right>", rstrip=True), "<s>>"])
    tokenizer.add_tokens([AddedToken("lone", single_word=True), AddedToken("CaSe", normalized=False), "'ll"])
    return tokenizer


def clip():
    return byte_level(
        pre_tokenizers.Split(Regex(CLIP_WORDS), "removed", invert=True),
        GPT2_WORDS,
        marks=["<|startoftext|>", "<|endoftext|>"],
        suffix="</w>",
        normalizer=normalizers.Sequence(
            [normalizers.NFC(), normalizers.Replace(Regex(r"\s+"), " "), normalizers.Lowercase()]
        ),
        post_processor=processors.RobertaProcessing(("<|endoftext|>", 1), ("<|startoftext|>", 0)),
    )


FAMILIES = {
    "gpt2": lambda: byte_level(GPT2_WORDS, marks=["<|endoftext|>"]),
    "smollm": lambda: byte_level(pre_tokenizers.Digits(individual_digits=True), GPT2_WORDS),
    "llama3": lambda: byte_level(
        pre_tokenizers.Split(Regex(LLAMA3_WORDS), "isolated"),
        BYTES,
        ignore_merges=True,
        post_processor=processors.Sequence([processors.ByteLevel(), ADD_BOS]),
    ),
    "qwen2": lambda: byte_level(
        pre_tokenizers.Split(Regex(LLAMA3_WORDS.replace("{1,3}", "")), "isolated"),
        BYTES,
        marks=["<|endoftext|>"],
        normalizer=normalizers.NFC(),
    ),
    "clip": clip,
    "llama2": lambda: with_byte_fallback(
        normalizer=normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    ),
    "mistral": lambda: with_byte_fallback(pre_tokenizer=pre_tokenizers.Metaspace(prepend_scheme="first", split=False)),
    "uncased": word_piece,
    "cased": lambda: word_piece(lowercase=False),
    "unclean": lambda: word_piece(clean_text=False, handle_chinese_chars=False, strip_accents=False),
    "added": with_added_tokens,
    "metaspace": lambda: by_characters(
        normalizer=normalizers.NFKC(), pre_tokenizer=pre_tokenizers.Metaspace(), decoder=decoders.Metaspace()
    ),
    "stripped": lambda: by_characters(
        fuse_unk=False,
        normalizer=normalizers.Sequence([normalizers.NFKD(), normalizers.StripAccents(), normalizers.Strip()]),
        pre_tokenizer=pre_tokenizers.Sequence([pre_tokenizers.Whitespace(), pre_tokenizers.Digits()]),
    ),
    "affixes": lambda: trained(
        models.BPE(),
        bpe_trainer(limit_alphabet=100, continuing_subword_prefix="##", end_of_word_suffix="</w>"),
        pre_tokenizer=pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Punctuation()]),
        decoder=decoders.BPEDecoder(),
    ),
}


def added_tokens(theirs):
    return [token.content for token in theirs.get_added_tokens_decoder().values()]


def check_encoding(ours, theirs, count=300):
    for text in texts(added_tokens(theirs), count):
        assert ours.encode(text) == theirs.encode(text).ids, ascii(text)


def converted(theirs, folder):
    theirs.save(str(folder / "tokenizer.json"))
    return Tokenizer(folder)


@pytest.mark.parametrize("family", FAMILIES)
def test_tokenizer_json_encodes_decodes_and_streams_alike(family, tmp_path):
    theirs = FAMILIES[family]()
    ours = converted(theirs, tmp_path)
    assert len(ours) == theirs.get_vocab_size()
    check_encoding(ours, theirs)
    for text in texts(added_tokens(theirs), 50):
        ids = ours.encode(text, add_special=False)
        assert ids == theirs.encode(text, add_special_tokens=False).ids
        stream = TextStream(ours)
        assert "".join(map(stream.push, ids)) + stream.finish() == theirs.decode(ids), ascii(text)
    chosen = random.Random(0)
    for _ in range(200):
        ids, skips = chosen.choices(range(len(ours)), k=chosen.randrange(12)), chosen.random() < 0.5
        assert ours.decode(ids, skip_special=skips) == theirs.decode(ids, skip_special_tokens=skips)


@pytest.mark.parametrize("behavior", BEHAVIORS)
def test_every_way_of_splitting_is_alike(behavior, tmp_path):
    theirs = byte_level(BYTES)
    for pattern, invert in [(" ", False), (" ", True), (Regex("[a-e]|\\d+"), False), (Regex("t*"), False)]:
        theirs.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(pattern, behavior, invert), BYTES])
        check_encoding(converted(theirs, tmp_path), theirs, 50)


@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("gpt2", {}),
        ("clip", {}),
        ("qwen2", {"tokenizer_class": "Qwen2Tokenizer"}),
        ("uncased", {}),
        ("cased", {"do_lower_case": False}),
    ],
)
def test_bare_vocabularies_imply_their_stages(family, config, tmp_path):
    theirs = FAMILIES[family]()
    theirs.model.save(str(tmp_path))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    check_encoding(Tokenizer(tmp_path), theirs, 100)


def train_sentencepiece(folder, **options):
    llama = {"model_type": "bpe", "normalization_rule_name": "identity", "remove_extra_whitespaces": False}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_prefix=str(folder / "tokenizer"),
        vocab_size=1200,
        hard_vocab_limit=False,
        character_coverage=0.98,
        minloglevel=2,
        **(llama | {"byte_fallback": True, "allow_whitespace_only_pieces": True} | options),
    )
    return sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byte_fallback": False, "add_dummy_prefix": False},
        {"remove_extra_whitespaces": True, "user_defined_symbols": ["ing", "<sep>"]},
    ],
)
def test_a_sentencepiece_model_encodes_alike(options, tmp_path):
    theirs = train_sentencepiece(tmp_path, **options)
    ours = Tokenizer(tmp_path)
    assert (len(ours), ours.bos, ours.end_tokens) == (len(theirs), theirs.bos_id(), [theirs.eos_id()])
    for text in texts(["<sep>"]):
        assert ours.encode(text) == theirs.encode(text, add_bos=True), ascii(text)


@pytest.mark.parametrize(
    ("options", "name"), [({"model_type": "unigram"}, "unigram"), ({"normalization_rule_name": "nmt_nfkc"}, "nmt_nfkc")]
)
def test_other_sentencepiece_models_are_refused_by_name(options, name, tmp_path):
    train_sentencepiece(tmp_path, **options)
    with pytest.raises(ValueError, match=f"tokenizer.model: .* '{name}' is not supported"):
        Tokenizer(tmp_path)


def write_gguf(folder, pre):
    """`pre` is None for SentencePiece. Token 1 is BOS, and token 2 is EOS."""
    writer = gguf.GGUFWriter(folder / "model.gguf", "llama")
    if pre is None:
        model = train_sentencepiece(folder, user_defined_symbols=["<sep>"])
        tokens = [model.id_to_piece(id) for id in range(len(model))]
        writer.add_token_scores([model.get_score(id) for id in range(len(model))])
        types = [2, 3, 3, 4] + [6 if model.is_byte(id) else 1 for id in range(4, len(model))]
    else:
        model = json.loads(byte_level(BYTES, marks=[*MARKS, "<sep>", "<|im_end|>"]).to_str())["model"]
        tokens = sorted(model["vocab"], key=model["vocab"].get)
        writer.add_tokenizer_pre(pre)
        writer.add_token_merges([" ".join(merge) for merge in model["merges"]])
        types = [3, 3, 3, 4, 3] + [1] * (len(tokens) - 5)
    writer.add_tokenizer_model("llama" if pre is None else "gpt2")
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_chat_template("{{ bos_token + messages[0].content + eos_token }}")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return folder / "model.gguf"


def test_gguf_gives_its_special_tokens_and_its_template(tmp_path):
    ours = Tokenizer(write_gguf(tmp_path, "smollm"))
    assert (ours.bos, ours.end_tokens) == (1, [2, 4])
    assert ours.chat_prompt([{"role": "user", "content": "Hi"}]) == "<s>Hi</s>"
    assert ours.decode(ours.encode("<s>a <sep>é"), skip_special=True) == "a <sep>é"
    with pytest.raises(ValueError, match=r"model.gguf: the tokenizer.ggml.pre 'chameleon' is not supported"):
        Tokenizer(write_gguf(tmp_path, "chameleon"))


@pytest.mark.parametrize("pre", [None, "default", "gpt-2", "smollm", "llama-bpe", "dbrx", "qwen2"])
def test_gguf_encodes_as_llama_cpp_does(pre, tmp_path):
    path = write_gguf(tmp_path, pre)
    text = "</s>".join(texts(["<s>", "<sep>"])[3:])  # a special token parts the texts, so one run does for all
    (tmp_path / "text").write_bytes(text.encode())
    command = ["llama-tokenize", "-m", path, "-f", tmp_path / "text", "--ids", "--no-escape", "--log-disable"]
    assert Tokenizer(path).encode(text) == json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


CHATS = [
    [{"role": "user", "content": "Hi"}],
    [
        {"role": "system", "content": "  Be brief.\n"},
        {"role": "user", "content": 'Qu\'est-ce que "語" \\ {{ x }}?\t\x01'},
        {"role": "assistant", "content": "<think>\nHm.\n</think>\n\nA word. "},
        {"role": "user", "content": ""},
    ],
]
TEMPLATES = [
    # White space.
    "a\n  {% if true %}\n  b\n  {% endif %}\n c {# note #}\n\t{# note #}\nd\r\n\n",
    "  {% if 1 %} a {%- endif -%} \n b  {{- 'c' }}\n {{ 'd' -}}\n e\n  {%+ if 1 +%}\nf{% endif %}  {#- x -#} {g} }}",
    "{{ 'a' }}  {% if 1 %}\n\n  {% endif %}  {% if 1 %}b{% endif %}",
    # Literals and operators.
    r"""{{ 'a\n\t\\\'\u00e9\x41\d' "b}}" }}{{ none }}{{ True }}{{ 12 }}{{ {'a': {'b': 1}}.a.b }}{{ (1, 2)[1] }}""",
    "{{ -7 // 2 }} {{ -7 % 3 }} {{ 7 % -3 }} {{ 1 + 2 * 3 - -1 }} {{ 'ab' * 2 ~ 1 }} {{ ([1] + [2]) | tojson }}",
    "{{ 1 < 2 }}{{ 'b' <= 'a' }}{{ 2 >= 2 }}{{ 1 > true }}{{ (1 == 1) != (2 == 3) }}{{ [1, 'a'] == [1, 'a'] }}",
    "{{ '' or 'x' }}{{ 0 and 1 }}{{ not 1 == 2 }}{{ 'a' if 0 }}{{ 'a' if 0 else 'b' if 1 else 'c' }}{{ nobody }}",
    "{{ 'role' in messages[0] }}{{ 'i' not in 'Hi' }}{{ 2 in [1, 2] }}{{ 1 in nobody }}{{ messages[0] == {} }}",
    "{{ 'héllo'[1] }}{{ 'héllo'[1:-1] }}{{ 'héllo'[::-2] }}{{ 'abc'[-9:9] }}{{ messages[9] }}{{ [1, 2].0 }}",
    # Loops and scopes.
    "{% for m in messages[::-1] %}{{ loop.index0 }}{{ loop.revindex }}{{ loop.first }}{{ loop.last }}"
    "{{ loop.length }}{{ loop.previtem.role if loop.previtem is defined }}{% endfor %}",
    "{% set x = 1 %}{% for i in range(3) %}{{ x }}{% set x = i + 5 %}{{ x }}{% endfor %}{{ x }}{{ i }}",
    "{% for i in range(9, 0, -2) if i != 7 %}{% if i == 5 %}{% continue %}{% elif i < 3 %}{% break %}{% endif %}"
    "{{ i }}{{ loop.index }}{% endfor %}{% for i in nobody %}a{% else %}b{% endfor %}",
    "{% for key, value in messages[-1].items() %}{% for c in key %}{{ loop.index }}{% endfor %}{{ loop.index }}"
    "={{ value }}{% endfor %}{% set text %} a{{ 1 }} {% endset %}[{{ text | trim }}]",
    # Filters, tests and methods.
    "{{ messages | tojson }}{{ messages | tojson(indent=2) }}{{ [[], {}, none, true] | tojson(indent=4) }}",
    "{{ messages | selectattr('role', 'equalto', 'user') | list | length }}{{ (messages | last).role | upper }}"
    "{{ messages | rejectattr('content') | map(attribute='role') | join(', ') }}{{ 'ab' | reverse }}"
    "{{ ['a', 'b'] | reject('equalto', 'a') | first }}{{ x | default('d') }}{{ '' | default('e', true) }}"
    "{{ 1 | string + 'É' | lower }}{{ 'aXa' | replace('a', 'bb') }}{{ messages | length - 1 }}",
    "{% for x in [1, true, 'a', none, [], {}, nobody] %}{{ x is defined }}{{ x is not none }}{{ x is string }}"
    "{{ x is mapping }}{{ x is iterable }}{{ x is sequence }}{{ x is number }}{{ x is integer }}{{ x is boolean }}"
    "{{ x is true }}{{ x is false }}{{ x is eq 1 }}{% endfor %}{{ 3 is odd }}{{ tools is none and documents is none }}",
    "{% for m in messages %}{% set c = m.content %}{{ c.split() | tojson }}{{ c.split(none, 1) | tojson }}"
    "{{ c.split('e', 1) | tojson }}{{ c.strip() }}|{{ c.rstrip('. \n') }}|{{ c.startswith(('H', '<')) }}"
    "{{ c.endswith('') }}{{ m.get('name', 'x') }}{{ m.get('name') }}{{ m.keys() | join }}{% endfor %}",
    "{{ strftime_now is defined }}{{ strftime_now('%d %b %Y') | length }}{% if 0 %}{{ 1 | wordcount }}{% endif %}",
    # In the manner of real ones.
    """{%- set state = namespace(question=-1, rules='') %}
{%- if messages[0]['role'] == 'system' %}
    {%- set state.rules = '<<' + messages[0]['content'] | trim + '>>\\n' %}
    {%- set messages = messages[1:] %}
{%- endif %}
{%- for turn in messages %}
    {%- if (turn.role == 'user') != (loop.index0 % 2 == 0) %}{{ raise_exception('Out of turn') }}{% endif %}
    {%- if turn.role == 'user' and not (turn.tool_calls is defined and turn.tool_calls is not none) %}
        {%- set state.question = loop.index0 %}
    {%- endif %}
{%- endfor %}
{{- bos_token }}
{% for turn in messages %}
    {% if turn.role == 'assistant' %}
{% generation %}{{ turn.content.split('</think>')[-1].lstrip('\\n') + eos_token }}{% endgeneration %}
    {% else %}
{{ (state.rules if loop.index0 == state.question else '') + turn.content }}
    {% endif %}
{% endfor %}
{% if add_generation_prompt %}Answer:{% endif %}
""",
]


@pytest.mark.parametrize("template", TEMPLATES, ids=range(len(TEMPLATES)))
def test_chat_templates_render_alike(template, tmp_path):
    bare = tokenizers.Tokenizer(models.BPE({"a": 0}, []))
    theirs = transformers.PreTrainedTokenizerFast(tokenizer_object=bare, bos_token="<b>", eos_token="<e>")
    theirs.chat_template = template
    theirs.save_pretrained(tmp_path)
    for chat in CHATS:
        expected = theirs.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        assert Tokenizer(tmp_path).chat_prompt(chat) == expected
