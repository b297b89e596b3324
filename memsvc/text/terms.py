"""Turns text into the terms that keyword search matches, in any script.

Chunks store the hashes of their terms, so a change to `find_terms` needs a migration.
"""

import re
import threading
import zlib
from collections.abc import Iterable

import numpy as np
import regex
import Stemmer
from numpy.typing import NDArray

Hashes = NDArray[np.uint32]
HASH_TYPE = np.dtype("<u4")

STOP_WORDS = frozenset(
    """
    a about above after again all also am an and any are as at be because been before being below
    between both but by can could did do does doing down during each few for from further had has
    have having he her here hers herself him himself his how i if in into is it its itself just me
    might more most my myself no nor not now of off on once only or other our ours ourselves out
    over own same shall she should so some such than that the their theirs them themselves then
    there these they this those through to too under until up very was we were what when where
    which while who whom whose why will with would you your yours yourself yourselves
    aren't can't couldn't didn't doesn't don't hadn't hasn't haven't isn't shouldn't wasn't
    weren't won't wouldn't im ive dont
    """.split()  # noqa: SIM905
)
# Worth searching for, but never the subject of a sentence.
_FILLER = STOP_WORDS | frozenset(
    """
    ago already anything around btw cannot even ever every everything fyi get gets getting go goes
    going gone good got great hello hey hi know let like lot lots made make makes many may maybe
    much must need needs note oh ok okay one please pretty quite rather really remember right said
    say see something sounds still sure take thank thanks thing things think though us want way well
    wow yeah yes yet
    """.split()  # noqa: SIM905
)

_HAN_AND_KANA = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
_SOUTHEAST_ASIAN = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_HAN_AND_KANA}{_SOUTHEAST_ASIAN}\p{{Hangul}}]]"
_WORD = regex.compile(rf"(?=\p{{Alnum}}){_LETTER}++(?:'[a-z]++)?", regex.VERSION1)
# The same for ASCII text, and several times as fast.
_ASCII_WORD = re.compile(r"[A-Za-z0-9]+(?:'[a-z]+)?")
_UNSPACED = regex.compile(rf"([{_HAN_AND_KANA}]+)|(\p{{Hangul}}+)|([{_SOUTHEAST_ASIAN}]+)")
_TOKEN = regex.compile(r"[\w']+")
_HAN = regex.compile(r"\p{Han}")
_CLUSTER = regex.compile(r"\P{M}\p{M}*")
_KEYWORD = re.compile(
    r"[一-鿿々]+|[ァ-ヺ][ァ-ヺー]+|[^\W\d_\u3000-\u9fff][^\W_\u3000-\u9fff]*(?:'\w+)?"
)

_COMPOUND = re.compile(r"[a-z0-9]++(?:[-_./@:+]++[a-z0-9]++)*+")
_SEPARATOR = re.compile(r"[./@:+]")
# An address, a name from code, a long number, or letters and digits mixed. Not a year or a price.
_IDENTIFYING = re.compile(r"[_@]|\d{5}|[a-z][-./:]?\d|\d{2}-\d{3}|\d{3}-\d{3}|\d\.\d+\.\d")
_IDENTIFIER_CHARACTER = re.compile(r"[\d_@]")
_MIN_IDENTIFIER_LENGTH = 4

_threads = threading.local()


def find_terms(folded: str) -> list[str]:
    """Stems of words, pairs of characters where words are not spaced, and whole identifiers."""
    terms = _stem(find_words(folded))
    for han_and_kana, hangul, clusters in () if folded.isascii() else _UNSPACED.findall(folded):
        if han_and_kana:
            # One kanji is often a word, and one kana seldom.
            terms += _HAN.findall(han_and_kana) + _pairs(han_and_kana)
        elif hangul:
            # Particles follow the stem, which may be a single syllable.
            terms += [hangul[0], *_pairs(hangul)]
        else:
            terms += _pairs(_CLUSTER.findall(clusters))
    return terms + find_identifiers(folded)


def find_words(folded: str) -> list[str]:
    """The words of scripts that space them, without stop words."""
    words = _ASCII_WORD.findall(folded) if folded.isascii() else _WORD.findall(folded)
    bare = [word.partition("'")[0] for word in words if word not in STOP_WORDS]
    return [word for word in bare if word not in STOP_WORDS]


def keywords(text: str) -> list[str]:
    """The words that say what `text` is about, in lower case and fit to be shown.

    In Japanese these are the runs of kanji and of katakana.
    """
    found = (word for word in _KEYWORD.findall(text.lower()) if word not in _FILLER)
    return [bare for word in found if (bare := word.partition("'")[0]) not in _FILLER]


def without_stop_words(folded: str) -> str:
    return " ".join(word for word in _TOKEN.findall(folded) if word not in STOP_WORDS)


def find_identifiers(folded: str) -> list[str]:
    """Order numbers, addresses and the like. 090-1234-5678 and 09012345678 are the same one."""
    if not _IDENTIFIER_CHARACTER.search(folded):
        return []
    # The parts count too: an order number is still itself inside a URL.
    forms = (
        form
        for compound in _COMPOUND.findall(folded)
        if not compound.isalpha()
        for form in dict.fromkeys([compound, *_SEPARATOR.split(compound)])
    )
    return [
        "#" + form.replace("-", "")
        for form in forms
        if len(form) >= _MIN_IDENTIFIER_LENGTH and _IDENTIFYING.search(form)
    ]


def hash_term(term: str) -> int:
    return zlib.crc32(term.encode())


def hash_terms(terms: Iterable[str]) -> Hashes:
    return np.array([*map(hash_term, terms)], HASH_TYPE)


def _pairs(units: str | list[str]) -> list[str]:
    return [units[index] + units[index + 1] for index in range(len(units) - 1)]


def _stem(words: list[str]) -> list[str]:
    # A stemmer is not thread-safe, and its cache would keep erased words in memory.
    if not hasattr(_threads, "stemmer"):
        _threads.stemmer = Stemmer.Stemmer("english", 0)
    stems: list[str] = _threads.stemmer.stemWords(words)
    return stems
