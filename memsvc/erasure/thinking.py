"""Takes the model's private notes out of a message. They may repeat anything that it saw."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlalchemy import bindparam, literal, or_

from memsvc.llm.reading import read_message, strip_body
from memsvc.llm.thinking import TRACES
from memsvc.store.expressions import among, contains
from memsvc.store.messages import MESSAGES, StoredMessage, load_messages
from memsvc.store.scope import Scope, select_stored
from memsvc.store.tables.conversations import messages

_BODIES_PER_READ = 200
_THINKERS = (
    select_stored(messages, *MESSAGES.selected_columns)
    .where(
        messages.c.session_id == bindparam("session"),
        messages.c.seq > bindparam("after"),
        (messages.c.role == "assistant") | (messages.c.role == "tool"),
        or_(*(contains(messages.c.body, literal(trace)) for trace in TRACES)),
    )
    .order_by(messages.c.seq)
    .limit(_BODIES_PER_READ)
)
_TAGGED = select_stored(messages, messages.c.id, messages.c.fingerprint.is_(None)).where(
    among(messages.c.id, "ids"), contains(messages.c.body, literal(b"think>"))
)


def strip_thinking(message: StoredMessage) -> tuple[StoredMessage | None, int]:
    """What is left of the message, if anything, and how many blocks it lost."""
    body, removed = strip_body(message.format, message.body)
    if not removed:
        return message, 0
    if body is None:
        return None, removed
    left = read_message(message.format, body)
    return replace(message, body=body, tokens=left.tokens, text=left.text), removed


def find_tagged(scope: Scope, page: Sequence[StoredMessage]) -> dict[int, bool]:
    """The ids of those with `<think>` tags, each with whether version 0.1 stored it.

    That version took the tags for text, so what it derived from such a reply may hold thinking.
    """
    return dict(scope.run(_TAGGED, ids=[message.id for message in page]).all())


def later_thinkers(scope: Scope, session_id: int, seq: int) -> Iterator[list[StoredMessage]]:
    """In pages, the session's messages after `seq` that may hold thinking."""
    while page := load_messages(scope, _THINKERS, session=session_id, after=seq):
        yield page
        seq = page[-1].seq
