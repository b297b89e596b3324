"""A fact's stored versions, and what they say when read together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Executable, and_

from memsvc.facts.marks import Marks
from memsvc.facts.rules import Kind
from memsvc.store.scope import Scope, select_own
from memsvc.store.tables.conversations import messages
from memsvc.store.tables.facts import facts

_EARLIER_VERSIONS_READ = 20


@dataclass(slots=True)
class Version:
    id: int
    session_id: int | None
    key: str
    kind: Kind
    origin: str
    score: int
    tokens: int
    created_at: datetime
    expires_at: datetime | None = None
    message_id: int | None = None
    seq: int | None = None
    dated_at: datetime | None = None
    marks: list[Any] | None = None
    value: str = ""
    source: str | None = None
    """The id that the app knows the source message by."""
    role: str | None = None


VERSIONS = (
    select_own(facts, *list(facts.c)[1:], messages.c.public_id, messages.c.role)
    .outerjoin(
        messages, and_(messages.c.user_id == facts.c.user_id, messages.c.id == facts.c.message_id)
    )
    .where(facts.c.origin != "removed")
)
"""Narrow it, and hand it to `load_facts`."""


def load_facts(scope: Scope, statement: Executable, /, **values: Any) -> list[list[Version]]:
    """Each fact as its versions, oldest first."""
    by_key: dict[tuple[int | None, str], list[Version]] = {}
    versions = [Version(*row) for row in scope.run(statement, **values)]
    for version in sorted(versions, key=lambda version: version.id):
        by_key.setdefault((version.session_id, version.key), []).append(version)
    return list(by_key.values())


def background(versions: Sequence[Version]) -> str | None:
    """What earlier versions still have to say, with their outdated values left out.

    "Make that $700" means little without "Never spend more than … on a hotel".
    """
    *earlier, current = versions
    if not earlier or current.origin != "rules" or current.marks is None:
        return None
    marks = Marks.load(current.marks)
    slots = {value.slot for value in marks.values} - {""}
    said = {*marks.terms, *(value.value for value in marks.values)}
    kept: list[str] = []
    # The first version is the likeliest to say what the fact is about.
    for version in reversed(earlier[:1] + earlier[1:][-_EARLIER_VERSIONS_READ:]):
        old = Marks.load(version.marks or [0, [], []])
        # Where no value was corrected, the whole sentence was replaced.
        if not any(value.slot in slots for value in old.values):
            break
        outdated = [value for value in old.values if value.slot in slots or not value.slot]
        says = {*old.terms, *(value.value for value in old.values if value not in outdated)}
        if not says <= said:
            kept.insert(0, _without(version.value, ((each.start, each.end) for each in outdated)))
        said |= says
        slots |= {value.slot for value in old.values if value.slot}
        if version.origin == "edit":
            break
    return " → ".join(kept) or None


def _without(text: str, spans: Iterable[tuple[int, int]]) -> str:
    for start, end in sorted(spans, reverse=True):
        text = f"{text[:start]}…{text[end:]}"
    return text
