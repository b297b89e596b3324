"""What routes answer."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from memsvc.client.options import Format

Json = dict[str, Any]

_ENVELOPE = {"id", "seq", "created_at", "format", "metadata"}


@dataclass(frozen=True)
class Reply:
    @classmethod
    def read(cls, data: Json) -> Self:
        """Fields that a newer server adds are passed over."""
        values = {name: data[name] for name in cls.__dataclass_fields__ if name in data}
        for name, value in values.items():
            if value and name.endswith("_at"):
                values[name] = datetime.fromisoformat(value)
        return cls(**values)


@dataclass(frozen=True)
class Position(Reply):
    id: str
    seq: int


@dataclass(frozen=True)
class Message(Reply):
    id: str
    seq: int
    created_at: datetime
    format: Format
    body: Json
    """The provider's own object."""
    metadata: Json | None = None

    @classmethod
    def read(cls, data: Json) -> Self:
        body = {key: value for key, value in data.items() if key not in _ENVELOPE}
        return super().read(data | {"body": body})


@dataclass(frozen=True)
class Context(Reply):
    user: str
    session: str
    format: Format
    context_id: str | None
    request: Json
    """Keyword arguments for the provider's SDK."""
    parts: Json
    tokens: dict[str, int]
    edits: list[Json]
    warnings: list[str]
    rewrite: str | None


@dataclass(frozen=True)
class PastContext(Reply):
    context_id: str
    seq: int
    """The session's last message at the time."""
    created_at: datetime
    strategy: str
    budget_tokens: int
    tokens: dict[str, int]
    rewrite: str | None
    usage: Json | None
    applied_edits: list[Json]


@dataclass(frozen=True)
class SearchResult(Reply):
    id: str
    session: str
    role: str
    name: str | None
    text: str
    span: list[int]
    """The start and stop of the stretch of `text` that matched best."""
    created_at: datetime
    metadata: Json | None
    score: float
    signals: dict[str, float] | None = None


@dataclass(frozen=True)
class SearchReply(Reply):
    results: list[SearchResult]
    pending: int

    @classmethod
    def read(cls, data: Json) -> Self:
        return super().read(data | {"results": list(map(SearchResult.read, data["results"]))})


@dataclass(frozen=True)
class Session(Reply):
    id: str
    messages: int
    tokens: int
    started_at: datetime
    last_message_at: datetime


@dataclass(frozen=True)
class Fact(Reply):
    key: str
    value: str
    kind: str
    session: str | None
    origin: str
    source: Json | None
    """The message that it was extracted from."""
    background: str | None
    """For a correction, what the corrected sentence still says."""
    version: int
    created_at: datetime
    expires_at: datetime | None


@dataclass(frozen=True)
class Summary(Reply):
    id: str
    level: str
    text: str
    first_seq: int
    last_seq: int
    sources: list[str]
    model: str
    created_at: datetime
    pending: bool


@dataclass(frozen=True)
class Summaries(Reply):
    summaries: list[Summary]
    warnings: list[str]

    @classmethod
    def read(cls, data: Json) -> Self:
        return super().read(data | {"summaries": list(map(Summary.read, data["summaries"]))})


@dataclass(frozen=True)
class Match(Reply):
    session: str
    id: str
    role: str
    created_at: datetime
    text: str


@dataclass(frozen=True)
class Preview(Reply):
    messages: list[Match]
    total: int
    """If more than are listed, erase those and preview again."""

    @classmethod
    def read(cls, data: Json) -> Self:
        return super().read(data | {"messages": list(map(Match.read, data["messages"]))})


@dataclass(frozen=True)
class Receipt(Reply):
    id: str
    kind: str
    state: str
    counts: dict[str, int]
    deleted_at: datetime
    scrub_due_at: datetime
    scrubbed_at: datetime | None
    beyond_reach: list[str]


@dataclass(frozen=True)
class User(Reply):
    id: str
    active_at: datetime


@dataclass(frozen=True)
class Token(Reply):
    token: str = field(repr=False)
    expires_at: datetime


@dataclass(frozen=True)
class Key(Reply):
    id: str
    app: str
    admin: bool
    created_at: datetime
    revoked_at: datetime | None
    key: str | None = field(default=None, repr=False)
    """The secret, given only when the key is made."""
