"""Writes the extractive ranges and the roll-up that a session lacks. It stores nothing."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo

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


def draft_summaries(
    transcript: Transcript, through_seq: int, trigger: Trigger
) -> list[StoredSummary]:
    """The ranges up to `through_seq` in order, and then their roll-up if there are several.

    The new ones have no id yet. The list is empty if nothing is missing.
    """
    scope, session_id = transcript.scope, transcript.session_id
    in_force = rows.in_force(scope, session_id, transcript.stored_seq)
    ranges = [each for each in in_force if each.level == "range"]
    gaps = (transcript.outline(*gap) for gap in _gaps(ranges, through_seq))
    missing = [part for gap in gaps for part in gap.split(RANGE_TOKENS, _MOST_MESSAGES)]
    last_seq = max([through_seq, *(each.last_seq for each in ranges)])
    is_covered = any(each.first_seq == 1 and each.last_seq >= last_seq for each in in_force)
    if not missing and (is_covered or not ranges):
        return []

    withdrawn = find_withdrawn(scope, session_id, last_seq)
    began_at = min([each.dated_at for each in ranges] + [each.began_at for each in missing])
    for place, outline in enumerate(missing):
        # A roll-up takes most from both ends, so the middle of a large backlog is only skimmed.
        most = _MESSAGES_READ // min(len(missing), _CLOSELY_READ_RANGES)
        if len(missing) > _CLOSELY_READ_RANGES and 0 < place < len(missing) - 1:
            most = _FEWEST_READ
        ranges.append(_write_range(transcript, outline, most, withdrawn, began_at, trigger))
    ranges.sort(key=lambda each: each.first_seq)
    if (ranges[0].first_seq, ranges[0].last_seq) == (1, last_seq):
        return ranges
    # Checking a line is slow, so it is done to the likely ones alone.
    likely = fit(merge([each.sections for each in ranges]), 2 * _SUMMARY_TOKENS)
    rollup = StoredSummary(
        session_id=session_id,
        level="rollup",
        first_seq=1,
        last_seq=last_seq,
        dated_at=began_at,
        created_at=scope.now,
        trigger=trigger,
        language=max(("ja", "en"), key=[each.language for each in ranges].count),
        sections=fit(without_withdrawn(likely, withdrawn), _SUMMARY_TOKENS),
    )
    return [*ranges, rollup]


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


def _write_range(
    transcript: Transcript,
    outline: Outline,
    most_read: int,
    withdrawn: Withdrawn,
    began_at: datetime,
    trigger: Trigger,
) -> StoredSummary:
    read = transcript.messages(_sample(outline, most_read))
    facts = transcript.facts(outline.first_seq, outline.last_seq, most_read)
    language = language_of(each.text for each in read if each.role == "user")
    opening = outline.first_seq == 1
    sections = extractive.summarise(read, facts, withdrawn, language, opening=opening)
    said = [(each.text, each.created_at) for each in read]
    said += ((each.value, each.dated_at) for each in facts if each.dated_at)
    zone = transcript.scope.zone or UTC
    sections = _dated(without_withdrawn(sections, withdrawn), said, began_at, zone)
    return StoredSummary(
        session_id=transcript.session_id,
        level="range",
        first_seq=outline.first_seq,
        last_seq=outline.last_seq,
        dated_at=outline.began_at,
        created_at=transcript.scope.now,
        trigger=trigger,
        language=language,
        sections=fit(sections, _SUMMARY_TOKENS),
        sources=outline.ids,
    )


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


def _sample(outline: Outline, most: int) -> list[int]:
    """Every turn if there is room, and otherwise the user's opening and an even spread."""
    seqs, roles = outline.seqs, outline.roles
    if roles.count("user") + roles.count("assistant") <= most:
        return [seq for seq, role in zip(seqs, roles, strict=True) if role in ("user", "assistant")]
    own = [seq for seq, role in zip(seqs, roles, strict=True) if role == "user"]
    return own[: most // 2] + own[most // 2 :: max(1, 2 * len(own) // most)]
