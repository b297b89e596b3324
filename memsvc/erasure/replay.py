"""Repeats erasures in a store that is older than they are."""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import select

from memsvc import clock
from memsvc.erasure.derived import DERIVED
from memsvc.erasure.facts import VERSIONS, drop_unsearched_versions, erase_fact, erase_session
from memsvc.erasure.log import Record
from memsvc.erasure.phrases.redaction import repeat_redactions
from memsvc.erasure.privacy import restore_privacy
from memsvc.erasure.receipts import PRIVACY, scrub_due_at
from memsvc.erasure.tombstones import Marks, adding_tombstones, unpack
from memsvc.erasure.transaction import MESSAGE_NAMES, SESSIONS, Erasure, select_names
from memsvc.store.database import Database
from memsvc.store.expressions import among
from memsvc.store.scope import UserRef
from memsvc.store.tables.conversations import messages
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
    new = {record.id: record for record in records if record.id not in known}.values()
    private = {mark for record in new if record.kind == PRIVACY for mark in unpack(record.marks)}
    by_subject: defaultdict[int, list[set[int]]] = defaultdict(list)
    for record in new:
        if record.subject is not None:
            by_subject[record.subject].append(set(unpack(record.marks)))
    for user in everyone:
        if each_erasure := by_subject.get(Marks(database, user).subject):
            with database.background_write(user) as scope:
                _erase_marked(Erasure(database, scope), each_erasure)
    with database.backend.transaction() as connection:
        restore_privacy(database, connection, private)
        for subject, each_erasure in by_subject.items():
            connection.execute(adding_tombstones(connection, subject, set().union(*each_erasure)))
        for record in new:
            due = record.scrub_due_at or scrub_due_at(database, record.kind, record.deleted_at)
            row = record.model_dump() | {"logged_at": clock.now(), "scrub_due_at": due}
            connection.execute(erasures.insert(), row)
    return sum(record.kind != PRIVACY for record in new)


def _erase_marked(erasure: Erasure, each_erasure: list[set[int]]) -> None:
    scope, marks, erased = erasure.scope, erasure.marks, set[int]().union(*each_erasure)
    if marks.subject in erased:
        scope.connection.execute(users.delete().where(users.c.id == scope.user_id))
        return
    stored = scope.run(MESSAGE_NAMES)
    ids = [each.id for each in stored if marks.message(each.session, each.public_id) in erased]
    erasure.messages(among(messages.c.id, ids))
    for fact in scope.run(VERSIONS).all():
        if marks.fact(fact.session, fact.key) in erased:
            erase_fact(erasure, fact.key, fact.session_id)
    drop_unsearched_versions(erasure, each_erasure)
    for kind in (kind for kind in DERIVED if kind.named_by):
        named = scope.run(select_names(kind))
        ids = [id for id, *name in named if marks.row(kind.table, name) in erased]
        erasure.delete(kind, among(kind.table.c.id, ids))
    for session_id, name in scope.run(SESSIONS).all():
        if marks.session(name) in erased:
            erase_session(erasure, session_id, name)
    repeat_redactions(erasure, erased)
    erasure.finish()
