"""Making a session private is logged like an erasure, so that no restore undoes it."""

from collections.abc import Collection

from sqlalchemy import Connection, select

from memsvc.erasure.receipts import PRIVACY, add_receipt
from memsvc.erasure.tombstones import Marks, pack
from memsvc.store.database import Database
from memsvc.store.expressions import among
from memsvc.store.scope import Scope, UserRef, update_own
from memsvc.store.tables.conversations import sessions
from memsvc.store.tables.tenants import users

_NAMED = update_own(sessions).where(among(sessions.c.name, "names"))
_MAKE_PRIVATE = _NAMED.where(~sessions.c.private).values(private=True).returning(sessions.c.name)
_ALL = select(sessions.c.user_id, sessions.c.name, users.c.app, users.c.name).join(users)


def make_private(scope: Scope, marks: Marks, names: Collection[str]) -> None:
    if names and (changed := scope.run(_MAKE_PRIVATE, names=names).scalars().all()):
        scope.next_id()
        add_receipt(
            marks.database,
            scope.connection,
            kind=PRIVACY,
            app=scope.user.app,
            counts={},
            marks=pack([marks.private(name) for name in changed]),
            scrubbed_at=scope.now,
        )


def restore_privacy(database: Database, connection: Connection, marked: set[int]) -> None:
    for user_id, name, *user in connection.execute(_ALL).all() if marked else ():
        if Marks(database, UserRef(*user)).private(name) in marked:
            connection.execute(_MAKE_PRIVATE, {"scope_user": user_id, "names": [name]})
