"""The conversations to analyse, from the store or from a file, and a fair sample of them."""

import heapq
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import partial
from itertools import islice
from typing import NamedTuple

from sqlalchemy import func, select

from memsvc.importing.reading import FileConversation
from memsvc.llm.messages import Json, Message
from memsvc.llm.reading import read_message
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


class ChatMessage(NamedTuple):
    message: Message
    body: Json
    created_at: datetime | None


class Chat(NamedTuple):
    user: str | None
    session: str
    tokens: int
    opening: Callable[[int], Iterable[ChatMessage]]
    """Gives up to that many of its first messages."""


class Survey(NamedTuple):
    sizes: list[int]
    sessions_by_user: Counter[str]
    samples: list[tuple[Chat, float]]
    """Each with the number of the corpus's tokens that it stands for."""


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


def _load(database: Database, user: UserRef, session_id: int, limit: int) -> list[ChatMessage]:
    with database.reading(user) as scope:
        stored = messages_after(scope, session_id, 0, limit)
    return [ChatMessage(read_message(m.format, m.body), m.body, m.created_at) for m in stored]


def logged_chats(conversations: Iterable[FileConversation]) -> Iterator[Chat]:
    for logged in conversations:
        said = [ChatMessage(m.message, m.body, m.envelope.created_at) for m in logged.messages]
        if tokens := sum(each.message.tokens for each in said):
            yield Chat(None, logged.session, tokens, partial(islice, said))


def survey(chats: Iterable[Chat], samples: int) -> Survey:
    """One pass of priority sampling (Duffield, Lund and Thorup), which favours the long."""
    sizes, sessions_by_user, rng = [], Counter[str](), random.Random(0)
    best: list[tuple[float, int, Chat]] = []
    threshold = 0.0
    for place, chat in enumerate(chats):
        sizes.append(chat.tokens)
        if chat.user:
            sessions_by_user[chat.user] += 1
        heapq.heappush(best, (chat.tokens / (1 - rng.random()), place, chat))
        if len(best) > samples:
            threshold = max(threshold, heapq.heappop(best)[0])
    chosen = [chat for _, _, chat in sorted(best, key=lambda each: each[1])]
    scale = sum(sizes) / (sum(max(chat.tokens, threshold) for chat in chosen) or 1)
    weighted = [(chat, max(chat.tokens, threshold) * scale) for chat in chosen]
    return Survey(sizes, sessions_by_user, weighted)
