"""What routes answer."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from datetime import datetime
from types import UnionType
from typing import Any, Self, dataclass_transform, get_args, get_origin

from memsvc.client.options import Format

Json = dict[str, Any]

_ENVELOPE = {"id", "seq", "created_at", "format", "metadata"}


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Reply:
    """Each subclass is a frozen dataclass."""

    def __init_subclass__(cls, *, eq: bool = True) -> None:
        dataclass(frozen=True, eq=eq)(cls)

    @classmethod
    def read(cls, data: Json) -> Self:
        """Read each field as its annotation says. Fields that a newer server adds are ignored."""
        kind: type = cls
        return cls(**{name: read(data[name]) for name, read in _readers(kind) if name in data})

    @classmethod
    def list_at(cls, key: str) -> Callable[[Json], list[Self]]:
        """A reader for the list that a reply holds under `key`."""
        return lambda reply: [cls.read(each) for each in reply[key]]


@functools.cache
def _readers(reply: Any) -> list[tuple[str, Callable[[Any], Any]]]:
    return [(each.name, _reader(each.type)) for each in fields(reply)]


def _reader(annotation: Any) -> Callable[[Any], Any]:
    if annotation is datetime:
        return datetime.fromisoformat
    if get_origin(annotation) is UnionType:
        read = _reader(get_args(annotation)[0])
        return lambda value: None if value is None else read(value)
    if get_origin(annotation) is list:
        read = _reader(get_args(annotation)[0])
        return lambda values: [read(value) for value in values]
    return getattr(annotation, "read", lambda value: value)


class Position(Reply):
    id: str
    seq: int


class Message(Reply):
    id: str
    seq: int
    created_at: datetime
    format: Format
    body: Json
    """The provider's own object."""
    metadata: Json | None = None
    session: str = ""

    @classmethod
    def read(cls, data: Json) -> Self:
        body = {key: value for key, value in data.items() if key not in _ENVELOPE}
        return super().read(data | {"body": body})


class FactPart(Reply):
    key: str
    kind: str
    value: str
    origin: str
    source: str | None
    """The id of the message that it was taken from."""


class SummaryPart(Reply):
    id: int | None
    text: str
    first_seq: int
    last_seq: int
    model: str


class SnippetPart(Reply):
    id: str
    session: str
    role: str
    text: str
    created_at: datetime
    score: float
    seq: int = 0


class Statement(Reply):
    id: str
    text: str
    kind: str
    said_at: datetime
    source: Json
    """Its `session`, and its message's `id` and `seq`."""
    changed_by: list[str] = field(default_factory=list)
    """In a listing, the ids of later statements that seem to change it."""


class Parts(Reply, Json, eq=False):
    """What went into a context. It is also the dict that the server sent: `parts["facts"]`."""

    facts: list[FactPart] = field(default_factory=list)
    profile: list[Statement] = field(default_factory=list)
    summary: SummaryPart | None = None
    recent: list[str] = field(default_factory=list)
    """The ids of the messages that are sent whole."""
    snippets: list[SnippetPart] = field(default_factory=list)

    @classmethod
    def read(cls, data: Json) -> Self:
        parts = super().read(data)
        parts.update(data)
        return parts


class Context(Reply):
    user: str
    session: str
    format: Format
    context_id: str | None
    request: Json
    """Keyword arguments for the provider's SDK."""
    parts: Parts
    tokens: dict[str, int]
    edits: list[Json]
    warnings: list[str]
    rewrite: str | None


class Recalled(Reply):
    text: str
    """Empty if nothing was found."""
    parts: Parts
    tokens: dict[str, int]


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
    options: Json = field(default_factory=dict)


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


class SearchReply(Reply):
    results: list[SearchResult]
    pending: int


class Session(Reply):
    id: str
    messages: int
    tokens: int
    started_at: datetime | None
    last_message_at: datetime | None
    private: bool = False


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


class Summaries(Reply):
    summaries: list[Summary]
    warnings: list[str]


class Match(Reply):
    session: str
    id: str
    role: str
    created_at: datetime
    text: str
    places: list[str] = field(default_factory=list)
    """Where in the message it stands, such as `text`, `thinking` or `metadata`."""
    expired: bool = False
    private: bool = False


class FactMatch(Reply):
    key: str
    session: str | None
    origin: str
    text: str
    places: list[str]
    expired: bool
    private: bool


class SummaryMatch(Reply):
    session: str
    text: str
    expired: bool
    private: bool


class Preview(Reply):
    messages: list[Match]
    total: int
    """How many messages match, on all pages."""
    facts: list[FactMatch] = field(default_factory=list)
    summaries: list[SummaryMatch] = field(default_factory=list)
    total_facts: int = 0
    total_summaries: int = 0
    next: str | None = None
    """Pass it as `cursor` for the next page."""


class Receipt(Reply):
    id: str
    kind: str
    state: str
    counts: dict[str, int]
    deleted_at: datetime
    scrub_due_at: datetime
    scrubbed_at: datetime | None
    beyond_reach: list[str]
    found: bool = True
    """False if there was nothing to erase."""
    description: str = ""


class User(Reply):
    id: str
    active_at: datetime


class Token(Reply):
    token: str = field(repr=False)
    expires_at: datetime


class Key(Reply):
    id: str
    app: str
    admin: bool
    created_at: datetime
    revoked_at: datetime | None
    key: str | None = field(default=None, repr=False)
    """The secret, given only when the key is made."""
    user: str | None = None
