"""One spelling for text that people type in several ways."""

import re
import unicodedata
from typing import Literal

import regex

# Half-width voicing marks count as letters, but decompose into combining marks.
_LONG_RUN_OF_MARKS = regex.compile(r"([\p{M}ﾞﾟ]{30})")
_OTHER_DIGIT = re.compile(r"[^\D0-9]")
_LATIN_ACCENT = re.compile(r"[\u0300-\u036f](?<=[a-z].)[\u0300-\u036f]*")
# A Japanese keyboard types the long-vowel mark where a hyphen is meant.
_HYPHEN = re.compile(r"[‐‑‒–−ー](?<=[a-z0-9].)(?=[a-z0-9])")
_KANA = re.compile("[ぁ-ゖァ-ヺ]")

_ASCII_FORMS = {point: point - 0xFEE0 for point in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u3000\u00a0’‘“”￥‐‑−–", "  ''\"\"¥----"
)
_HAS_ASCII_FORM = re.compile(f"[{re.escape(''.join(map(chr, _ASCII_FORMS)))}]")


def normalise(form: Literal["NFC", "NFD", "NFKC", "NFKD"], text: str) -> str:
    """`unicodedata.normalize`, which on its own takes quadratic time on a run of combining marks.

    Runs are cut at 30 marks, the limit of Unicode's stream-safe format. No language needs more.
    """
    if text.isascii():
        return text
    parts = _LONG_RUN_OF_MARKS.split(text, concurrent=False)
    return "".join([unicodedata.normalize(form, part) for part in parts])


def fold(text: str) -> str:
    """One spelling for full and half width, either case, accents and any script's digits.

    Stored term hashes are made from this, so a change needs a migration.
    """
    if text.isascii():
        return text.lower()
    apart = normalise("NFKD", text.replace("’", "'")).casefold()
    apart = _OTHER_DIGIT.sub(lambda digit: str(int(digit.group())), apart)
    return _HYPHEN.sub("-", normalise("NFC", _LATIN_ACCENT.sub("", apart)))


def plain(text: str) -> str:
    """With full-width forms and curly quotes as ASCII. Every character keeps its place."""
    return _HAS_ASCII_FORM.sub(lambda match: match[0].translate(_ASCII_FORMS), text)


def is_japanese(text: str) -> bool:
    return _KANA.search(text) is not None
