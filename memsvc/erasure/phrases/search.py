"""The one search for a phrase, which previews, erasures and redactions share.

It covers what has expired or lies on a left branch too, since that is still stored.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

from sqlalchemy import (
    LargeBinary,
    String,
    bindparam,
    case,
    cast,
    false,
    func,
    literal,
    select,
    true,
    type_coerce,
)

from memsvc.access.authority import APP_ORIGINS
from memsvc.erasure.derived import Condition
from memsvc.erasure.facts import VERSIONS
from memsvc.erasure.phrases.matching import Phrase
from memsvc.erasure.phrases.prefilter import BETWEEN, UNSURE, Prefilter
from memsvc.erasure.phrases.strings import Place, map_strings
from memsvc.erasure.transaction import STORED_MESSAGES
from memsvc.llm.formats import strip_body
from memsvc.store.expressions import contains
from memsvc.store.messages import StoredMessage
from memsvc.store.scope import AnyRow, Scope, select_stored, slices, unexpired
from memsvc.store.tables.conversations import messages, sessions
from memsvc.store.tables.facts import facts
from memsvc.store.tables.summaries import summaries
from memsvc.text.sentences import Span

_MESSAGES_PER_PAGE = 1_000
_LONGEST_FILTERED_BYTES = 30_000
_MESSAGES_PER_READ = 100


class Where(NamedTuple):
    """The part of a user's data to search."""

    messages: Condition = true()
    facts: Condition = true()
    summaries: Condition = true()

    @classmethod
    def in_session(cls, name: str | None) -> Self:
        if name is None:
            return cls()
        ids = select_stored(sessions, sessions.c.id).where(sessions.c.name == name).correlate(None)
        own = messages.c.session_id.in_(ids)
        extracted = facts.c.message_id.in_(select_stored(messages, messages.c.id).where(own))
        return cls(own, extracted | facts.c.session_id.in_(ids), summaries.c.session_id.in_(ids))

    @classmethod
    def in_messages(cls, ids: Sequence[int]) -> Self:
        return cls(messages.c.id.in_(ids), facts.c.message_id.in_(ids), false())

    def without_apps(self) -> Self:
        by_app = select_stored(facts, facts.c.key).where(facts.c.origin.in_(APP_ORIGINS))
        return self._replace(
            messages=self.messages & (messages.c.role != "system"),
            facts=self.facts & facts.c.key.not_in(by_app.correlate(None)),
        )


@dataclass(slots=True)
class Hit:
    place: Place
    text: str
    span: Span


@dataclass
class FoundMessage:
    message: StoredMessage
    session: str
    phrase: Phrase

    @cached_property
    def hits(self) -> list[Hit]:
        return _find_hits(self.message, self.phrase)


@dataclass(slots=True)
class FoundFact:
    current: AnyRow
    versions: list[AnyRow]
    """Those that hold the phrase, oldest first."""
    in_key: bool


def find_messages(scope: Scope, phrase: Phrase, where: Condition) -> Iterator[FoundMessage]:
    """In the order in which they were stored."""
    for ids in slices(sorted(_candidates(scope, phrase, where)), _MESSAGES_PER_READ):
        statement = STORED_MESSAGES.where(messages.c.id.in_(ids)).order_by(messages.c.id)
        for session, *fields in scope.run(statement).all():
            found = FoundMessage(StoredMessage(*fields), session, phrase)
            if phrase.spans(found.message.text) or found.hits:
                yield found


def find_facts(scope: Scope, phrase: Phrase, where: Condition) -> list[FoundFact]:
    by_fact: dict[object, list[AnyRow]] = {}
    versions = VERSIONS.add_columns(facts.c.value, unexpired(facts).label("live"))
    for row in scope.run(versions.where(where).order_by(facts.c.id)):
        # An extracted fact stays one fact when it is promoted out of its session.
        by_fact.setdefault((row.key, None if row.message_id else row.session_id), []).append(row)
    holding = _holding(phrase, [row for rows in by_fact.values() for row in rows], "value")
    found = [
        FoundFact(
            rows[-1],
            [row for row in rows if row.id in holding],
            in_key=not rows[0].message_id and bool(phrase.spans(rows[0].key)),
        )
        for rows in by_fact.values()
    ]
    return [fact for fact in found if fact.versions or fact.in_key]


def find_summaries(scope: Scope, phrase: Phrase, where: Condition) -> list[AnyRow]:
    columns = summaries.c["id", "session_id", "last_seq", "dated_at", "text"]
    statement = select_stored(summaries, *columns, sessions.c.name.label("session")).join(sessions)
    rows = list(scope.run(statement.where(where)))
    holding = _holding(phrase, rows, "text")
    return [row for row in rows if row.id in holding]


def _holding(phrase: Phrase, rows: list[AnyRow], column: str) -> set[int]:
    texts = [getattr(row, column) for row in rows]
    candidates = Prefilter(phrase).candidates(BETWEEN.join(map(str.encode, texts)), len(texts))
    return {rows[at].id for at in candidates if phrase.spans(texts[at])}


def _candidates(scope: Scope, phrase: Phrase, where: Condition) -> Iterator[int]:
    """The database joins a page of messages, since a row for each would cost more than the rest."""
    body, text = (type_coerce(column, LargeBinary) for column in messages.c["body", "text"])
    document = case(
        (func.length(body) > _LONGEST_FILTERED_BYTES, literal(UNSURE)),
        # The phrase may be split between two blocks, which `text` joins.
        (contains(body, literal(b"},{")), body.concat(text)),
        else_=body,
    )
    rows = select_stored(messages, messages.c.id, document.label("document")).where(where)
    rows = rows.where(messages.c.id > bindparam("after")).order_by(messages.c.id)
    page = rows.limit(_MESSAGES_PER_PAGE).subquery()
    join = func.group_concat if scope.connection.dialect.name == "sqlite" else func.string_agg
    statement = select(
        join(cast(page.c.id, String), ","),
        cast(join(page.c.document, literal(BETWEEN)), LargeBinary),
        func.max(page.c.id),
    )
    prefilter, last = Prefilter(phrase), 0
    while True:
        listed, documents, last = scope.run(statement, after=last).one()
        if listed is None:
            return
        ids = listed.split(",")
        yield from (int(ids[at]) for at in prefilter.candidates(documents, len(ids)))


def _find_hits(message: StoredMessage, phrase: Phrase) -> list[Hit]:
    said, thinking_blocks = strip_body(message.format, message.body)
    hits = _hits_in(said or {}, phrase)
    if not hits and (spans := phrase.spans(message.text)):
        hits = [Hit("text", message.text, spans[0])]
    if thinking_blocks and len(everywhere := _hits_in(message.body, phrase)) > len(hits):
        others = [hit for hit in everywhere if hit not in hits]
        hits += [Hit("thinking", hit.text, hit.span) for hit in (others or everywhere)[:1]]
    return hits


def _hits_in(body: dict[str, Any], phrase: Phrase) -> list[Hit]:
    hits: list[Hit] = []

    def look(text: str, place: Place) -> str:
        hits.extend(Hit(place, text, span) for span in phrase.spans(text))
        return text

    map_strings(body, look)
    return hits
