"""Rules out most texts in bulk, many times faster than `Phrase` could read them.

It looks for the phrase's longest run of Latin letters, or of other letters and digits, in a copy
of the texts in which every spelling of such a letter is the same single byte.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from string import ascii_letters, punctuation

import numpy as np
import regex
from numpy.typing import NDArray

from memsvc.erasure.phrases.matching import Phrase
from memsvc.text.normalising import fold, normalise

Bytes = NDArray[np.uint8]

BETWEEN = b"\0"
UNSURE = b"\1"
"""Lets a text through. It stands for a character that is escaped or has no single base letter."""

_FEWEST_LETTERS, _MOST_LETTERS = 5, 16
_COMMONEST_FIRST = "etoansirlhcudmywgfpbkvjxqz"
_GAP, _UNKNOWN = b"\2", 255
_CODES = np.full(0x110000, _UNKNOWN, np.uint8)
"""The `_code` of each character. It is filled in as they are met."""

_NO_LETTER = regex.compile(r"[^\p{L}\p{N}]|[ー\p{Default_Ignorable_Code_Point}]")
_JAMO = regex.compile(r"[\u1100-\u11ff]")
_AFTER_BACKSLASH = np.frombuffer(bytes.maketrans(b"bfnrtu", b"     " + UNSURE), np.uint8)
_BACKSLASH, _LOWER_CASE = ord("\\"), ord("a") - ord("A")
_ASCII_BUT_DIGITS = f"{ascii_letters}{punctuation} ".encode()


class Prefilter:
    def __init__(self, phrase: Phrase) -> None:
        # After a backslash, a letter such as n is taken for an escape.
        letters = "".join(map(_base, max(re.split(r"[\\\0]", phrase.letters), key=len)))
        runs = re.findall(r"[a-z]+|[^a-z]+", letters)
        run = max(runs, key=lambda run: len(run.encode()), default="")[:_MOST_LETTERS]
        self._is_latin = run.isascii() and run.isalpha()
        if self._is_latin:
            # A search is quickest if its first letter is a rare one.
            rarest = max(run[: 1 - _FEWEST_LETTERS] or run[0], key=_COMMONEST_FIRST.index)
            self._wanted = run[run.index(rarest) :].encode()
            gap = rb"[\x80-\xff]*+" if phrase.is_short_word else rb"[^a-z]*+"
        else:
            self._wanted, gap = b"".join(map(_code, run)), _GAP + b"*+"
        # Only the first letter is consumed, so that one match cannot hide the next.
        first, *rest = [rb"\x%02x" % byte for byte in self._wanted or UNSURE]
        self._pattern = re.compile(b"%s(?=%s)" % (first, gap.join([b"", *rest])))

    def candidates(self, joined: bytes, count: int, *, is_json: bool) -> Sequence[int]:
        """Of `count` texts that are joined by `BETWEEN`, those that may hold the phrase."""
        if not self._wanted or UNSURE in self._wanted:
            return range(count)
        data = np.frombuffer(joined, np.uint8)
        data = _without_escapes(data, self._wanted[0]) if is_json else data
        data = _as_latin(data, self._wanted) if self._is_latin else _as_codes(data)
        found = self._pattern.finditer((data | _LOWER_CASE if self._is_latin else data).tobytes())
        places = [*map(re.Match.start, found), *np.flatnonzero(data == ord(UNSURE))]
        if not places:
            return []
        ends = np.flatnonzero(data == ord(BETWEEN))
        if len(ends) != count - 1:  # A text has a NUL of its own.
            return range(count)
        return sorted(set(np.searchsorted(ends, places).tolist()))


def _without_escapes(data: Bytes, first_wanted: int) -> Bytes:
    data = data.copy()
    escaped = np.flatnonzero(data[:-1] == _BACKSLASH) + 1
    # After two backslashes, an n is a line break in nested JSON, but a letter in "C:\new".
    may_be_wanted = (data[escaped - 2] == _BACKSLASH) & (data[escaped] == first_wanted)
    data[escaped] = np.where(may_be_wanted, ord(UNSURE), _AFTER_BACKSLASH[data[escaped]])
    return data


def _as_latin(data: Bytes, wanted: bytes) -> Bytes:
    """With the accented and full-width forms of the wanted letters in ASCII."""
    # Kana and kanji are never such a form, and decoding them would take most of the time.
    first, second = data[:-2], data[1:-1]
    others = ~(((first >= 0xE4) & (first <= 0xE9)) | ((first == 0xE3) & (second <= 0x83)))
    is_unusual = data >= 0x80
    for offset in range(3):
        is_unusual[offset : offset + len(first)] &= others
    for character in set(data[is_unusual].tobytes().decode()):
        if not set(base := _base(character).encode()).isdisjoint(wanted):
            data = np.frombuffer(data.tobytes().replace(character.encode(), base), np.uint8)
    return data


def _as_codes(data: Bytes) -> Bytes:
    text = data.tobytes().translate(None, _ASCII_BUT_DIGITS).decode()
    points = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    if (codes := _CODES.take(points)).max(initial=0) == _UNKNOWN:
        for point in set(points[codes == _UNKNOWN].tolist()):
            _CODES[point] = ord(_code(chr(point)))
        codes = _CODES.take(points)
    return codes


@lru_cache(maxsize=20_000)
def _base(character: str) -> str:
    """The letters or digits that it stands for, without any marks."""
    return normalise("NFC", _NO_LETTER.sub("", normalise("NFD", fold(character))))


def _code(character: str) -> bytes:
    if character in "\0\1":
        return character.encode()
    if not (base := re.sub("[a-z]", "", _base(character))):
        return _GAP
    return UNSURE if len(base) > 1 or _JAMO.match(base) else bytes([3 + ord(base) % 251])
