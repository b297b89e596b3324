"""Every kind of derived data, and how it leaves with its sources.

Erasing, expiry, receipts and restores all work from this list. A test fails for a table of a
user's data that is missing here. docs/architecture.md has the other steps for a new kind.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import Column, ColumnElement, Table, and_, func, true

from memsvc.store.expressions import among, contains
from memsvc.store.scope import AnySelect, select_stored
from memsvc.store.tables.chunks import chunks
from memsvc.store.tables.contexts import contexts, shown_snippets, windows
from memsvc.store.tables.conversations import inactive_messages, messages
from memsvc.store.tables.facts import facts
from memsvc.store.tables.statements import DOUBTFUL, REMOVED, profile_backlog, statements
from memsvc.store.tables.summaries import summaries

Condition = ColumnElement[bool]
MessageIds = Sequence[int] | AnySelect


@dataclass(frozen=True, eq=False)
class Derived:
    table: Table
    made_from: Callable[[MessageIds], Condition]
    """Given the ids of some messages, picks the rows that leave with them."""
    counts: Mapping[str, Condition]
    """The fields of a receipt's `Counts` that the rows add to, and which rows count for each."""
    shown_in: Callable[[Condition], AnySelect] | None = None
    """Given some rows, selects each `session_id` and `seq` after which a model had them in view.

    The thinking that it wrote from there on leaves with the rows.
    """
    outdated_in: Callable[[MessageIds], Condition] | None = None
    """Like `made_from`, for messages that were just redacted. By default all of their rows go."""
    thought_in: Callable[[MessageIds], Condition] | None = None
    """Like `made_from`, for replies that just lost thinking in `<think>` tags. By default none go.

    Version 0.1 took the tags for text, and its stores and exports hold what it made of them.
    """
    named_by: tuple[Column[Any], ...] = ()
    """For a row that can be erased alone: what tells it from the others of its `message_id`."""


def contexts_since(first_id: Any) -> AnySelect:
    """For each session, the seq of its first context after that row. It may have shown the row."""
    return (
        select_stored(contexts, contexts.c.session_id, func.min(contexts.c.seq).label("seq"))
        .where(contexts.c.id > first_id)
        .group_by(contexts.c.session_id)
    )


def first_id(table: Table, rows: Condition) -> ColumnElement[int]:
    # Adding 0 keeps SQLite from walking the primary key through all of the user's rows.
    return select_stored(table, func.min(table.c.id + 0)).where(rows).scalar_subquery()


def _in(column: Column[int], ids: MessageIds) -> Condition:
    return among(column, ids) if isinstance(ids, Sequence) else column.in_(ids)


def _no_longer_said(message_ids: MessageIds) -> Condition:
    """Extracted facts whose words the message has lost. The others are redacted, and stay."""
    source = select_stored(messages, messages.c.text).where(messages.c.id == facts.c.message_id)
    return (
        _in(facts.c.message_id, message_ids)
        & facts.c.origin.in_(("rules", "model"))
        & ~contains(source.scalar_subquery(), facts.c.value)
    )


def _covering(message_ids: MessageIds) -> Condition:
    other = summaries.alias()
    covers = and_(
        other.c.user_id == messages.c.user_id,
        other.c.session_id == messages.c.session_id,
        messages.c.seq.between(other.c.first_seq, other.c.last_seq),
    )
    covering = select_stored(messages, other.c.id).join(other, covers)
    return summaries.c.id.in_(covering.where(_in(messages.c.id, message_ids)))


_SHOWN = select_stored(shown_snippets, *shown_snippets.c["session_id", "seq"])

CHUNKS = Derived(
    chunks,
    made_from=partial(_in, chunks.c.message_id),
    counts={"chunks": true(), "vectors": chunks.c.encoder != 0},
)
SNIPPETS = Derived(
    shown_snippets,
    made_from=partial(_in, shown_snippets.c.message_id),
    counts={"snippets": true()},
    shown_in=_SHOWN.where,
    # The upgrade has emptied those that version 0.1 took from such a reply.
    thought_in=lambda ids: _in(shown_snippets.c.message_id, ids) & (shown_snippets.c.stop == 0),
)
SUMMARIES = Derived(
    summaries, made_from=_covering, counts={"summaries": true()}, thought_in=_covering
)
# Only a promoted fact is shown outside the session of its message.
FACTS = Derived(
    facts,
    made_from=partial(_in, facts.c.message_id),
    counts={"facts": facts.c.origin != "removed"},
    shown_in=lambda rows: contexts_since(first_id(facts, rows & facts.c.session_id.is_(None))),
    outdated_in=_no_longer_said,
    thought_in=_no_longer_said,
)
# A context records the statements that it shows as it does snippets.
STATEMENTS = Derived(
    statements,
    made_from=partial(_in, statements.c.message_id),
    counts={"statements": statements.c.kind.not_in((DOUBTFUL, REMOVED))},
    shown_in=lambda rows: _SHOWN.where(
        shown_snippets.c.message_id.in_(
            select_stored(statements, statements.c.message_id).where(rows)
        )
    ),
    named_by=(statements.c.digest,),
)

DERIVED = (CHUNKS, SNIPPETS, STATEMENTS, SUMMARIES, FACTS)

WITHOUT_TEXT = (contexts, windows, inactive_messages, profile_backlog)
"""These hold only numbers and references. A foreign key deletes them with a session or message."""
