"""Encoding, decoding and loading, on vocabularies that are small enough to work out by hand."""

import copy
import pickle
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gradine.tokenizer import TextStream, Tokenizer

WORDS = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nun\n##aff\n##able\ncafe\nCafé\n!\n語\na\n##a\n"
BYTE_TOKENS = ["a", "b", "c", "Ġ", "Ċ", "Ã", "©", "bc", "ab", "aa", "Ġab", "ĠĠ", "<|endoftext|>"]
MERGES = "#version: 0.2\nb c\na b\na a\nĠ ab\nĠ Ġ\n"


@pytest.fixture
def bert(folder_with):
    return Tokenizer(folder_with(vocab_txt=WORDS))


@pytest.fixture
def gpt(folder_with):
    return Tokenizer(folder_with(vocab_json={token: id for id, token in enumerate(BYTE_TOKENS)}, merges_txt=MERGES))


def ids(tokenizer, tokens):
    return [tokenizer.id(token) for token in tokens.split()]


def test_word_piece_takes_the_longest_pieces_or_gives_up_the_word(bert):
    encoded = bert.encode("Unaffable CAFÉ!語 unx [MASK]")
    assert encoded == ids(bert, "[CLS] un ##aff ##able cafe ! 語 [UNK] [MASK] [SEP]")
    assert bert.decode(encoded, skip_special=True) == "unaffable cafe! 語"
    assert (bert.encode(""), bert.encode("", add_special=False), len(bert)) == ([2, 3], [], 14)


def test_a_word_list_follows_its_configuration_and_may_come_from_windows(folder_with):
    folder = folder_with(
        vocab_txt="\ufeff" + WORDS.replace("\n", "\r\n"), tokenizer_config_json={"do_lower_case": False}
    )
    assert Tokenizer(folder / "vocab.txt").encode("[PAD]Café", add_special=False) == [0, 9]


def test_added_tokens_come_from_either_companion(folder_with):
    config = {"added_tokens_decoder": {"14": {"content": "<end>", "special": True}}}
    bert = Tokenizer(folder_with(vocab_txt=WORDS, tokenizer_config_json=config, added_tokens_json={"<new>": 15}))
    assert bert.encode("a<end><new>") == [2, 12, 14, 15, 3]
    assert bert.decode([12, 14, 15], skip_special=True) == "a <new>"


def test_a_tokeniser_can_be_pickled(gpt):
    assert pickle.loads(pickle.dumps(gpt)).encode("abc") == gpt.encode("abc")


def test_earlier_merges_go_first_and_equal_ones_from_the_left(gpt):
    assert gpt.encode("abc ab aaa") == ids(gpt, "a bc Ġab Ġ aa a")
    assert gpt.encode("a   ab<|endoftext|>é\n") == ids(gpt, "a ĠĠ Ġab <|endoftext|> Ã © Ċ")
    assert (gpt.bos, gpt.end_tokens, gpt.id("z")) == (12, [12], None)


def test_a_character_without_a_token_becomes_its_bytes(llama):
    assert llama.encode("ab é") == ids(llama, "<s> ▁ab ▁ <0xC3> <0xA9>")
    assert llama.decode(llama.encode("ab é"), skip_special=True) == "ab é"
    assert (llama.bos, llama.end_tokens) == (1, [2])


def test_a_stream_holds_back_half_a_character(gpt):
    stream = TextStream(gpt)
    assert [stream.push(id) for id in ids(gpt, "a Ã © Ã b Ã")] == ["a", "", "é", "", "\ufffdb", ""]
    assert (stream.finish(), stream.finish()) == ("\ufffd", "")


def test_a_stream_drops_a_leading_space_only_at_the_start_of_the_text(llama):
    word = llama.id("▁ab")
    fresh = TextStream(llama, [llama.bos])
    assert [fresh.push(id) for id in (word, 2, len(llama), -1, word)] == ["ab", "", "", "", " ab"]
    assert TextStream(llama, llama.encode("b")).push(word) == " ab"


