"""Writes the extractive ranges and the roll-up that a session lacks. It stores nothing."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from itertools import accumulate
from typing import NamedTuple

from memsvc.facts.withdrawn import Withdrawn, find_withdrawn
from memsvc.summaries import extractive, rows
from memsvc.summaries.rows import StoredSummary, Trigger
from memsvc.summaries.sections import Sections, fit, language_of, merge, one_line, without
from memsvc.summaries.transcript import Outline, Transcript

RANGE_TOKENS = 40_000
"""The most that one range covers."""
_MOST_MESSAGES = 2_000
_SUMMARY_TOKENS = 700
# One call reads about this many messages, however large the backlog.
_MESSAGES_READ = 2_000
_CLOSELY_READ_RANGES = 8
_FEWEST_READ = 3
_DATE = re.compile(r" \(\d{4}-\d\d-\d\d\)$")


class SummaryUpdate(NamedTuple):
    """Summaries to store. The new ones have no id yet."""

    ranges: list[StoredSummary]
    """All of the session's, in order."""
    rollup: StoredSummary | None
    old_rollups: list[StoredSummary]

    @property
    def whole(self) -> StoredSummary:
        return self.rollup or self.ranges[0]


def draft_update(
    transcript: Transcript, through_seq: int, trigger: Trigger
) -> SummaryUpdate | None:
    """What it takes to cover the session up to `through_seq`. None if nothing is missing."""
    scope, session_id = transcript.scope, transcript.session_id
    in_force = rows.in_force(scope, session_id, transcript.stored_seq)
    ranges = [each for each in in_force if each.level == "range"]
    new = [
        each
        for gap in _gaps(ranges, through_seq)
        for each in _empty_ranges(transcript, *gap, trigger)
    ]
    ranges = sorted([*ranges, *(summary for summary, _ in new)], key=lambda each: each.first_seq)
    if not ranges:
        return None
    last_seq = max(through_seq, ranges[-1].last_seq)
    if not new and any(each.first_seq == 1 and each.last_seq >= last_seq for each in in_force):
        return None

    withdrawn = find_withdrawn(scope, session_id, last_seq)
    began_at = min(each.dated_at for each in ranges)
    for place, (summary, outline) in enumerate(new):
        # A roll-up takes most from both ends, so the middle of a large backlog is only skimmed.
        skimmed = len(new) > _CLOSELY_READ_RANGES and 0 < place < len(new) - 1
        most = _FEWEST_READ if skimmed else _MESSAGES_READ // min(len(new), _CLOSELY_READ_RANGES)
        _write_range(transcript, summary, _sample(outline, most), most, withdrawn, began_at)
    is_whole = ranges[0].first_seq == 1 and ranges[0].last_seq == last_seq
    rollup = None if is_whole else _roll_up(ranges, last_seq, withdrawn, trigger, scope.now)
    return SummaryUpdate(ranges, rollup, [each for each in in_force if each.level == "rollup"])


def without_withdrawn(sections: Sections, withdrawn: Withdrawn) -> Sections:
    """Without the lines that repeat a fact which was removed or edited."""
    return without(sections, lambda line: withdrawn.is_repeated_in(_DATE.sub("", line)))


def _gaps(ranges: list[StoredSummary], through_seq: int) -> Iterator[tuple[int, int]]:
    """A gap before a later range is filled whole, since the roll-up will span it."""
    first_seq = 1
    for covered in ranges:
        if first_seq < covered.first_seq:
            yield first_seq, covered.first_seq - 1
        first_seq = covered.last_seq + 1
    if first_seq <= through_seq:
        yield first_seq, through_seq


def _empty_ranges(
    transcript: Transcript, first_seq: int, last_seq: int, trigger: Trigger
) -> Iterator[tuple[StoredSummary, Outline]]:
    """Ranges that cover a gap, as yet without text, each with the outline of its messages."""
    outline = transcript.outline(first_seq, last_seq)
    totals, start = [0, *accumulate(outline.tokens)], 0
    while start < len(outline.seqs):
        fitting = bisect_right(totals, totals[start] + RANGE_TOKENS) - 1
        stop = min(max(fitting, start + 1), start + _MOST_MESSAGES)
        part = Outline._make(column[start:stop] for column in outline)
        summary = StoredSummary(
            session_id=transcript.session_id,
            level="range",
            first_seq=part.seqs[0] if start else first_seq,
            last_seq=outline.seqs[stop] - 1 if stop < len(outline.seqs) else last_seq,
            dated_at=min(part.times).replace(tzinfo=UTC),
            created_at=transcript.scope.now,
            trigger=trigger,
            language="en",
            sections={},
            sources=list(part.ids),
        )
        yield summary, part
        start = stop


def _write_range(
    transcript: Transcript,
    summary: StoredSummary,
    seqs: list[int],
    most_facts: int,
    withdrawn: Withdrawn,
    began_at: datetime,
) -> None:
    read = transcript.messages(seqs)
    facts = transcript.facts(summary.first_seq, summary.last_seq, most_facts)
    summary.language = language = language_of(each.text for each in read if each.role == "user")
    opening = summary.first_seq == 1
    sections = extractive.summarise(read, facts, withdrawn, language, opening=opening)
    said = [(each.text, each.created_at) for each in read]
    said += ((each.value, each.said_at) for each in facts if each.said_at)
    zone = transcript.scope.zone or UTC
    sections = _dated(without_withdrawn(sections, withdrawn), said, began_at, zone)
    summary.sections = fit(sections, _SUMMARY_TOKENS)


def _dated(
    sections: Sections, said: list[tuple[str, datetime]], began_at: datetime, zone: tzinfo
) -> Sections:
    """Ends each line with its date, unless it is from the day on which the session began."""
    days = [(text, at.astimezone(zone).date()) for text, at in said]
    later = [(one_line(text), day) for text, day in days if day > began_at.astimezone(zone).date()]

    def dated(line: str) -> str:
        words = extractive.without_label(line)
        return next((f"{line} ({day})" for text, day in reversed(later) if words in text), line)

    return {name: list(map(dated, lines)) for name, lines in sections.items()}


def _roll_up(
    ranges: list[StoredSummary],
    last_seq: int,
    withdrawn: Withdrawn,
    trigger: Trigger,
    now: datetime,
) -> StoredSummary:
    # Checking a line is slow, so it is done to the likely ones alone.
    likely = fit(merge([each.sections for each in ranges]), 2 * _SUMMARY_TOKENS)
    return StoredSummary(
        session_id=ranges[0].session_id,
        level="rollup",
        first_seq=1,
        last_seq=last_seq,
        dated_at=min(each.dated_at for each in ranges),
        created_at=now,
        trigger=trigger,
        language=max(("ja", "en"), key=[each.language for each in ranges].count),
        sections=fit(without_withdrawn(likely, withdrawn), _SUMMARY_TOKENS),
    )


def _sample(outline: Outline, most: int) -> list[int]:
    """Every turn if there is room, and otherwise the user's opening and an even spread."""
    roles = list(zip(outline.seqs, outline.roles, strict=True))
    spoken = [seq for seq, role in roles if role in ("user", "assistant")]
    if len(spoken) <= most:
        return spoken
    own = [seq for seq, role in roles if role == "user"]
    return own[: most // 2] + own[most // 2 :: max(1, 2 * len(own) // most)]
