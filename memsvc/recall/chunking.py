"""Cuts a text into the stretches that are embedded, ranked and shown."""

import re

from memsvc.text.sentences import Span

# Counted in UTF-8, where a Japanese character weighs three letters, much as it does in tokens.
MAX_BYTES = 900

# Where to cut, from best to worst.
_BREAKS = tuple(
    re.compile(pattern)
    for pattern in (r"\n\s*\n", r"\n", r"[.!?]\s|[。！？]", r"\s", r"[、，,;]", r"[^\x00-\x7f]")
)
_VISIBLE = re.compile(r"\S")


def split(text: str) -> list[Span]:
    """Disjoint spans, in order, that hold all of `text` but the white space between them."""
    spans = []
    end = 0
    while visible := _VISIBLE.search(text, end):
        start = visible.start()
        window = text[start : start + MAX_BYTES].encode()[:MAX_BYTES].decode(errors="ignore")
        if start + len(window) < len(text):
            window = window[: _last_break(window)]
        end = start + len(window.rstrip())
        spans.append((start, end))
    return spans


def _last_break(window: str) -> int:
    for pattern in _BREAKS:
        ends = [found.end() for found in pattern.finditer(window, len(window) // 2)]
        if ends:
            return ends[-1]
    return len(window)
