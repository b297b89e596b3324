"""The one search for a phrase, which previews, erasures and redactions share.

It covers what has expired or lies on a left branch too, since that is still stored.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

from sqlalchemy import (
    LargeBinary,
    String,
    Table,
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
from memsvc.erasure.phrases.strings import Place, list_strings
from memsvc.llm.reading import strip_body
from memsvc.store.expressions import among, contains
from memsvc.store.messages import MESSAGES, StoredMessage
from memsvc.store.scope import AnyRow, Scope, select_stored, slices, unexpired
from memsvc.store.tables.conversations import messages, sessions
from memsvc.store.tables.facts import facts
from memsvc.store.tables.summaries import summaries
from memsvc.text.sentences import Span

_ROWS_PER_PAGE = 2_000
_MESSAGES_PER_READ = 200
_LONGEST_FILTERED_BYTES = 30_000
_PLAIN_BODY_BYTES = 40  # What the JSON of a message with one string adds to it.

_BODY, _TEXT = (type_coerce(column, LargeBinary) for column in messages.c["body", "text"])
_HAS_BLOCKS = (func.length(_BODY) > func.length(_TEXT) + _PLAIN_BODY_BYTES) & contains(
    _BODY, literal(b"},{")
)
_SEARCHED_JSON = case(
    (func.length(_BODY) > _LONGEST_FILTERED_BYTES, literal(UNSURE)),
    # The phrase may be split between two blocks, which `text` joins.
    (_HAS_BLOCKS, _BODY.concat(_TEXT)),
    else_=_BODY,
)
_THESE = among(messages.c.id, "ids")
_CONTENTS = select_stored(messages, *messages.c["id", "text", "body"]).where(_THESE)
_WITH_SESSION = select_stored(messages, sessions.c.name, *MESSAGES.selected_columns).join(sessions)
_MESSAGES = _WITH_SESSION.where(_THESE).order_by(messages.c.id)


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
        return cls(among(messages.c.id, ids), among(facts.c.message_id, ids), false())

    def without_apps(self) -> Self:
        """Leaves out system messages, and the facts that the app pinned or edited."""
        by_app = select_stored(facts, facts.c.key).where(facts.c.origin.in_(APP_ORIGINS))
        return self._replace(
            messages=self.messages & (messages.c.role != "system"),
            facts=self.facts & facts.c.key.not_in(by_app.correlate(None)),
        )


class Hit(NamedTuple):
    place: Place
    text: str
    span: Span


class FoundFact(NamedTuple):
    current: AnyRow
    versions: list[AnyRow]
    """Those that hold the phrase, oldest first."""
    in_key: bool


def find_messages(scope: Scope, phrase: Phrase, where: Condition) -> list[int]:
    """Their ids, in the order in which they were stored."""
    candidates = _candidates(scope, phrase, messages, _SEARCHED_JSON, where)
    return sorted(
        id
        for ids in slices(candidates, _MESSAGES_PER_READ)
        for id, text, body in scope.run(_CONTENTS, ids=ids).all()
        if phrase.find(text)
        or any(each != text and phrase.find(each) for each, _ in list_strings(body))
    )


def read_messages(scope: Scope, ids: Sequence[int]) -> Iterator[tuple[str, StoredMessage]]:
    """Each with the name of its session."""
    for part in slices(ids, _MESSAGES_PER_READ):
        for session, *fields in scope.run(_MESSAGES, ids=part).all():
            yield session, StoredMessage(*fields)


def find_hits(message: StoredMessage, phrase: Phrase) -> list[Hit]:
    """One for each string that holds the phrase, and then one for all of the thinking."""
    body, thinking_blocks = strip_body(message.format, message.body)
    said = list_strings(body or {})
    hits = _hits(phrase, said) or _hits(phrase, [(message.text, "text")])
    if thinking_blocks:
        # Thinking in tags shares a string with what was said, so the matches are counted.
        written = list_strings(message.body)
        if _count(phrase, written) > _count(phrase, said):
            thoughts = sorted(written, key=said.__contains__)
            hits.append(_hits(phrase, thoughts)[0]._replace(place="thinking"))
    return hits


def find_facts(scope: Scope, phrase: Phrase, where: Condition) -> list[FoundFact]:
    # The app chooses the keys of its own facts, so the phrase may be in any of those.
    candidates = among(facts.c.id, _candidates(scope, phrase, facts, facts.c.value, where))
    keys = select_stored(facts, facts.c.key).correlate(None)
    worth_reading = keys.where(candidates).union(keys.where(facts.c.message_id.is_(None)))
    versions = VERSIONS.add_columns(facts.c.value, unexpired(facts).label("live"))
    by_fact: dict[object, list[AnyRow]] = {}
    for row in sorted(scope.run(versions.where(where, facts.c.key.in_(worth_reading)))):
        # An extracted fact stays one fact when it is promoted out of its session.
        by_fact.setdefault((row.key, None if row.message_id else row.session_id), []).append(row)
    found = [
        FoundFact(
            rows[-1],
            [row for row in rows if phrase.spans(row.value)],
            in_key=not rows[0].message_id and bool(phrase.spans(rows[0].key)),
        )
        for rows in by_fact.values()
    ]
    return [fact for fact in found if fact.versions or fact.in_key]


def find_summaries(scope: Scope, phrase: Phrase, where: Condition) -> list[AnyRow]:
    columns = summaries.c["id", "session_id", "last_seq", "dated_at", "text"]
    statement = select_stored(summaries, *columns, sessions.c.name.label("session")).join(sessions)
    candidates = _candidates(scope, phrase, summaries, summaries.c.text, where)
    rows = scope.run(statement.where(among(summaries.c.id, candidates)))
    return [row for row in rows if phrase.spans(row.text)]


def _candidates(
    scope: Scope, phrase: Phrase, table: Table, text: Any, where: Condition
) -> list[int]:
    """The ids of the rows whose `text` passes the prefilter.

    The database joins the texts of a page, since a row for each would cost more than the search.
    """
    ids = select_stored(table, table.c.id).where(where, table.c.id > bindparam("after"))
    ids = ids.order_by(table.c.id).limit(_ROWS_PER_PAGE)
    page = ids.add_columns(text.label("text")).subquery()
    join = func.group_concat if scope.connection.dialect.name == "sqlite" else func.string_agg
    texts = select(
        cast(join(page.c.text, literal(BETWEEN)), LargeBinary), func.count(), func.max(page.c.id)
    )
    id_list = select(join(cast(ids.subquery().c.id, String), ","))
    prefilter, after = Prefilter(phrase), 0
    found: list[int] = []
    while after is not None:
        joined, count, last = scope.run(texts, after=after).one()
        if joined and (passed := prefilter.candidates(joined, count, is_json=table is messages)):
            listed = scope.run(id_list, after=after).scalar_one().split(",")
            found += (int(listed[at]) for at in passed)
        after = last
    return found


def _hits(phrase: Phrase, strings: list[tuple[str, Place]]) -> list[Hit]:
    return [Hit(place, text, span) for text, place in strings if (span := phrase.find(text))]


def _count(phrase: Phrase, strings: list[tuple[str, Place]]) -> int:
    return sum(len(phrase.spans(text)) for text, _ in strings)
