"""Search and snippets, within one user."""

from collections.abc import Collection, Sequence
from datetime import datetime

from memsvc.recall.models import SearchReply, SearchRequest, Snippet
from memsvc.settings import Settings
from memsvc.store.database import Database
from memsvc.store.scope import UserRef
from memsvc.vectors.service import Vectors


class Recall:
    def __init__(self, database: Database, vectors: Vectors, settings: Settings) -> None:
        self._database = database
        self._vectors = vectors

    def search(self, user: UserRef, request: SearchRequest) -> SearchReply:
        return SearchReply(results=[], pending=0)

    def snippets(
        self,
        user: UserRef,
        turns: Sequence[str],
        *,
        now: datetime,
        k: int | None,
        budget_tokens: int,
        exclude: Collection[int],
    ) -> list[Snippet]:
        return []

    def forget(self, user_id: int) -> None:
        """Drop what is cached about the user."""
