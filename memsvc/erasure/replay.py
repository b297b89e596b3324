"""Repeats erasures in a store that is older than they are."""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import select

from memsvc import clock
from memsvc.erasure.derived import DERIVED
from memsvc.erasure.facts import VERSIONS, erase_fact, erase_session
from memsvc.erasure.log import Record
from memsvc.erasure.phrases.redaction import repeat_redactions
from memsvc.erasure.receipts import scrub_due_at
from memsvc.erasure.tombstones import Marks, add_tombstones, unpack
from memsvc.erasure.transaction import SESSIONS, TARGETS, Erasure, select_names
from memsvc.store.database import Database
from memsvc.store.scope import UserRef, slices
from memsvc.store.tables.erasures import erasures
from memsvc.store.tables.tenants import users


def replay(database: Database, records: Iterable[Record]) -> int:
    """Returns how many of the erasures were new to the store. They now await scrubbing.

    A new erasure is later than all that the store holds, so whatever bears a name that it marks
    is what it erased, or an earlier form of that.
    """
    with database.backend.snapshot() as connection:
        known = set(connection.scalars(select(erasures.c.id)))
        everyone = [UserRef(*row) for row in connection.execute(select(users.c.app, users.c.name))]
    new = {record.id: record for record in records if record.id not in known}
    marked: defaultdict[int, set[int]] = defaultdict(set)
    for record in new.values():
        if record.subject is not None:
            marked[record.subject].update(unpack(record.marks))
    for user in everyone:
        if erased := marked.get(Marks(database, user).subject):
            with database.background_write(user) as scope:
                _erase_marked(Erasure(database, scope), erased)
    with database.backend.transaction() as connection:
        for subject, erased in marked.items():
            add_tombstones(connection, subject, erased)
        for record in new.values():
            due = record.scrub_due_at or scrub_due_at(
                database.settings, record.kind, record.deleted_at
            )
            row = record.model_dump() | {"logged_at": clock.now(), "scrub_due_at": due}
            connection.execute(erasures.insert(), row)
    return len(new)


def _erase_marked(erasure: Erasure, erased: set[int]) -> None:
    scope, marks = erasure.scope, erasure.marks
    if marks.subject in erased:
        scope.connection.execute(users.delete().where(users.c.id == scope.user_id))
        return
    stored = scope.run(TARGETS).all()
    erasure.messages(
        [each for each in stored if marks.message(each.session, each.public_id) in erased]
    )
    for fact in scope.run(VERSIONS).all():
        if marks.fact(fact.session, fact.key) in erased:
            erase_fact(erasure, fact.key, fact.session_id)
    for kind in (kind for kind in DERIVED if kind.named_by):
        named = scope.run(select_names(kind))
        ids = [id for id, *name in named if marks.row(kind.table, name) in erased]
        for part in slices(ids):
            erasure.delete(kind, kind.table.c.id.in_(part))
    for session_id, name in scope.run(SESSIONS).all():
        if marks.session(name) in erased:
            erase_session(erasure, session_id, name)
    repeat_redactions(erasure, erased)
    erasure.finish()
