"""Cuts a text into the stretches that are embedded, ranked and shown."""

import re
from collections.abc import Iterator
from itertools import pairwise

from memsvc.text.sentences import Span

# Counted in UTF-8, where a Japanese character weighs three letters, much as it does in tokens.
MAX_BYTES = 900

# Where to cut, from best to worst.
_BREAKS = tuple(
    re.compile(pattern)
    for pattern in (r"\n\s*\n", r"\n", r"[.!?]\s|[。！？]", r"\s", r"[、，,;]", r"[^\x00-\x7f]")
)
_VISIBLE = re.compile(r"\S")
_CODE_BLOCK = re.compile(r"```.*?```", re.DOTALL)
_MIN_CODE_CHARACTERS = 200


def split(text: str, *, code_apart: bool = False) -> list[Span]:
    """Disjoint spans, in order, that hold all of `text` but the white space between them.

    With `code_apart`, a text that must be cut anyway is also cut around each long block of code,
    which would otherwise drown the few words beside it.
    """
    cuts = [0]
    if code_apart and len(text.encode()) > MAX_BYTES:
        for block in _CODE_BLOCK.finditer(text):
            if len(block[0]) >= _MIN_CODE_CHARACTERS:
                cuts += block.span()
    return [span for part in pairwise([*cuts, len(text)]) for span in _split_part(text, *part)]


def _split_part(text: str, start: int, stop: int) -> Iterator[Span]:
    while visible := _VISIBLE.search(text, start, stop):
        start = visible.start()
        window = text[start : min(start + MAX_BYTES, stop)]
        window = window.encode()[:MAX_BYTES].decode(errors="ignore")
        if start + len(window) < stop:
            window = window[: _last_break(window)]
        end = start + len(window.rstrip())
        yield start, end
        start = end


def _last_break(window: str) -> int:
    for pattern in _BREAKS:
        ends = [found.end() for found in pattern.finditer(window, len(window) // 2)]
        if ends:
            return ends[-1]
    return len(window)
