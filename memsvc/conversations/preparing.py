"""The costly part of a write. It needs no transaction, so nobody waits for it."""

import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from memsvc import limits
from memsvc.access.authority import check_message
from memsvc.conversations.batches import Envelope, Incoming
from memsvc.conversations.history.sent import SentHistory
from memsvc.errors import TooLarge
from memsvc.facts.extract.messages import Extraction, extract
from memsvc.llm.messages import Message
from memsvc.recall.chunks import NewChunk, cut_message
from memsvc.store.database import Database
from memsvc.store.fingerprints import fingerprint
from memsvc.store.messages import StoredSession
from memsvc.store.scope import UserRef

# A retry may stamp the time anew, and a message that was read back has all of these.
_NOT_CONTENT = {"id", "created_at", "seq", "format"}


@dataclass(slots=True)
class Prepared:
    """A message with all that is stored beside it."""

    id: str
    """The caller's, or else a new one."""
    format: str
    body: dict[str, Any]
    envelope: Envelope
    message: Message
    text: str
    tokens: int
    digest: bytes
    fingerprint: int
    chunks: Sequence[NewChunk]
    facts: Extraction
    usage: dict[str, Any] | None = None


class SessionState(NamedTuple):
    epoch: int
    session: StoredSession | None


@dataclass(frozen=True, slots=True)
class Resent:
    """How a whole history relates to its session."""

    history: SentHistory
    user: UserRef
    matched: SessionState
    """If that has changed since, the history is matched again."""
    parent_seq: int | None
    """What the new messages follow. None leaves the active branch as it is."""
    checkpoint: list[int] | None
    gaps: set[int]
    """The seqs that erased messages would take. They stay empty, so that those are known again."""
    refused: set[int]
    """The fingerprints of a reply that is dropped, since its question was erased meanwhile."""
    ends_erased: bool
    """Whether its newest turn was erased, so that there is nothing to answer."""


@dataclass
class Write:
    """Messages for one session. `after` and `context_id` are those of a `Batch`."""

    messages: Sequence[Prepared]
    after: str | int | None = None
    context_id: str | None = None
    resent: Resent | None = None

    def __post_init__(self) -> None:
        self.by_id = {each.id: each for each in self.messages}
        # The ids that the caller gave, which the session may have already.
        self.named_ids = [each.id for each in self.messages if each.envelope.id]
        self.named_ids += [self.after] if isinstance(self.after, str) else []


def prepare_message(
    database: Database, incoming: Incoming, *, extract_facts: bool = True
) -> Prepared:
    body, envelope, message = incoming.body, incoming.envelope, incoming.message
    content = {key: value for key, value in body.items() if key not in _NOT_CONTENT}
    text = message.text
    return Prepared(
        id=envelope.id or uuid.uuid4().hex,
        format=incoming.format,
        body=body,
        envelope=envelope,
        message=message,
        text=text,
        tokens=message.tokens,
        digest=database.keyed_hash(json.dumps(content, sort_keys=True))[:16],
        fingerprint=fingerprint(database, message),
        chunks=cut_message(text, message.role, body),
        facts=extract(message, body) if extract_facts else Extraction(),
    )


def prepare_batch(
    database: Database, user: UserRef, incoming: Sequence[Incoming], usage: dict[str, Any] | None
) -> list[Prepared]:
    """Checks what a caller sent, and prepares it. The last reply gets `usage`."""
    for each in incoming:
        check_message(user, each.message)
    if sum(len(each.message.text.encode()) for each in incoming) > limits.TEXT_BYTES:
        raise TooLarge(
            f"One write stores at most {limits.TEXT_BYTES} bytes of text. Send it in several."
        )
    prepared, facts = [], 0
    for each in incoming:
        has_room = facts < limits.FACTS_PER_WRITE
        prepared.append(prepare_message(database, each, extract_facts=has_room))
        facts += len(prepared[-1].facts.found)
    if replies := [each for each in prepared if each.message.role == "assistant"]:
        replies[-1].usage = usage
    return prepared
