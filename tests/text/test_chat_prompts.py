"""Where a chat template comes from, and what becomes of a bad one. tests/peers compares the language with Jinja."""

import random
import re

import pytest

from gradine.tokenizer import Tokenizer

CHAT = [{"role": "user", "content": " Hi "}, {"role": "assistant", "content": "Héllo"}]
TEMPLATE = """{{ bos_token }}{% set seen = namespace(count=0) %}
{% for message in messages[:9] if message.role in ['user', 'assistant'] %}
  {% set seen.count = seen.count + 1 %}
[{{ message['role'].upper() ~ loop.index }}]{{ message.content | trim + (eos_token if loop.last else '') }}
{%- endfor %}
{% if add_generation_prompt and tools is none %}{{ {'turns': seen.count} | tojson }}{% endif %}
"""


@pytest.fixture
def render(folder_with, llama_like):
    folder = folder_with(tokenizer_json=llama_like)

    def with_template(template):
        (folder / "chat_template.jinja").write_text(template, encoding="utf-8")
        return Tokenizer(folder).chat_prompt(CHAT)

    return with_template


def test_a_template_sees_the_messages_and_the_special_tokens(render):
    assert render(TEMPLATE) == '<s>[USER1]Hi[ASSISTANT2]Héllo</s>{"turns": 2}'


def test_a_template_file_wins_over_the_configuration(folder_with, llama_like):
    named = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "listed"}]
    for configured, others, expected in [
        ("plain", {}, "plain"),
        (named, {}, "listed"),
        ("plain", {"chat_template_jinja": "file"}, "file"),
    ]:
        folder = folder_with(tokenizer_json=llama_like, tokenizer_config_json={"chat_template": configured}, **others)
        assert Tokenizer(folder).chat_prompt(CHAT) == expected


def test_a_long_chat_fits_the_budget_even_if_the_template_rebuilds_its_list(folder_with, llama_like):
    template = "{% set n = namespace(all=[]) %}{% for m in messages %}{% set n.all = n.all + [m] %}{% endfor %}"
    folder = folder_with(tokenizer_json=llama_like, chat_template_jinja=template + "{{ n.all | length }}")
    assert Tokenizer(folder).chat_prompt(CHAT * 400) == "800"


def test_a_model_without_a_template_says_so(llama):
    with pytest.raises(ValueError, match="has no chat template"):
        llama.chat_prompt(CHAT)


def test_a_message_with_other_keys_is_refused(llama):
    with pytest.raises(ValueError, match="tool_calls"):
        llama.chat_prompt([{"role": "assistant", "content": "", "tool_calls": []}])


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("\n\n{% macro f() %}{% endmacro %}", "line 3: the tag 'macro' is not supported"),
        ("{% include 'x' %}", "the tag 'include' is not supported"),
        ("\n{{ 'a' | wordwrap }}", "line 2: the filter 'wordwrap' is not supported"),
        ("{{ 1 is callable }}", "the test 'callable' is not supported"),
        ("{{ 'a'.format() }}", "the method 'format' of a string is not supported"),
        ("{{ lipsum() }}", "the function 'lipsum' is not supported"),
        ("{{ 1 / 2 }}", "the operator '/' is not supported"),
        ("{{ 1.5 }}", "decimal fractions are not supported"),
        ("{{ messages }}", "printing a list without `tojson` is not supported"),
        ("{{ raise_exception('Roles must alternate') }}", "it refuses the messages: 'Roles must alternate'"),
        ("{{ nobody.name }}", "the undefined 'nobody' cannot be indexed"),
        ("{{ 'a' + 1 }}", "an integer cannot be used as a string"),
        ("{{ 1 % 0 }}", "it divides by zero"),
        ("{% if 1 %}", "expected 'endif', and found the end"),
        ("{{ 'a }}", "a string is not closed"),
        ("{{ 'a' * 10000000000 }}", "too long or too much memory"),
        ("{{ range(10000000000) | length }}", "too long or too much memory"),
        ("{% for a in range(99) %}" * 9 + "{% endfor %}" * 9, "too long or too much memory"),
        ("{% set a = 'a' %}" + "{% set a = a + a %}" * 60, "too long or too much memory"),
        ("{% set a = [] %}" + "{% set a = [a, a] %}" * 30 + "{{ a | tojson }}", "too long or too much memory"),
        ("{% set a = [] %}" + "{% set a = [a] %}" * 99, "too deeply nested"),
        ("{% set a = namespace() %}{% set a.a = a %}", "a namespace cannot be put in another value"),
        ("{{ " + "(" * 9999 + " }}", "nested over 32 deep"),
        ("{{ " + "not " * 9999 + " }}", "nested over 32 deep"),
        ("{{ 1" + " + 1" * 9999 + " }}", "over 512 parts"),
        ("{% if 1 %}" * 9999, "nested over 32 deep"),
    ],
    ids=lambda value: value[:30],
)
def test_a_fault_in_a_template_is_named(render, template, message):
    with pytest.raises(ValueError, match=f"the chat template: .*{re.escape(message)}"):
        render(template)


def test_a_mutated_template_renders_or_is_refused(render):
    chosen = random.Random(0)
    words = re.findall(r"\w+|\s+|\{[{%]|[%}]\}|.", TEMPLATE)
    refused = 0
    for _ in range(1000):
        mutated = list(words)
        at = chosen.randrange(len(words))
        mutated[at : at + chosen.randrange(3)] = chosen.choices([*words, *"\\é-#"], k=chosen.randrange(3))
        try:
            render("".join(mutated))
        except ValueError as error:
            assert re.search(r"the chat template: line \d+: ", str(error))
            refused += 1
    assert 0 < refused < 1000
