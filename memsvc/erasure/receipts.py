"""The record of each erasure: counts, times and state, with no text and no caller's id."""

import secrets
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from pydantic import Field
from sqlalchemy import Connection, select

from memsvc import clock, limits
from memsvc.erasure.tombstones import Marks
from memsvc.errors import NotFound
from memsvc.schema import Id, Model
from memsvc.store.database import Database
from memsvc.store.engines import Postgres
from memsvc.store.scope import NOBODY, AnyRow, Scope, UserRef
from memsvc.store.tables.erasures import erasures

ErasureKind = Literal[
    "messages",
    "session",
    "fact",
    "statement",
    "phrase",
    "redaction",
    "user",
    "app",
    "after",
    "retention",
]
PRIVACY = "privacy"
"""The kind of a row that is no receipt. It tells a restore that a session was made private."""
ReceiptState = Literal["deleted", "scrubbed"]

_OCCASIONS: dict[ErasureKind, str] = {
    "messages": "A request to erase messages",
    "session": "A request to erase a session",
    "fact": "A request to erase a fact",
    "statement": "A request to erase a statement from a profile",
    "phrase": "A request to erase all that held a phrase",
    "redaction": "A request to redact a phrase",
    "user": "A request to erase a user",
    "app": "A request to erase all users of the app",
    "after": "An edited or regenerated message",
    "retention": "The end of a retention period",
}
_DEFAULT_SCRUB_HOUR = 3
_RECEIPTS = select(*(column for column in erasures.c if column is not erasures.c.marks)).where(
    erasures.c.kind != PRIVACY
)


class Counts(Model):
    users: int = 0
    sessions: int = 0
    messages: int = 0
    facts: int = Field(default=0, description="Each earlier value of a fact counts too.")
    statements: int = 0
    chunks: int = 0
    vectors: int = 0
    summaries: int = 0
    snippets: int = Field(default=0, description="Copies that were shown in a context.")
    thinking_blocks: int = Field(default=0, description="Thinking, reasoning and compaction.")
    redacted_messages: int = Field(default=0, description="They stay, without the phrase.")
    redacted_facts: int = 0

    @classmethod
    def total(cls, each: Iterable[dict[str, int]]) -> "Counts":
        total: Counter[str] = Counter()
        for counts in each:
            total.update(counts)
        return cls(**total)

    def in_words(self) -> str:
        """Such as "2 messages, 1 fact". Empty if all are 0."""
        return ", ".join(_amount(name, count) for name, count in self if count)


class Receipt(Model):
    id: str
    kind: ErasureKind
    state: ReceiptState = Field(
        description="`deleted`: no route returns the data. `scrubbed`: no file holds it either."
    )
    found: bool = Field(description="False if there was nothing to erase.")
    description: str = Field(description="What was erased, when and why, in plain English.")
    counts: Counts
    deleted_at: datetime
    scrub_due_at: datetime
    scrubbed_at: datetime | None
    beyond_reach: list[str] = Field(description="Where copies may be left after scrubbing.")


class ReceiptQuery(Model):
    user: Id | None = Field(default=None, description="Also finds a user who is long gone.")
    kind: ErasureKind | None = None
    state: ReceiptState | None = None
    limit: int = Field(default=100, ge=1, le=limits.PAGE_ITEMS)
    cursor: Id | None = Field(default=None, description="The `next` of the page before.")


class ReceiptPage(Model):
    erasures: list[Receipt]
    next: str | None


def id_prefix(moment: datetime) -> str:
    """Sorts before the id of every erasure made since `moment`."""
    return f"{int(moment.timestamp() * 1e6):014x}"


def add_receipt(database: Database, connection: Connection, *, kind: str, **row: Any) -> str:
    """`row` has the other columns of `erasures`. Returns the id."""
    now = clock.now()
    erasure_id = id_prefix(now) + secrets.token_hex(6)
    terms = {
        "scrub_due_at": scrub_due_at(database, kind, now),
        "beyond_reach": _beyond_reach(database),
    }
    new = {"id": erasure_id, "kind": kind, "deleted_at": now, "marks": b""}
    connection.execute(erasures.insert(), new | terms | row)
    return erasure_id


