"""What is given up to fit the budget, and in what order."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from enum import IntEnum

from memsvc.context.moves import SMALLEST_CAP_TOKENS, Moves
from memsvc.context.state import Cut, Window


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
    room, history = moves.room_tokens, moves.history
    yield window, Sparing.SNIPPETS
    window = moves.advance(window, moves.start_keeping_recent(window, sizes))
    yield window, Sparing.SNIPPETS
    if not history.in_loop:
        yield window, Sparing.SUMMARY

    # What the model has read is cut twice as hard as what it has yet to read.
    replies = [entry for entry in moves.starts(window) if entry.role == "assistant"]
    newest_seq = replies[-1].seq if replies else window.start
    excluded = moves.excluded(window, newest_seq)
    older = [e for e in moves.cuttable(window) if e.seq < newest_seq and e.seq not in excluded]
    newest = [entry for entry in moves.cuttable(window) if entry.seq >= newest_seq]
    for entries, share in ((older, 4), (newest, 2), (older, 8), (newest, 4), (older, 16)):
        window = moves.cut(window, entries, room // share)
        yield window, Sparing.SNIPPETS

    while starts := moves.starts(window):
        window = moves.advance(window, starts[len(starts) // 8].seq)
        yield window, Sparing.SNIPPETS
    yield window, Sparing.SUMMARY
    window = moves.advance(window, window.start, spare_excluded=False)
    for sparing, share in ((Sparing.SUMMARY, 8), (Sparing.FACTS, 16), (Sparing.THINKING, 32)):
        yield window, sparing
        window = moves.cut(window, moves.cuttable(window), room // share)
        yield window, sparing
    window = moves.cut(window, moves.cuttable(window), SMALLEST_CAP_TOKENS)
    yield window, Sparing.THINKING
    yield window, Sparing.NOTHING
    window = replace(window, compaction=0)
    yield window, Sparing.NOTHING

    window = moves.advance(window, history.last_seq + 1, spare_excluded=False)
    yield window, Sparing.NOTHING
    if words := history.newest:
        window = replace(window, carried=(words.seq,))
        yield window, Sparing.NOTHING
        if words.message.words.strip():
            yield replace(window, cuts={words.seq: Cut(0, spare_words=True)}), Sparing.NOTHING
