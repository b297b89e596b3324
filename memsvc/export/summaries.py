"""Summaries in an export. They name their messages by id, since positions differ between stores."""

from collections.abc import Iterator
from itertools import groupby
from typing import Literal, Self

from pydantic import Field, field_validator
from sqlalchemy import bindparam, case

from memsvc.export.base import Line, RunningImport
from memsvc.schema import Id, Moment
from memsvc.store.messages import find_session
from memsvc.store.scope import AnyRow, Scope, active, select_live, select_stored
from memsvc.store.tables.conversations import messages, sessions
from memsvc.store.tables.summaries import summaries
from memsvc.summaries import rows
from memsvc.summaries.rows import Trigger
from memsvc.summaries.sections import HEADINGS, Sections

_COPIED = (
    *("level", "sections", "language", "trigger", "model"),
    *("input_tokens", "output_tokens", "created_at"),
)

_LAST_MESSAGE = (
    select_live(messages, messages.c.public_id)
    .where(messages.c.session_id == summaries.c.session_id, messages.c.seq <= summaries.c.last_seq)
    .order_by(messages.c.seq.desc())
    .limit(1)
    .scalar_subquery()
)
_ROWS = (
    select_live(
        summaries, summaries, sessions.c.name.label("session"), _LAST_MESSAGE.label("through")
    )
    .join(sessions)
    .where(~summaries.c.replaced)
)
_OUTLINE = (
    select_stored(messages, *messages.c["id", "seq", "public_id", "created_at"])
    .where(messages.c.session_id == bindparam("session"), active(messages))
    .order_by(messages.c.seq)
)


class SummaryLine(Line):
    ROWS = _ROWS
    ORDER = (
        summaries.c.session_id,
        case((summaries.c.level == "range", summaries.c.first_seq), else_=2**31 - 1),
    )

    type: Literal["summary"]
    session: Id
    level: Literal["range", "rollup"]
    text: str
    sections: Sections
    sources: list[Id]
    """A range's messages. A roll-up spans all of the session up to `through`."""
    through: Id
    language: Literal["en", "ja"]
    trigger: Trigger
    model: Id
    input_tokens: int = Field(ge=0, lt=2**31)
    output_tokens: int = Field(ge=0, lt=2**31)
    created_at: Moment

    @field_validator("sections")
    @classmethod
    def _has_every_heading(cls, sections: Sections) -> Sections:
        return {name: sections.get(name, []) for name in HEADINGS}

    @classmethod
    def of(cls, row: AnyRow) -> Line:
        return cls.model_construct(
            type="summary",
            sources=row.sources if row.level == "range" else [],
            **{name: getattr(row, name) for name in (*_COPIED, "session", "text", "through")},
        )

    @classmethod
    def restore(cls, run: RunningImport, lines: Iterator[tuple[str, Self]]) -> int:
        added = 0
        for _, of_session in groupby(lines, lambda pair: pair[1].session):
            batch: list[tuple[str, SummaryLine]] = list(of_session)
            with run.writing() as scope:
                added += _restore_session(run, scope, batch)
        return added


def _restore_session(run: RunningImport, scope: Scope, lines: list[tuple[str, SummaryLine]]) -> int:
    """Adds one session's summaries, unless it has some.

    Only messages that this import stored count as sources: a summary of older ones may have
    been dropped here for what it says.
    """
    session = find_session(scope, lines[0][1].session)
    if session and rows.in_force(scope, session.id):
        return 0
    outline = scope.run(_OUTLINE, session=session.id).all() if session else []
    places = {row.public_id: at for at, row in enumerate(outline) if row.id > run.first_version}
    added: list[rows.StoredSummary] = []
    covered = 0
    intact = True
    for where, line in sorted(lines, key=lambda it: (it[1].level, places.get(it[1].through, 0))):
        stop = places.get(line.through, -1) + 1
        if line.level == "range":
            start = stop - len(line.sources)
            fits = covered <= start < stop
            fits = fits and [places.get(id) for id in line.sources] == list(range(start, stop))
        else:
            start, fits = 0, intact and 0 < covered <= stop
        if not session or not fits:
            run.skip(where, "a summary of messages that this import did not store")
            intact = False
            continue
        covered = stop
        summary = rows.StoredSummary(
            session_id=session.id,
            first_seq=outline[start - 1].seq + 1 if start else 1,
            last_seq=outline[stop - 1].seq,
            dated_at=min(row.created_at for row in outline[start:stop]),
            sources=line.sources or [str(each.id) for each in added if each.level == "range"],
            **{name: getattr(line, name) for name in _COPIED},
        )
        rows.store(scope, [summary])
        added.append(summary)
    return len(added)
