"""The messages behind chunks. SQL has the last word: what it no longer serves is left out."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

from memsvc.recall.models import Snippet
from memsvc.store.expressions import among
from memsvc.store.scope import Scope, select_live
from memsvc.store.tables.conversations import messages, sessions


class Source(NamedTuple):
    id: int
    public_id: str
    session: str
    seq: int
    role: str
    name: str | None
    created_at: datetime
    metadata: dict[str, Any] | None
    text: str

    def snippet(self, start: int, stop: int, score: float) -> Snippet:
        where = (self.id, self.public_id, start, stop, self.session, self.seq)
        return Snippet(*where, self.role, self.name, self.created_at, self.text[start:stop], score)


_SOURCES = (
    select_live(
        messages,
        *(sessions.c.name if name == "session" else messages.c[name] for name in Source._fields),
    )
    .join(sessions)
    .where(among(messages.c.id, "ids"))
)


def load_sources(scope: Scope, message_ids: Iterable[int]) -> list[Source]:
    return [*map(Source._make, scope.run(_SOURCES, ids=message_ids).all())]