@pytest.mark.parametrize("text", [b"\xff", b"a\xc3", b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xe2\x82a"])
def test_text_that_is_not_utf8_is_refused(gpt, text):
    with pytest.raises(ValueError, match=r"encode: the text is not UTF-8: see 0x.. at byte [01]"):
        gpt.encode(text)


def test_bad_arguments_are_refused(gpt):
    with pytest.raises(IndexError, match="decode: the id 13 is not among the 13 tokens"):
        gpt.decode([13])
    with pytest.raises(TypeError, match="a string"):
        gpt.encode(None)


@pytest.mark.parametrize("unit", ["a", " ", "ab", "\u0301\u0323", "<|endoftext", " \n"])
def test_a_megabyte_long_word_takes_no_quadratic_time(bert, gpt, llama, unit):
    text = unit * (2**20 // len(unit.encode()))
    start = time.process_time()
    assert len(bert.encode(text)) >= 2
    assert set(gpt.decode(gpt.encode(text))) <= set(text)
    assert llama.decode(llama.encode(text), skip_special=True) == text
    assert time.process_time() - start < 20  # quadratic time would be hours


def test_threads_share_a_tokeniser(gpt):
    texts = ["abc ab " * count for count in range(500, 540)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(gpt.encode, texts)) == [gpt.encode(text) for text in texts]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"normalizer": {"type": "Precompiled"}}, "the normaliser 'Precompiled' is not supported"),
        ({"pre_tokenizer": {"type": "UnicodeScripts"}}, "the pre-tokeniser 'UnicodeScripts' is not supported"),
        ({"decoder": {"type": "CTC"}}, "the decoder 'CTC' is not supported"),
        ({"post_processor": {"type": "Other"}}, "the post-processor 'Other' is not supported"),
        ({"model": {"type": "Unigram"}}, "the tokeniser model 'Unigram' is not supported"),
        ({"model": None}, "'model' is missing"),
        ({"model": {"vocab": {"a": 0}, "merges": ["a a"]}}, "the result of a merge, 'aa', is not in the vocabulary"),
        ({"model": {"vocab": {"a": 2**40}, "merges": []}}, "the token 'a' has the id 1099511627776"),
        ({"model": {"vocab": {"a": 0}, "merges": [], "dropout": 0.1}}, "BPE with dropout is not supported"),
        ({"normalizer": {"type": "Replace", "pattern": {"Regex": "("}, "content": ""}}, "the regular expression '.'"),
    ],
)
def test_a_fault_in_tokenizer_json_is_named(folder_with, llama_like, change, message):
    with pytest.raises(ValueError, match=f"tokenizer.json: {message}"):
        Tokenizer(folder_with(tokenizer_json=llama_like | change))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"tokenizer_json": "{"}, "tokenizer.json: it is not JSON"),
        ({"tokenizer_model": "version https://git-lfs.github.com/spec/v1\n"}, "tokenizer.model: .* Git LFS pointer"),
        ({"tokenizer_model": b"\x0a\x7fabc"}, "tokenizer.model: it is not a SentencePiece model"),
        ({"vocab_txt": "<!DOCTYPE html><html>"}, "vocab.txt: .* an HTML or XML page"),
        ({"vocab_txt": "a\nb\n"}, r"vocab.txt: the unknown token, '\[UNK\]', is not in the vocabulary"),
        ({"vocab_txt": b"[UNK]\n\xff\n"}, "vocab.txt: it is not UTF-8"),
        ({"vocab_json": {"a": 0}}, "vocab.json: there is no merges.txt beside it"),
        ({"vocab_txt": WORDS, "tokenizer_config_json": {"tokenizer_class": "BertJapaneseTokenizer"}}, "BertJapanese"),
    ],
)
def test_a_wrong_file_is_named(folder_with, files, message):
    with pytest.raises(ValueError, match=message):
        Tokenizer(folder_with(**files))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="it has no tokeniser"):
        Tokenizer(tmp_path)
    with pytest.raises(FileNotFoundError, match="model.gguf"):
        Tokenizer(tmp_path / "model.gguf")


@pytest.mark.parametrize(
    ("pattern", "content", "message"),
    [({"String": "a"}, "aaaa", "over 128 times as long"), ({"Regex": "(a+)+$"}, "", "regular expression failed")],
)
def test_a_normaliser_that_would_never_end_is_stopped(folder_with, llama_like, pattern, content, message):
    steps = [{"type": "Replace", "pattern": pattern, "content": content}] * 30
    folder = folder_with(tokenizer_json=llama_like | {"normalizer": {"type": "Sequence", "normalizers": steps}})
    with pytest.raises(ValueError, match=message):
        Tokenizer(folder).encode("a" * 60 + "!")


def places(value):
    for key in list(value)[:8] if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], (dict, list)):
            yield from places(value[key])


def test_a_mutated_tokenizer_json_works_or_is_refused(folder_with, llama_like):
    chosen = random.Random(0)
    values = [None, True, -1, 0, 300, 2**31, 0.5, "", "a", "▁", "Sequence", "ByteLevel", "Metaspace", [], {}, [[]]]
    refused = 0
    for _ in range(300):
        mutated = copy.deepcopy(llama_like)
        owner, key = chosen.choice(list(places(mutated)))
        owner[key] = chosen.choice(values)
        try:
            tokenizer = Tokenizer(folder_with(tokenizer_json=mutated))
        except ValueError as error:
            assert "tokenizer.json: " in str(error)
            refused += 1
        else:
            assert isinstance(tokenizer.decode(tokenizer.encode("<s>ab  é</s>")), str)
    assert 0 < refused < 300