def add_user_receipt(
    database: Database, scope: Scope, kind: ErasureKind, counts: Mapping[str, int], marks: bytes
) -> str:
    counts = {name: count for name, count in counts.items() if count}
    return add_receipt(
        database,
        scope.connection,
        app=scope.user.app,
        kind=kind,
        counts=counts,
        subject=Marks(database, scope.user).subject,
        erased_user_id=None if scope.user_id == NOBODY else scope.user_id,
        marks=marks,
    )


def scrub_due_at(database: Database, kind: str, now: datetime) -> datetime:
    """A scrub of PostgreSQL copies a partition, so edits and regenerates wait for the night."""
    settings = database.settings
    deadline = timedelta(seconds=settings.scrub_deadline_seconds)
    if kind != "after" or not isinstance(database.backend, Postgres):
        return now + deadline
    hour = _DEFAULT_SCRUB_HOUR if settings.retention_hour == "off" else settings.retention_hour
    return clock.next_hour(hour, now).astimezone(UTC) + deadline


def _beyond_reach(database: Database) -> list[str]:
    settings = database.settings
    places = {
        "earlier backups and exports": True,
        "freed disk blocks and snapshots": True,
        "PostgreSQL's write-ahead log, until it is recycled": isinstance(
            database.backend, Postgres
        ),
        "vectors on the Chroma server's disks": settings.chroma_url,
        "what was sent to the summary model's provider": settings.summary_model,
        "what was sent to Anthropic to count tokens": settings.count_model,
        "what the gateway sent to its OpenAI upstream": settings.openai_url,
        "what the gateway sent to its Anthropic upstream": settings.anthropic_url,
    }
    return [place for place, applies in places.items() if applies]


class Receipts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, app: str, erasure_id: str) -> Receipt:
        statement = _RECEIPTS.where(erasures.c.app == app, erasures.c.id == erasure_id)
        with self._database.backend.snapshot() as connection:
            row = connection.execute(statement).first()
        if row is None:
            raise NotFound("This app has no erasure with that id.")
        return self._receipt(row)

    def list(self, app: str, query: ReceiptQuery) -> ReceiptPage:
        """Newest first."""
        statement = _RECEIPTS.where(erasures.c.app == app)
        if query.user:
            subject = Marks(self._database, UserRef(app, query.user)).subject
            statement = _RECEIPTS.where(erasures.c.subject == subject)
        if query.kind:
            statement = statement.where(erasures.c.kind == query.kind)
        if query.state:
            pending = erasures.c.scrubbed_at.is_(None)
            statement = statement.where(pending if query.state == "deleted" else ~pending)
        if query.cursor:
            statement = statement.where(erasures.c.id < query.cursor)
        statement = statement.order_by(erasures.c.id.desc()).limit(query.limit + 1)
        with self._database.backend.snapshot() as connection:
            found = [self._receipt(row) for row in connection.execute(statement)]
        page = found[: query.limit]
        return ReceiptPage(erasures=page, next=page[-1].id if len(found) > len(page) else None)

    def _receipt(self, row: AnyRow) -> Receipt:
        return Receipt(
            id=row.id,
            kind=row.kind,
            state="scrubbed" if row.scrubbed_at else "deleted",
            found=bool(row.counts),
            description=_describe(row),
            counts=Counts(**row.counts),
            deleted_at=row.deleted_at,
            scrub_due_at=row.scrub_due_at,
            scrubbed_at=row.scrubbed_at,
            # Version 0.1 did not record this.
            beyond_reach=row.beyond_reach or _beyond_reach(self._database),
        )


def _amount(name: str, count: int) -> str:
    if name.startswith("redacted_"):
        return f"the phrase in {_amount(name.removeprefix('redacted_'), count)}"
    noun = name if count > 1 else name.replace("summaries", "summary").removesuffix("s")
    return f"{count:,} {noun.replace('_', ' ')}"


def _describe(row: AnyRow) -> str:
    occasion, time = _OCCASIONS[row.kind], "%Y-%m-%d at %H:%M:%S UTC"
    if not row.counts:
        return f"{occasion} on {row.deleted_at:{time}} found nothing, so nothing was erased."
    files = (
        f"No file of memsvc's has held the data since {row.scrubbed_at:{time}}."
        if row.scrubbed_at
        else f"The data is no longer served, and leaves the files by {row.scrub_due_at:{time}}."
    )
    return (
        f"{occasion} on {row.deleted_at:{time}} erased: {Counts(**row.counts).in_words()}. {files}"
    )
