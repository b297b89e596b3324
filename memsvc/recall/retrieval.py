"""From a query to its scored candidates: the index, the encoder and Chroma, brought together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from memsvc.embeddings.chroma.mirror import Nearest
from memsvc.embeddings.service import Embeddings
from memsvc.errors import Unavailable
from memsvc.recall.chunks import Trait
from memsvc.recall.index.arrays import Floats, largest
from memsvc.recall.index.filters import Filters
from memsvc.recall.index.user_index import UserIndex
from memsvc.recall.query.patterns import RELATIVE_DATE_WORDS
from memsvc.recall.query.reading import Query, read_query
from memsvc.recall.query.times import date_words, tells_of
from memsvc.recall.ranking.candidates import Candidates
from memsvc.recall.ranking.pool import Pool
from memsvc.recall.ranking.signals import Signals, score
from memsvc.recall.sources import Source, load_sources
from memsvc.store.database import Database
from memsvc.store.scope import Scope
from memsvc.store.visibility import Visibility
from memsvc.text.terms import find_terms, hash_terms

_MIN_CHROMA_CANDIDATES = 200
# Reading a chunk's dates takes about a tenth of a millisecond.
_CHUNKS_READ_FOR_DATES = 100
# Scores are log-odds. A best match above this one speaks for a turn that needs memory.
_EVEN_SCORE = 13.3
_LEAST_ODDS_OF_GENERAL = 0.3


@dataclass(frozen=True, slots=True)
class View:
    """A user as a snapshot showed them to one session. It outlives the snapshot's connection."""

    scope: Scope
    index: UserIndex
    session_id: int | None
    visibility: Visibility


@dataclass(frozen=True, slots=True)
class Retrieved:
    view: View
    filters: Filters
    turns: Sequence[str]
    query: Query
    vector: Floats | None
    """Of unit length. None if the user has no vectors yet, or the encoder failed."""
    pool: Pool | None
    """None if nothing matches."""
    signals: Signals
    scores: NDArray[np.float64]
    pending: int

    def needs_memory(self, general: float) -> bool:
        """`general` is the chance, by its wording, that the answer is the same whoever asks.

        "Where does Ken work?" is worded like trivia, so a strong match can outweigh that.
        """
        query, odds = self.query, general / max(1 - general, 0.01)
        if odds < _LEAST_ODDS_OF_GENERAL or query.personal or query.speakers or query.times:
            return True
        # A follow-up's matches may be those of the turns before it, and prove nothing.
        if len(query.to_embed) > 1 or self.pool is None:
            return odds < 2
        return bool(self.scores.max() - _EVEN_SCORE > np.log(odds))


class Retrieval:
    def __init__(self, database: Database, embeddings: Embeddings, chroma_min_chunks: int) -> None:
        self._database = database
        self._embeddings = embeddings
        self._chroma_min_chunks = chroma_min_chunks

    def retrieve(
        self, view: View, turns: Sequence[str], now: datetime, filters: Filters, messages: int
    ) -> Retrieved:
        """Enough candidates to choose that many messages from.

        The encoder runs here, so the caller should hold no connection and no lock.
        """
        scope, index = view.scope, view.index
        query = read_query(turns, now, index.speakers)
        vector, centred = self._embed(view, query)
        # "Any ideas for tonight?" finds messages by date, but the profile still needs its vector.
        centred = None if query.only_time else centred
        nearest = self._ask_chroma(view, centred, messages)
        planned = self._find_plans(view, filters, query, now)
        with index.lock:
            visible = filters.visible(index, scope.cutoff, view.visibility)
            eligible = filters.eligible(index, visible)
            pending = index.count_pending(scope.cutoff)
            encoder = self._embeddings.encoder
            candidates = Candidates(
                index, encoder, query, visible, eligible, planned, view.session_id
            )
            pool = candidates.pool(centred, nearest, messages)
        scores, signals = score(pool) if pool else (np.empty(0), {})
        return Retrieved(view, filters, turns, query, vector, pool, signals, scores, pending)

    def load(self, view: View, filters: Filters, message_ids: Iterable[int]) -> dict[int, Source]:
        with self._database.reading_again(view.scope) as scope:
            sources = load_sources(scope, message_ids)
        return {source.id: source for source in sources if filters.confirm(source.metadata)}

    def _embed(self, view: View, query: Query) -> tuple[Floats | None, Floats | None]:
        """The query's vector, and the same centred. None where keywords must do alone."""
        texts = {text: weight for text, weight in query.to_embed if text}
        if not (view.index.vectors.count and texts):
            return None, None
        try:
            # Apart, so that a long earlier turn cannot drown a short question.
            vectors = np.array([self._embeddings.embed_query(view.scope.user_id, t) for t in texts])
        except Unavailable:
            return None, None
        weights = np.array([*texts.values()], np.float32)
        weights /= np.linalg.norm(weights)
        blend = weights @ vectors
        return blend / np.linalg.norm(blend), weights @ view.index.vectors.centre(vectors)

    def _ask_chroma(self, view: View, centred: Floats | None, messages: int) -> Nearest | None:
        if centred is None or len(view.index) < self._chroma_min_chunks:
            return None
        with self._database.reading_again(view.scope) as scope:
            count = max(_MIN_CHROMA_CANDIDATES, 3 * messages)
            return self._embeddings.chroma.nearest(scope, centred, count)

    def _find_plans(
        self, view: View, filters: Filters, query: Query, now: datetime
    ) -> NDArray[np.int64]:
        """The ids of the chunks that tell of the days ahead that the query asks about.

        Keywords find the latest chunks that may name such a day, and their text settles it.
        """
        index, periods = view.index, query.times.ahead
        if not periods:
            return np.empty(0, np.int64)
        with index.lock:
            visible = filters.visible(index, view.scope.cutoff, view.visibility)
            visible &= index["traits"] & Trait.OF_LONG_REPLY.value == 0
            rows: set[int] = set()
            for words in (RELATIVE_DATE_WORDS, date_words(periods)):
                holding = index.postings.holding(hash_terms(set(find_terms(words))), len(visible))
                found = np.flatnonzero(holding & visible)
                rows.update(found[largest(index["seconds"][found], _CHUNKS_READ_FOR_DATES)])
            columns = [
                index[name][[*rows]].tolist() for name in ("id", "message_id", "start", "stop")
            ]
        sources = self.load(view, filters, columns[1])
        planned = [
            chunk
            for chunk, message, start, stop in zip(*columns, strict=True)
            if (source := sources.get(message))
            and tells_of(source.text[start:stop], source.created_at.astimezone(now.tzinfo), periods)
        ]
        return np.array(planned, np.int64)
