"""The job that gives each chunk its vector."""

from collections.abc import Callable

import numpy as np
import structlog
from prometheus_client import Counter
from sqlalchemy import bindparam

from memsvc.embeddings.backlog import NEW, find_other_encoder, load_texts
from memsvc.embeddings.models import Encoder
from memsvc.embeddings.recent import RecentVectors
from memsvc.embeddings.runtimes import Floats
from memsvc.embeddings.stored import Encoded, save_vectors
from memsvc.machine import CORES
from memsvc.store.database import Database
from memsvc.store.round_robin import RoundRobin
from memsvc.store.scope import Scope
from memsvc.store.tables.chunks import chunks

log = structlog.get_logger()

EMBEDDED = Counter("memsvc_chunks_embedded", "Chunks whose vector this process committed.")
FAILED = Counter("memsvc_chunks_failed", "Chunks that broke the encoder. Keywords still find them.")

# A step takes about a third of a second, whether the chunks are short or long.
_STEP_CHUNKS = 16 * CORES
_STEP_BYTES = 3_000 * CORES


class EmbeddingJob:
    """Goes round the users with waiting chunks, and embeds a few for each, the newest first."""

    idle_seconds = 0.05

    def __init__(
        self,
        database: Database,
        encoder: Encoder,
        recent: RecentVectors,
        on_saved: Callable[[Scope], None],
    ) -> None:
        self._database = database
        self._encoder = encoder
        self._recent = recent
        self._on_saved = on_saved
        # Told the id, PostgreSQL sees that few chunks have it. Otherwise it may read them all.
        has_encoder = chunks.c.encoder == bindparam("encoder_id", literal_execute=True)
        # Two rounds, so that new messages never wait for the end of a change of model.
        self._new = RoundRobin(database, "embedding", chunks, has_encoder)
        self._outdated = RoundRobin(database, "embedding", chunks, has_encoder)
        self._other_encoder: int | None = None

    def step(self) -> bool:
        self._recent.forget()
        new = self._embed_some(self._new, NEW)
        # Models seldom change, so a busy job does not keep looking for the vectors of an old one.
        if self._other_encoder or not new:
            with self._database.backend.autocommit() as connection:
                self._other_encoder = find_other_encoder(connection, self._encoder.id)
        if self._other_encoder:
            return self._embed_some(self._outdated, self._other_encoder) or new
        return new

    def _embed_some(self, waiting: RoundRobin, encoder_id: int) -> bool:
        work = self._claim(waiting, encoder_id)
        self._embed(work)
        return bool(work)

    def _claim(self, waiting: RoundRobin, encoder_id: int) -> dict[tuple[int, int], str]:
        """A step's worth of texts, by user and chunk."""
        work: dict[tuple[int, int], str] = {}
        size = 0
        for user_id in waiting.users(encoder_id=encoder_id):
            with self._database.background_read(user_id) as scope:
                texts = load_texts(scope, encoder_id, _STEP_CHUNKS - len(work))
            for chunk, text in texts.items():
                work[user_id, chunk] = text
                size += len(text.encode())
                # A multiple of the number of cores leaves none of them idle.
                if len(work) == _STEP_CHUNKS or (size >= _STEP_BYTES and len(work) % CORES == 0):
                    return work
        return work

    def _embed(self, work: dict[tuple[int, int], str]) -> None:
        vectors = {(user, text): self._recent.get(user, text) for (user, _), text in work.items()}
        missing = [key for key, vector in vectors.items() if vector is None]
        for key, vector in zip(missing, self._encode([text for _, text in missing]), strict=True):
            vectors[key] = vector
            if self._encoder.symmetric and vector.any():
                self._recent.put(*key, vector)
        by_user: dict[int, dict[int, Encoded]] = {}
        for (user, chunk), text in work.items():
            pieces = self._encoder.pieces(text).tobytes()
            by_user.setdefault(user, {})[chunk] = Encoded(np.asarray(vectors[user, text]), pieces)
        for user, by_chunk in by_user.items():
            with self._database.background_write(user) as scope:
                saved = save_vectors(scope, self._encoder.id, by_chunk)
            EMBEDDED.inc(saved)
            self._on_saved(scope)

    def _encode(self, texts: list[str]) -> list[Floats]:
        """Zeros for a text that breaks the encoder."""
        try:
            return list(self._encoder.encode(texts))
        except Exception:
            # If even this fails, the encoder is at fault, and all the texts wait for another try.
            self._encoder.encode(["ok"])
            if len(texts) > 1:
                return [self._encode([text])[0] for text in texts]
            log.exception("a chunk broke the encoder, and is left to keyword search")
            FAILED.inc()
            return [np.zeros(self._encoder.dimensions, np.float32)]
