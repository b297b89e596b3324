"""Search and snippets, within one user."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memsvc.embeddings.service import Embeddings
from memsvc.embeddings.stored import count_unread
from memsvc.recall.index.cache import IndexCache
from memsvc.recall.index.filters import Filters
from memsvc.recall.index.user_index import UserIndex
from memsvc.recall.models import SearchReply, SearchRequest, SearchResult, Snippet
from memsvc.recall.query.turns import is_pleasantry
from memsvc.recall.ranking.pool import Pool
from memsvc.recall.ranking.signals import WEIGHTS
from memsvc.recall.retrieval import Retrieval, Retrieved, View
from memsvc.recall.snippets import pick_snippets
from memsvc.recall.sources import Source
from memsvc.settings import Settings
from memsvc.store.database import Database
from memsvc.store.messages import find_session
from memsvc.store.scope import NOBODY, Scope, UserRef
from memsvc.store.visibility import find_visibility

RERANK_DEPTH = 24

# An old system prompt is the app's instruction, and no memory.
_SNIPPET_ROLES = ("user", "assistant", "tool")


class Recall:
    def __init__(self, database: Database, embeddings: Embeddings, settings: Settings) -> None:
        self._database = database
        self._reranker = embeddings.reranker
        self._retrieval = Retrieval(database, embeddings, settings.chroma_min_chunks)
        self.indexes = IndexCache(UserIndex, embeddings.encoder, settings.index_cache_mb * 2**20)

    def view(self, scope: Scope, session_id: int | None = None) -> View | None:
        """What that session may recall. None if there is no such user."""
        if scope.user_id == NOBODY:
            return None
        visibility = find_visibility(scope, session_id)
        return View(scope, self.indexes.current(scope), session_id, visibility)

    def search(self, user: UserRef, request: SearchRequest) -> SearchReply:
        with self._database.reading(user) as scope:
            session = find_session(scope, request.session) if request.session else None
            view = self.view(scope, session.id if session else None)
        if view is None:
            return SearchReply(results=[], pending=0)
        filters = Filters(
            # No chunk has the session 0.
            session_id=(view.session_id or 0) if request.session else None,
            roles=[request.role] if request.role else (),
            since=request.since,
            until=request.until,
            metadata=request.metadata,
        )
        now = scope.local_time(request.now)
        found = self._retrieval.retrieve(view, [request.query], now, filters, request.k)
        # After the chunks were counted, so that a message on its way between the two is not missed.
        with self._database.reading_again(scope) as again:
            pending = found.pending + count_unread(again)
        if (pool := found.pool) is None:
            return SearchReply(results=[], pending=pending)

        signals, scores = found.signals, found.scores
        best = pool.best_of_each_message(scores, max(request.k, RERANK_DEPTH * request.rerank))
        message_ids = pool.message_id[best].tolist()
        loaded = self._retrieval.load(view, filters, message_ids)
        sources = {at: loaded[id] for at, id in zip(best, message_ids, strict=True) if id in loaded}
        if request.rerank and sources:
            signals["reranker"] = self._rerank(pool, sources)
            scores = scores + WEIGHTS["reranker"] * signals["reranker"]

        results = []
        for place in sorted(sources, key=lambda place: -scores[place])[: request.k]:
            fields = sources[place]._asdict()
            fields["id"] = fields.pop("public_id")
            span = int(pool.start[place]), int(pool.stop[place])
            results.append(SearchResult(**fields, span=span, score=scores[place]))
            if request.explain:
                parts = {name: WEIGHTS[name] * float(each[place]) for name, each in signals.items()}
                results[-1].signals = {name: part for name, part in parts.items() if part}
        return SearchReply(results=results, pending=pending)

    def find(
        self,
        view: View,
        turns: Sequence[str],
        *,
        now: datetime,
        messages: int,
        exclude: Collection[int] = (),
        metadata: Mapping[str, Any] | None = None,
    ) -> Retrieved | None:
        """Candidates for the last of `turns`, from that many messages. None for a pleasantry.

        `turns` alternate, and end with the user's. `exclude` holds ids of messages.
        """
        if not turns or is_pleasantry(turns):
            return None
        filters = Filters(roles=_SNIPPET_ROLES, exclude=exclude, metadata=metadata)
        return self._retrieval.retrieve(view, turns, now, filters, messages)

    def snippets(
        self, found: Retrieved, *, k: int | None, budget_tokens: int, general: float = 0.0
    ) -> list[Snippet]:
        """The best of what was found, in time order and within the budget.

        `k` counts matches, and None takes as many as fit. `general` is for `needs_memory`.
        """
        if (pool := found.pool) is None or k == 0 or budget_tokens <= 0:
            return []
        load = partial(self._retrieval.load, found.view, found.filters)
        needed = found.needs_memory(general)
        return pick_snippets(pool, found.scores, load, found.turns, k, budget_tokens, needed=needed)

    def forget(self, user_id: int, epoch: int | None = None) -> None:
        """Let go of what the erasure of that epoch took, or with None of the whole user."""
        if epoch is None:
            self.indexes.forget(user_id)
        elif self.indexes.holds_before(user_id, epoch):
            with self._database.background_read(user_id) as scope:
                if self.view(scope) is None:
                    self.indexes.forget(user_id)

    def _rerank(self, pool: Pool, sources: dict[int, Source]) -> NDArray[np.float32]:
        """The cross-encoder's logits for the best chunks. The others get the lowest of them."""
        places = list(sources)[:RERANK_DEPTH]
        texts = []
        for place in places:
            source = sources[place]
            text = source.text[pool.start[place] : pool.stop[place]]
            texts.append(f"{source.name}: {text}" if source.name else text)
        logits = self._reranker.score(pool.query.text, texts)
        signal = np.full(len(pool), logits.min())
        signal[places] = logits
        return signal
