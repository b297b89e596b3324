"""Brings a window that is over the budget within it, giving up as little as will do."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from enum import IntEnum

from memsvc.context.moves import Moves
from memsvc.context.state import Window

_SMALLEST_CAP_TOKENS = 32


class Sparing(IntEnum):
    """What still has its room set aside. Each includes those below it."""

    NOTHING = 0
    THINKING = 1
    FACTS = 2
    SUMMARY = 3
    SNIPPETS = 4


def retreats(
    moves: Moves, window: Window, sizes: Mapping[int, int]
) -> Iterator[tuple[Window, Sparing]]:
    """Ever smaller contexts, down to the user's newest words alone."""
    room = moves.room_tokens
    yield window, Sparing.SNIPPETS
    window = moves.advance(window, moves.start_keeping_recent(window, sizes))
    yield window, Sparing.SNIPPETS

    # What the model has yet to read is cut half as hard as what it has.
    replies = [entry for entry in moves.starts(window) if entry.role == "assistant"]
    newest_seq = replies[-1].seq if replies else window.start
    excluded = moves.excluded(window, newest_seq)
    older = [e for e in moves.held(window) if e.seq < newest_seq and e.seq not in excluded]
    newest = [entry for entry in moves.held(window) if entry.seq >= newest_seq]
    for cap in (room // 2, room // 4, room // 8):
        window = moves.cut(window, older, max(cap // 2, _SMALLEST_CAP_TOKENS))
        yield window, Sparing.SNIPPETS
        if cap > room // 8:
            window = moves.cut(window, newest, max(cap, _SMALLEST_CAP_TOKENS))
            yield window, Sparing.SNIPPETS

    while starts := moves.starts(window):
        window = moves.advance(window, starts[len(starts) // 8].seq)
        yield window, Sparing.SNIPPETS
    yield window, Sparing.SUMMARY
    window = moves.advance(window, window.start, spare_excluded=False)
    cap = room // 4
    for sparing in (Sparing.SUMMARY, Sparing.FACTS, Sparing.THINKING):
        yield window, sparing
        window = moves.cut(window, moves.held(window), max(cap := cap // 2, _SMALLEST_CAP_TOKENS))
        yield window, sparing
    window = moves.cut(window, moves.held(window), _SMALLEST_CAP_TOKENS)
    yield window, Sparing.THINKING
    yield window, Sparing.NOTHING
    window = replace(window, compaction=0)
    yield window, Sparing.NOTHING

    history = moves.history
    window = moves.advance(window, history.last_seq + 1, spare_excluded=False)
    yield window, Sparing.NOTHING
    yield replace(window, carried=(history.newest.seq,) if history.newest else ()), Sparing.NOTHING
