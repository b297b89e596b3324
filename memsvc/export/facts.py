"""Facts in an export: a line for each version, oldest first."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator
from sqlalchemy import bindparam

from memsvc import limits
from memsvc.erasure.tombstones import find_tombstones
from memsvc.export.base import Line, RunningImport
from memsvc.facts.extract.rules import FactKind
from memsvc.facts.hashes import FactHashes
from memsvc.facts.versions import KEY_PREFIX
from memsvc.llm.tokens import estimate_text
from memsvc.schema import Id, Model, Moment
from memsvc.store.messages import open_session
from memsvc.store.scope import AnyRow, Scope, owned, select_live, select_stored
from memsvc.store.tables.conversations import messages, sessions
from memsvc.store.tables.facts import facts

_BATCH_LINES = 50
_HIGHEST_KEY_NUMBER = 2**30
_SET_BY_APP = ("app", "edit")

_home = sessions.alias("home")
_ROWS = (
    select_live(
        facts, facts, sessions.c.name.label("session"), _home.c.name.label("source_session")
    )
    .add_columns(messages.c.public_id.label("source_id"))
    .outerjoin(sessions, owned(sessions) & (sessions.c.id == facts.c.session_id))
    .outerjoin(messages, owned(messages) & (messages.c.id == facts.c.message_id))
    .outerjoin(_home, (_home.c.user_id == facts.c.user_id) & (_home.c.id == messages.c.session_id))
    # A promotion leaves an empty row in the fact's old session, which matters only in this store.
    .where((facts.c.origin != "removed") | facts.c.message_id.is_not(None))
)
_SOURCE = (
    select_live(messages, *messages.c["id", "session_id", "seq", "created_at"])
    .join(sessions)
    .where(sessions.c.name == bindparam("session"), messages.c.public_id == bindparam("message"))
)
_STORED = select_stored(
    facts, *facts.c["key", "origin", "value", "created_at", "message_id"], sessions.c.name
).outerjoin(sessions, owned(sessions) & (sessions.c.id == facts.c.session_id))
_UNDER_KEY = _STORED.where(facts.c.key == bindparam("key"))
_FROM_MESSAGE = _STORED.where(facts.c.message_id == bindparam("message"))


class SourceRef(Model):
    session: Id
    id: Id


class FactLine(Line):
    ROWS = _ROWS
    ORDER = (facts.c.id,)

    type: Literal["fact", "removed_fact"]
    """A removed fact has no text. It keeps its source from being extracted again."""
    key: Id
    value: str = Field(max_length=limits.FACT_CHARACTERS)
    kind: FactKind = "value"
    session: Id | None = None
    origin: Literal["app", "rules", "model", "edit", "removed"] = "app"
    source: SourceRef | None = None
    created_at: Moment
    expires_at: Moment | None = None
    score: int = Field(default=0, ge=-(2**15), lt=2**15)
    hashes: Annotated[FactHashes, BeforeValidator(FactHashes.load)] | None = None

    @model_validator(mode="after")
    def _is_traceable(self) -> Self:
        in_session = self.source and self.source.session == self.session
        if self.origin != "app" and not (in_session and self.hashes):
            raise ValueError("an extracted fact needs its session, source and hashes")
        return self

    @classmethod
    def of(cls, row: AnyRow) -> Line:
        shared = ("key", "value", "kind", "session", "origin", "created_at", "expires_at", "score")
        return cls.model_construct(
            type="removed_fact" if row.origin == "removed" else "fact",
            source=row.source_id and SourceRef(session=row.source_session, id=row.source_id),
            hashes=row.marks and FactHashes.load(row.marks),
            **{name: getattr(row, name) for name in shared},
        )

    @classmethod
    def restore(cls, run: RunningImport, lines: Iterator[tuple[str, Self]]) -> int:
        """What was changed or erased in this store since the export stays so."""
        restorer, added = _Restorer(run), 0
        while batch := list(islice(lines, _BATCH_LINES)):
            with run.writing() as scope:
                new = [line for where, line in batch if restorer.add(scope, where, line)]
            added += sum(line.type == "fact" for line in new)
        return added


class _Restorer:
    def __init__(self, run: RunningImport) -> None:
        self._run = run
        self._local_keys: dict[str, str] = {}
        self._taken: set[str] = set()

    def add(self, scope: Scope, where: str, line: FactLine) -> bool:
        source = None
        if line.source:
            source = scope.run(_SOURCE, session=line.source.session, message=line.source.id).first()
            if source is None:
                self._run.skip(where, "a fact whose message is not stored")
                return False
        key = self._local_key(scope, line, source.id) if source else line.key
        stored = [row for row in scope.run(_UNDER_KEY, key=key) if row.name == line.session]
        if _is_known(line, source.id if source else None, stored):
            return False
        if reason := self._refusal(scope, line, key, stored):
            self._run.skip(where, reason)
            return False
        row = line.model_dump(include={"kind", "origin", "score", "created_at", "expires_at"}) | {
            "session_id": line.session and open_session(scope, line.session).id,
            "id": scope.next_id(),
            "key": key,
            "value": line.value,
            "tokens": estimate_text(line.value),
            "message_id": source and source.id,
            "seq": source and source.seq,
            "dated_at": source and source.created_at,
            "marks": line.hashes,
        }
        scope.insert(facts, [row])
        return True

    def _local_key(self, scope: Scope, line: FactLine, message_id: int) -> str:
        """An extracted fact's key holds a row id, which may mean another fact in this store."""
        if line.key not in self._local_keys:
            rows = scope.run(_FROM_MESSAGE, message=message_id)
            free = [row for row in rows if row.key not in self._taken]
            same = [row.key for row in free if row.key == line.key]
            same += [row.key for row in free if row.value in (line.value, "")]
            self._local_keys[line.key] = same[0] if same else _reserve(scope, line.key)
            self._taken.add(self._local_keys[line.key])
        return self._local_keys[line.key]

    def _refusal(
        self, scope: Scope, line: FactLine, key: str, stored: Sequence[AnyRow]
    ) -> str | None:
        marks = self._run.marks
        names = [marks.fact(line.session, key), marks.string(marks.redacted("fact"), line.value)]
        if find_tombstones(scope.connection, marks.subject, names):
            return "erased earlier"
        # Erasing a user or a session leaves no tombstone for each of its pinned facts.
        if not line.source and marks.is_session_erased(scope.connection, line.session or ""):
            erased_at = marks.session_erased_at(scope.connection, line.session or "")
            if line.created_at < (erased_at or scope.now):
                return "erased earlier"
        if any(row.origin == "removed" and not row.message_id for row in stored):
            return "a fact that was promoted here"
        if line.expires_at and line.expires_at < scope.deadline:
            return "a fact that has expired"
        if line.origin in _SET_BY_APP and any(
            row.origin in _SET_BY_APP and row.created_at > line.created_at for row in stored
        ):
            return "a fact that has a newer value here"
        return None


def _reserve(scope: Scope, key: str) -> str:
    """`key` if it is free, and otherwise a new one."""
    number = key.removeprefix(KEY_PREFIX)
    if number.isdecimal() and int(number) < _HIGHEST_KEY_NUMBER:
        # No later fact may be given this number.
        scope.version = max(scope.version, int(number))
    return f"{KEY_PREFIX}{scope.next_id()}" if scope.run(_UNDER_KEY, key=key).first() else key


def _is_known(line: FactLine, message_id: int | None, stored: Sequence[AnyRow]) -> bool:
    if line.origin in _SET_BY_APP:
        return any((row.value, row.created_at) == (line.value, line.created_at) for row in stored)
    return any(
        row.message_id == message_id and (line.origin == "removed" or row.value == line.value)
        for row in stored
    )
