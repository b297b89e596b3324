"""Takes the model's private notes out of a message. They may repeat anything that it saw."""

from collections.abc import Iterator
from dataclasses import replace

from sqlalchemy import bindparam, literal, or_

from memsvc.llm.reading import read_message, strip_body
from memsvc.llm.thinking import TRACES
from memsvc.store.expressions import contains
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


def strip_thinking(message: StoredMessage) -> tuple[StoredMessage | None, int]:
    """What is left of the message, if anything, and how many blocks it lost."""
    body, removed = strip_body(message.format, message.body)
    if not removed:
        return message, 0
    if body is None:
        return None, removed
    left = read_message(message.format, body)
    return replace(message, body=body, tokens=left.tokens, text=left.text), removed


def later_thinkers(scope: Scope, session_id: int, seq: int) -> Iterator[list[StoredMessage]]:
    """In pages, the session's messages after `seq` that may hold thinking."""
    while page := load_messages(scope, _THINKERS, session=session_id, after=seq):
        yield page
        seq = page[-1].seq
