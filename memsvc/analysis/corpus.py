"""The conversations to analyse, from the store or from a file, and a fair sample of them."""

import heapq
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import NamedTuple

from sqlalchemy import func, select

from memsvc.importing.reading import FileConversation
from memsvc.llm.messages import Json
from memsvc.store.database import Database
from memsvc.store.messages import messages_after
from memsvc.store.scope import UserRef, select_live
from memsvc.store.tables.conversations import messages, sessions
from memsvc.store.tables.tenants import users

_SIZES = (
    select_live(messages, sessions.c.id, sessions.c.name, func.sum(messages.c.tokens))
    .join(sessions)
    .group_by(sessions.c.id, sessions.c.name)
    .order_by(sessions.c.id)
)


class Line(NamedTuple):
    format: str
    body: Json
    role: str
    tokens: int
    created_at: datetime | None


class Chat(NamedTuple):
    user: str | None
    session: str
    tokens: int
    opening: Callable[[int], list[Line]]
    """Gives up to that many of its first messages."""


class Sample(NamedTuple):
    chat: Chat
    tokens: float
    """How many of the corpus's tokens it stands for."""


@dataclass(slots=True)
class Survey:
    sizes: list[int] = field(default_factory=list)
    sessions_of: Counter[str] = field(default_factory=Counter)
    samples: list[Sample] = field(default_factory=list)


def stored_chats(database: Database, app: str, user: str | None) -> Iterator[Chat]:
    with database.backend.snapshot() as connection:
        everyone = select(users.c.name).where(users.c.app == app).order_by(users.c.name)
        names = [user] if user else connection.scalars(everyone).all()
    for name in names:
        owner = UserRef(app, name)
        with database.reading(owner) as scope:
            sizes = scope.run(_SIZES).all()
        for session_id, session, tokens in sizes:
            yield Chat(name, session, tokens, partial(_load, database, owner, session_id))


def logged_chats(conversations: Iterable[FileConversation]) -> Iterator[Chat]:
    for conversation in conversations:
        lines = [
            Line(m.format, m.body, m.message.role, m.message.tokens, m.envelope.created_at)
            for m in conversation.messages
        ]
        if lines:
            tokens = sum(line.tokens for line in lines)
            yield Chat(None, conversation.session, tokens, partial(_first, lines))


def survey(chats: Iterable[Chat], samples: int) -> Survey:
    """One pass of priority sampling (Duffield, Lund and Thorup), which favours the long."""
    found = Survey()
    rng = random.Random(0)
    best: list[tuple[float, int, Chat]] = []
    threshold = 0.0
    for place, chat in enumerate(chats):
        found.sizes.append(chat.tokens)
        if chat.user:
            found.sessions_of[chat.user] += 1
        heapq.heappush(best, (chat.tokens / (1 - rng.random()), place, chat))
        if len(best) > samples:
            threshold = max(threshold, heapq.heappop(best)[0])
    chosen = [chat for _, _, chat in sorted(best, key=lambda each: each[1])]
    weights = [max(chat.tokens, threshold) for chat in chosen]
    scale = sum(found.sizes) / (sum(weights) or 1)
    found.samples = [
        Sample(*each) for each in zip(chosen, [w * scale for w in weights], strict=True)
    ]
    return found


def _load(database: Database, user: UserRef, session_id: int, limit: int) -> list[Line]:
    with database.reading(user) as scope:
        stored = messages_after(scope, session_id, 0, limit)
    return [
        Line(each.format, each.body, each.role, each.tokens, each.created_at) for each in stored
    ]


def _first(lines: list[Line], limit: int) -> list[Line]:
    return lines[:limit]
