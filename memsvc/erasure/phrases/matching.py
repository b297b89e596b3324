"""Finds a phrase as people write it: in any width, case, accents, spacing or separators."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from math import inf
from typing import NamedTuple

import regex

from memsvc.text.normalising import fold
from memsvc.text.sentences import Span

MARK = "[redacted]"

_SEPARATORS = re.compile(r"([\s\-‐-―−〜_.,/()'・·]+)")
_SPACES = re.compile(r"(\s+)")
# A Japanese keyboard types the long-vowel mark where a hyphen is meant.
_TYPED_HYPHEN = re.compile(r"(?<=[0-9a-z ])ー(?= ?[0-9a-z])")
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
# An invisible character does not part a letter from its marks, or a Hangul syllable.
_CHARACTER = regex.compile(
    rf"\X(?:{_INVISIBLE.pattern}++(?:(?=[\p{{GCB=Extend}}\p{{GCB=V}}\p{{GCB=T}}])\X)?)*"
)
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_WORD = regex.compile(
    r"(?V1)\d+|\p{Han}+|\p{Hiragana}+|[\p{Katakana}ー]+|\p{Hangul}+"
    r"|[[\p{L}\p{M}]--\p{Han}--\p{Hiragana}--\p{Katakana}--\p{Hangul}]+"
)
_SHORT_WORD = regex.compile(r"\p{Latin}{1,5}")
# Between two Latin letters, unless a capital begins a new word there or it is part of an address.
_WITHIN_WORD = regex.compile(
    r"(?<=\p{Latin}\p{M}*)(?=\p{Latin})(?!(?<=\p{Ll})\p{Lu})"
    r"(?<!@[\w.-]{0,64})(?![\w.+-]{0,64}@)",
)
_PLURAL = regex.compile(r"[sS](?!\p{Latin})")
# A Latin letter, a mark or a part of a Hangul syllable next to the phrase could change what it is.
# An invisible character could hide one of those.
_JOINING = rf"\p{{Latin}}\p{{M}}\u1100-\u11ff{_INVISIBLE.pattern}"
_STANDING_FREE = (
    rf"(?<![{_JOINING}])(?![\p{{M}}\p{{Lm}}\s])\L<forms>"
    rf"(?<![\p{{M}}\p{{Lm}}\s])(?![{_JOINING}\p{{Lm}}])"
)
_SHORT_TEXT_CHARACTERS = 2_000


class _Script(NamedTuple):
    """The fewest letters with which a phrase also matches text that is spaced in another way."""

    pattern: regex.Pattern[str]
    whole_words: int
    ending_in_a_word: float
    starting_in_a_word: float


# The first that occurs in the phrase counts. Korean joins particles to the end of a name.
_SCRIPTS = (
    _Script(regex.compile(r"\p{Hangul}"), 2, 3, 5),
    _Script(regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]"), 2, 3, 3),
    _Script(regex.compile(r"\d"), 5, 7, 7),
    _Script(regex.compile(r""), 6, inf, inf),
)


class _Letters:
    """A folded text without its separators."""

    def __init__(self, folded: str, separators: re.Pattern[str]) -> None:
        self._pieces = separators.split(
            _TYPED_HYPHEN.sub("-", folded) if "ー" in folded else folded
        )
        self.text = "".join(self._pieces[::2])

    @cached_property
    def _totals(self) -> tuple[list[int], list[int]]:
        words, gaps = map(len, self._pieces[::2]), map(len, self._pieces[1::2])
        return list(accumulate(words)), [0, *accumulate(gaps)]

    def span(self, start: int, length: int) -> Span:
        """Where these letters are in the folded text."""
        words, gaps = self._totals
        stop = start + length
        return start + gaps[bisect_right(words, start)], stop + gaps[bisect_left(words, stop)]


class Phrase:
    def __init__(self, text: str) -> None:
        folded = _fold(text)
        self._separators = _SEPARATORS if _SEPARATORS.sub("", folded) else _SPACES
        letters = _Letters(folded, self._separators)
        self.letters = letters.text
        """Folded and without separators. Empty if the phrase is blank."""
        start, stop = letters.span(0, len(self.letters)) if self.letters else (0, 0)
        self._spelling = _spelling(folded[start:stop])
        # The dot of ".NET" or "Mr." keeps it from matching inside a word.
        self._starts_a_word = bool(folded[:start].strip())
        self._ends_a_word = bool(folded[stop:].strip())
        self._script = next(each for each in _SCRIPTS if each.pattern.search(self.letters))
        self.is_short_word = bool(_SHORT_WORD.fullmatch(self._spelling))
        """Such as "Ann", which stands by chance within many other words, and is no match there."""
        typed = _INVISIBLE.sub("", text)
        forms = [each for each in {typed, typed.lower(), typed.title()} if _fold(each) == folded]
        self._as_typed = regex.compile(_STANDING_FREE, forms=forms, cache_pattern=False)

    def find(self, text: str) -> Span | None:
        """One place where it stands in `text`. This is quick where it stands as it was typed."""
        is_simple = len(text) <= _SHORT_TEXT_CHARACTERS and MARK not in text
        if is_simple and (found := self._as_typed.search(text)):
            return found.span()
        return next(iter(self.spans(text)), None)

    def spans(self, text: str) -> list[Span]:
        """Each place where it stands. The mark of an earlier redaction is never a match."""
        text = text.replace(MARK, "\0" * len(MARK))
        if self.letters not in _Letters(_fold(text), self._separators).text:
            return []
        folded, starts, stops = _fold_with_places(text)
        letters, found = _Letters(folded, self._separators), []
        at = letters.text.find(self.letters)
        while at >= 0:
            start, stop = letters.span(at, len(self.letters))
            span = starts[start], stops[stop - 1]
            is_by_chance = self.is_short_word and _is_part_of_a_word(text, *span)
            if matches := not is_by_chance and self._matches(folded, start, stop):
                found.append(span)
            at = letters.text.find(self.letters, at + (len(self.letters) if matches else 1))
        return found

    def _matches(self, folded: str, start: int, stop: int) -> bool:
        """The letters are the same. A short phrase must also have the same gaps between them."""
        starts_inside, ends_inside = _is_inside_word(folded, start), _is_inside_word(folded, stop)
        if (starts_inside and self._starts_a_word) or (ends_inside and self._ends_a_word):
            return False
        least = max(
            self._script.whole_words,
            self._script.starting_in_a_word if starts_inside else 0,
            self._script.ending_in_a_word if ends_inside else 0,
        )
        return len(self.letters) >= least or _spelling(folded[start:stop]) == self._spelling


def _fold(text: str) -> str:
    return text.lower() if text.isascii() else fold(_INVISIBLE.sub("", text))


_fold_character = lru_cache(maxsize=20_000)(_fold)


def _fold_with_places(text: str) -> tuple[str, Sequence[int], Sequence[int]]:
    """Also where each character of the folded text starts and stops in `text`."""
    if text.isascii():
        return text.lower(), range(len(text)), range(1, len(text) + 1)
    characters = _CHARACTER.findall(text)
    folded = list(map(_fold_character, characters))
    edges = [0, *accumulate(map(len, characters))]
    owners = [index for index, form in enumerate(folded) for _ in form]
    return "".join(folded), [edges[at] for at in owners], [edges[at + 1] for at in owners]


def _spelling(folded: str) -> str:
    return _THOUSANDS.sub("", _TYPED_HYPHEN.sub("-", " ".join(folded.split())))


def _is_part_of_a_word(text: str, start: int, stop: int) -> bool:
    goes_on = _WITHIN_WORD.match(text, stop) and not _PLURAL.match(text, stop)
    return bool(goes_on or _WITHIN_WORD.match(text, start))


def _is_inside_word(folded: str, at: int) -> bool:
    """A change of script, as from kanji to kana, ends a word."""
    pair = folded[max(at - 1, 0) : at + 1]
    return len(pair) == 2 and _WORD.findall(pair) == [pair]
