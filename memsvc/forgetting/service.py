from sqlalchemy import bindparam

from memsvc.errors import Erased
from memsvc.forgetting.tombstones import Marks, bury, find_buried
from memsvc.jobs import Job
from memsvc.settings import Settings
from memsvc.store.database import Database
from memsvc.store.messages import StoredMessage
from memsvc.store.scope import Scope, delete_own, select_stored
from memsvc.store.tables.conversations import messages, sessions
from memsvc.store.tables.tenants import users

_TAIL = (messages.c.session_id == bindparam("session")) & (messages.c.seq > bindparam("after"))


class Forgetting:
    def __init__(
        self, database: Database, settings: Settings, recall: object, vectors: object
    ) -> None:
        self._database = database
        self.jobs: list[Job] = []

    def update_metrics(self) -> None:
        pass

    def erase_after(self, scope: Scope, session_id: int, seq: int) -> None:
        marks = Marks(self._database, scope.user)
        named = select_stored(sessions, sessions.c.name).where(sessions.c.id == session_id)
        name = scope.run(named).scalar_one()
        delete = delete_own(messages).where(_TAIL).returning(messages.c.public_id)
        gone = scope.run(delete, session=session_id, after=seq).scalars()
        bury(
            self._database, scope.connection, marks.subject, [marks.message(name, i) for i in gone]
        )
        scope.epoch += 1

    def erase_lapsed(self, scope: Scope) -> None:
        scope.connection.execute(users.delete().where(users.c.id == scope.user_id))

    def refuse_erased(
        self, scope: Scope, session_name: str, public_ids: list[str], context_id: str | None
    ) -> None:
        marks = Marks(self._database, scope.user)
        wanted = [marks.message(session_name, public_id) for public_id in public_ids]
        if find_buried(scope.connection, marks.subject, wanted):
            raise Erased("This message has been erased.")

    def vet_reply(
        self, scope: Scope, context_id: str, reply: list[StoredMessage]
    ) -> list[StoredMessage]:
        return reply
