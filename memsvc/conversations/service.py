"""The one way in which messages are written: prepare, plan, commit."""

from sqlalchemy import bindparam

from memsvc.conversations.batches import Added, Batch, read_at
from memsvc.conversations.history.resending import find_continued, match_history
from memsvc.conversations.history.sent import SentHistory
from memsvc.conversations.listing import Session, describe_sessions
from memsvc.conversations.plans import WritePlan, look_up
from memsvc.conversations.preparing import Write, prepare_batch
from memsvc.erasure.log import ErasureLog
from memsvc.erasure.privacy import make_private
from memsvc.erasure.tombstones import Marks
from memsvc.erasure.write_guards import WriteGuards
from memsvc.errors import InvalidInput
from memsvc.llm.formats import Format
from memsvc.llm.messages import Json
from memsvc.store.database import Database
from memsvc.store.messages import open_session
from memsvc.store.scope import Scope, UserRef, update_own
from memsvc.store.tables.conversations import sessions

_UPDATE = update_own(sessions).where(sessions.c.id == bindparam("session"))


class Conversations:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._guards = WriteGuards(database)

    def add(self, user: UserRef, session: str, batch: Batch) -> Added:
        if not batch.messages and not batch.after:
            raise InvalidInput("messages", "must not be empty")
        write = self.prepare(user, session, batch)
        added = Added(messages=[])
        # If all of a history was erased, its session must not come back.
        if not write.resent or write.messages or write.resent.matched.session:
            with self._guards.writing(user) as scope:
                plan = self.plan(scope, session, write)
                write, added = plan.write, plan.commit(scope)
        if write.resent and write.resent.refused:
            self._guards.keep_out(user, write.resent.refused)
        return added

    def prepare(self, user: UserRef, session: str, batch: Batch) -> Write:
        """Checks the batch and does the costly work. Call it outside any transaction."""
        if batch.history and batch.messages:
            history = SentHistory(self._database, batch)
            with self._database.reading(user) as scope:
                return match_history(self._database, scope, user, session, history)
        incoming = [read_at(batch, index) for index in range(len(batch.messages))]
        prepared = prepare_batch(self._database, user, incoming, batch.usage)
        return Write(prepared, batch.after, batch.context_id)

    def plan(self, scope: Scope, session: str, write: Write) -> WritePlan:
        """What the write would change, or else its refusal. This only reads."""
        found = look_up(self._database, scope, session, write)
        if (resent := write.resent) and resent.matched != (scope.epoch, found.session):
            write = match_history(self._database, scope, resent.user, session, resent.history)
            found = look_up(self._database, scope, session, write)
        return WritePlan(self._guards, scope, session, write, found)

    def find_session(self, user: UserRef, format: Format, messages: list[Json]) -> str | None:
        """The session that a whole history goes on with. None if it opens a new one."""
        history = SentHistory(
            self._database, Batch.model_construct(messages=messages, format=format)
        )
        with self._database.reading(user) as scope:
            return find_continued(self._database, scope, history)

    def set_private(self, user: UserRef, name: str, private: bool) -> Session:
        """Opens the session if need be, so that it can be private from its first word."""
        with self._guards.writing(user) as scope:
            session = open_session(scope, name)
            if private:
                make_private(scope, Marks(self._database, user), [name])
            else:
                scope.run(_UPDATE, session=session.id, private=False)
            [described] = describe_sessions(scope, [(session.id, name, private)])
        ErasureLog(self._database).flush()
        return described
