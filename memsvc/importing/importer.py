"""Stores what a file holds, in transactions short enough to run beside a server."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property

from pydantic import ValidationError
from sqlalchemy import bindparam, func, or_, select

from memsvc.conversations.history.merging import Merger, Presence
from memsvc.conversations.preparing import Prepared, Write, prepare_message
from memsvc.conversations.service import Conversations
from memsvc.erasure.privacy import make_private
from memsvc.erasure.tombstones import Marks
from memsvc.erasure.write_guards import WriteGuards
from memsvc.errors import Erased
from memsvc.export.base import Line
from memsvc.export.facts import FactLine
from memsvc.export.lines import LINE_TYPES, LINES
from memsvc.importing.reading import FileConversation, FileMessage, Reading
from memsvc.importing.report import ImportReport
from memsvc.importing.sessions import find_session_name
from memsvc.importing.sources.files import Progress
from memsvc.store.database import Database
from memsvc.store.messages import find_session
from memsvc.store.scope import Scope, UserRef
from memsvc.store.tables.erasures import erasures

# A live write waits for one batch at most, which takes some tens of milliseconds.
_BATCH_BYTES = 100_000
_LEAST_MESSAGE_BYTES = 500  # So a batch has 200 messages at most.

_OF_APP = erasures.c.app == bindparam("app")
_LAST_ERASURE = select(func.coalesce(func.max(erasures.c.id), "")).where(_OF_APP)
_USER_ERASED = select(erasures.c.id).where(
    _OF_APP,
    erasures.c.id > bindparam("since"),
    or_(
        erasures.c.kind == "app",
        (erasures.c.kind == "user") & (erasures.c.subject == bindparam("subject")),
    ),
)


class _NothingStored(Exception):
    pass


class Import:
    """One run of one file for one user."""

    def __init__(
        self,
        database: Database,
        conversations: Conversations,
        user: UserRef,
        reading: Reading,
        *,
        dry_run: bool = False,
    ) -> None:
        self._database = database
        self._conversations = conversations
        self._user = user
        self._reading = reading
        self._report = reading.report
        self._dry_run = dry_run
        self._batch: dict[str, list[FileMessage]] = {}
        self._batch_bytes = 0
        self._sessions: set[str] = set()
        self._private: set[str] = set()
        self.marks = Marks(database, user)
        self.skip = self._report.skip
        with database.reading(user) as scope:
            self.first_version = scope.version
            self._last_erasure = scope.run(_LAST_ERASURE, app=user.app).scalar()

    def run(self, progress: Progress = lambda done, total: None) -> ImportReport:
        report = self._report
        for conversation in self._reading:
            # What is new in a conversation depends on the earlier ones that share its session.
            if self._batch.keys() & conversation.possible_sessions:
                self._store_batch()
            session, new = self._find_new(conversation)
            if conversation.thread.private:
                self._private.add(session)
            for message in new:
                self._batch.setdefault(session, []).append(message)
                self._batch_bytes += max(message.size_bytes, _LEAST_MESSAGE_BYTES)
                if self._batch_bytes >= _BATCH_BYTES:
                    self._store_batch()
                    progress(report.messages + report.already_stored, self._reading.total)
        self._store_batch()
        if (unchanged := self._private - self._sessions) and not self._dry_run:
            with self.writing() as scope:
                make_private(scope, self.marks, unchanged)
        for name, line in () if self._dry_run else LINES.items():
            setattr(report, name, line.restore(self, self._parse(line)))
        progress(1, 1)
        report.sessions = len(self._sessions)
        return report

    @contextmanager
    def writing(self) -> Iterator[Scope]:
        with suppress(_NothingStored), WriteGuards(self._database).writing(self._user) as scope:
            since = {"since": self._last_erasure, "subject": self.marks.subject}
            if scope.run(_USER_ERASED, app=self._user.app, **since).first():
                raise Erased("The user was erased while this import ran, so it has stopped.")
            version = scope.version
            self.first_version = min(self.first_version, version)
            yield scope
            # A run that stores nothing must neither create a user nor count as their activity.
            if scope.version == version:
                raise _NothingStored

    def _parse(self, model: type[Line]) -> Iterator[tuple[str, Line]]:
        for where, kind, _, text in self._reading.export_lines:
            try:
                if LINE_TYPES[kind] is model:
                    yield where, model.model_validate_json(text)
                    self._report.understood = True
            except ValidationError as error:
                first = error.errors()[0]
                self.skip(where, ": ".join([kind, *map(str, first["loc"][:1]), first["msg"]]), True)

    def _find_new(self, conversation: FileConversation) -> tuple[str, list[FileMessage]]:
        """The conversation's session, and the messages that this session lacks."""
        with self._database.reading(self._user) as scope:
            merger, copy = Merger(self._database, scope), conversation.messages
            compare = (
                merger.compare_contents if conversation.thread.is_whole else merger.compare_ids
            )
            name = find_session_name(scope, merger, conversation)
            return name, self._keep_new(scope, copy, compare(name, copy))

    def _keep_new(
        self, scope: Scope, copy: Sequence[FileMessage], presences: Sequence[Presence]
    ) -> list[FileMessage]:
        """Reports the others."""
        new, cutoff = [], scope.cutoff
        for each, presence in zip(copy, presences, strict=True):
            if presence is Presence.STORED:
                self._report.already_stored += 1
            elif presence is Presence.ERASED:
                self.skip(each.where, "erased earlier")
            elif presence is Presence.ID_TAKEN:
                self.skip(each.where, "its id is already stored, with other text", lost=True)
            elif each.envelope.created_at and each.envelope.created_at < cutoff:
                self.skip(each.where, "older than the retention period")
            else:
                new.append(each)
        return new

    def _store_batch(self) -> None:
        batch, self._batch, self._batch_bytes = self._batch, {}, 0
        if self._dry_run or not batch:
            for name, new in batch.items():
                self._count(name, new)
            return
        prepared = {(n, m.envelope.id): self._prepare(n, m) for n in batch for m in batch[n]}
        with self.writing() as scope:
            # Another writer or an erasure may have come since the batch was chosen.
            merger = Merger(self._database, scope)
            for name, new in batch.items():
                if name in self._sessions and not find_session(scope, name):
                    for each in new:
                        self.skip(each.where, "its session was erased during the import")
                elif new := self._keep_new(scope, new, merger.compare_ids(name, new)):
                    write = Write([prepared[name, each.envelope.id] for each in new])
                    self._conversations.plan(scope, name, write).commit(scope)
                    self._count(name, new)
            make_private(scope, self.marks, self._private & batch.keys())

    def _prepare(self, session: str, message: FileMessage) -> Prepared:
        extract_facts = session not in self._sessions_with_facts
        prepared = prepare_message(self._database, message, extract_facts=extract_facts)
        return replace(prepared, usage=message.usage) if message.usage else prepared

    @cached_property
    def _sessions_with_facts(self) -> set[str]:
        """An export brings these sessions' facts, so they are not extracted again."""
        lines = self._reading.export_lines
        return {line.session for line in lines if LINE_TYPES[line.type] is FactLine}

    def _count(self, session: str, stored: list[FileMessage]) -> None:
        self._sessions.add(session)
        self._report.messages += len(stored)
        self._report.undated += sum(each.envelope.created_at is None for each in stored)
