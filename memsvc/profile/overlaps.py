"""Finds where snippets repeat statements, so that no words are sent twice or out of date."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from memsvc.profile.index import LIKELY, Columns
from memsvc.recall.chunks import Trait
from memsvc.recall.index.arrays import Mask
from memsvc.recall.models import Snippet
from memsvc.recall.ranking.pool import Pool
from memsvc.text.normalising import fold
from memsvc.text.terms import find_terms, hash_terms, keywords

_LEAST_BYTES = 12
# A longer reply may hold advice of its own.
_REMARK_BYTES = 60
_RARE_TERM_ROWS = 3


class RowSpan(NamedTuple):
    """Where a row of the profile lies in its message."""

    start: int
    stop: int
    place: int


def around(snippet: Snippet, spans: Iterable[RowSpan]) -> Iterator[Snippet]:
    """The stretches of the snippet outside those spans of its message, if they say anything."""
    start, end = 0, len(snippet.text)
    for first, last, _ in (*spans, (snippet.stop, snippet.stop, 0)):
        stop = min(first - snippet.start, end)
        piece = snippet.text[start : max(stop, 0)]
        says_much = len(piece.strip().encode()) >= _LEAST_BYTES or any(map(str.isdigit, piece))
        if says_much or piece == snippet.text:
            yield snippet.narrowed(stop - len(piece.lstrip()), start + len(piece.rstrip()))
        start = max(start, last - snippet.start)


def find_echoes(reply: str, rows: Columns, visible: Mask) -> dict[int, float]:
    """By place, the outdated statements that a reply repeats, each with its share of the words."""
    if not rows.changes:
        return {}
    terms = hash_terms({*find_terms(" ".join(keywords(fold(reply))))})
    rare = [runs for runs in rows.holders(terms) if sum(map(len, runs)) <= _RARE_TERM_ROWS]
    counts = Counter(place for runs in rare for run in runs for place in run.tolist())
    return {
        place: count / len(terms)
        for place, count in counts.items()
        if place < len(rows) and visible[place] and rows.is_statement(place)
        for odds, later in rows.changes.get(place, ())
        if odds > LIKELY and later < len(rows) and visible[later]
    }


def is_answer(reply: Snippet, pool: Pool, rows: Columns) -> bool:
    """Whether it follows a question or a request, unlike a remark on what the user told."""
    first = int((pool.message_id == reply.message_id).argmax())
    before = (pool.session_id == pool.session_id[first]) & (
        pool.position == pool.position[first] - 1
    )
    return any(
        traits & Trait.ASKS or message_id not in rows["message_id"]
        for traits, message_id in zip(pool.traits[before], pool.message_id[before], strict=True)
    )


def without_bare_replies(snippets: list[Snippet], statements: list[Snippet]) -> list[Snippet]:
    """A short reply to a statement, such as "Noted!", means nothing away from it."""
    moved = {(s.session, s.seq) for s in statements if not s.text.endswith(("?", "？"))}
    moved -= {(s.session, s.seq) for s in snippets}
    return [
        each
        for each in snippets
        if each.role != "assistant"
        or (each.session, each.seq - 1) not in moved
        or len(each.text.encode()) > _REMARK_BYTES
    ]
