"""Texts that are hard on tokenisers, for the comparisons in tests/peers and tests/published."""

import random
import unicodedata

HARD = [
    "",
    " ",
    "\n",
    "Hello, world! It's 9:45; they'RE late, I'd say, and we'll've won. Don't 'quote' me, do not.",
    "  leading and trailing  ",
    "runs   of     spaces\t\ttabs\n\n\nnewlines \r\n \n  \t x\x0b\x0c\x1c\x85\xa0\u180e \u2003\u2028\u3000y",
    "Crème brûlée, naïve Ångström, İstanbul, STRAßE, ΟΔΥΣΣΕΥΣ, ǅ, ﬁ, ㎒, ½, Ⅷ",
    "e\u0301 a\u0323\u0307 a\u0307\u0323 \u0301alone q\u0307\u0323\u0345 \u0344 \u0958 <\u0338",
    "東京タワーは高い。我爱北京，天安门！한국어 \u1112\u1161\u11ab 가\u11a7 𠀀丽 \U0002b820",
    "Привет, мир. مرحبا بالعالم. שָׁלוֹם. नमस्ते दुनिया. สวัสดีครับ",
    "👍🏽 👨‍👩‍👧‍👦 🇯🇵 ❤️ 1️⃣ 🫠🥹 a😀b",
    "1 12 123 1234 1234567 3.14159 1,000,000 ٣٤٥ ²³ x86_64 0x1F",
    "def f(x):\n    return x**2  # $5 + €3 = ~`^|\\\n\n\tprint(f'{x!r}')\n",
    "nul\x00 del\x7f soft\xadhyphen zero\u200bwidth \ufeffbom \ufffd \ue000 ▁ ▁▁a Ġ ##ing </w> <0x41>",
    "a" * 99 + " " + "a" * 100 + " " + "é" * 100 + " " + "a" * 101,
]

# Each library has its own version of Unicode, so these are the characters on which all versions agree.
SETTLED = [
    character
    for character in map(
        chr, [*range(0x3500), *range(0xAC00, 0xAD00), *range(0xF900, 0x11000), *range(0x1D100, 0x1D500)]
    )
    if unicodedata.ucd_3_2_0.category(character) == unicodedata.category(character) != "Cn"
]
FRAGMENTS = [
    *"     \n\n\t\r'.,-0123456789aeisté▁",
    "  ",
    "'s",
    "'LL",
    "the",
    " the",
    "ing",
    "\u0301",
    "\u0323",
    "😀",
    "語",
]


def texts(special_tokens=(), count=300):
    marks = list(special_tokens)
    chosen = random.Random(0)
    pools = [FRAGMENTS, FRAGMENTS, FRAGMENTS, SETTLED, marks or FRAGMENTS]
    drawn = ["".join(chosen.choice(chosen.choice(pools)) for _ in range(chosen.randrange(40))) for _ in range(count)]
    around = [form.format(mark) for mark in marks for form in ("{0}", "{0}{0}", "a{0}b", "a  {0}  b", "{0} the {0}\n")]
    return HARD + around + drawn
