"""What readers yield: messages whose speaker and date are still spelled as in the file."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from memsvc.llm.formats import Format
from memsvc.llm.messages import Json
from memsvc.text.timestamps import Readings


class Thread(NamedTuple):
    """Drafts with an equal thread form one conversation."""

    session: str | None
    origin: str
    """The record that holds the conversation, or the file whose rows make it up."""
    kind: Literal["record", "lines", "table"] = "record"
    private: bool = False
    is_whole: bool = False
    """Whether it has the conversation from its start, as an app's own export does."""


@dataclass(slots=True)
class MessageDraft:
    thread: Thread
    where: str
    body: Json
    speaker: str | None = None
    """None where `body` is complete."""
    date: str | float | None = None
    id: str | None = None
    owner: str | None = None
    """The user whom the file names for this message."""
    format: Format | None = None
    usage: Json | None = None
    readings: Readings = field(default_factory=dict)
    """What `date` may mean. `Reading` fills in this field and the next two."""
    written: datetime | None = None
    """What it does mean, with a zone only if the file gives one."""
    created_at: datetime | None = None


class Skipped(NamedTuple):
    where: str
    reason: str
    lost: bool = False
    """Whether it should have been imported. Otherwise it is left out on purpose."""


class UnparsedLine(NamedTuple):
    """A line of memsvc's own export that is not a message."""

    where: str
    type: str
    session: str
    json: str


FileItem = MessageDraft | Skipped | UnparsedLine


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_label(value: object) -> str | None:
    """An id or a name, which files also write as a number."""
    return str(value).strip() or None if isinstance(value, str | int | float) else None


def as_date(value: object) -> str | float | None:
    if isinstance(value, int | float):
        return value or None
    return None if value is None else str(value).strip() or None
