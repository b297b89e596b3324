"""What the other services ask of vectors."""

import structlog
from prometheus_client import Gauge
from sqlalchemy import select

from memsvc.embeddings.backlog import count_backlog, outdate_some
from memsvc.embeddings.chroma.mirror import Mirror
from memsvc.embeddings.job import EmbeddingJob
from memsvc.embeddings.models import Encoder, Reranker
from memsvc.embeddings.recent import RecentVectors
from memsvc.embeddings.runtimes import Floats
from memsvc.errors import Unavailable
from memsvc.jobs import Job
from memsvc.settings import Settings
from memsvc.store.database import Database
from memsvc.store.tables.tenants import users

log = structlog.get_logger()

BACKLOG = Gauge(
    "memsvc_indexing_backlog", "Chunks that await a vector.", multiprocess_mode="mostrecent"
)


class Embeddings:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self.encoder = Encoder.shared(settings.embedding_model, settings.model_dir, settings.device)
        self.reranker = Reranker.shared(settings.rerank_model, settings.model_dir, settings.device)
        self._recent = RecentVectors()
        self.chroma = Mirror(database, self.encoder, settings)
        self.job = EmbeddingJob(database, self.encoder, self._recent, self.chroma.notice)
        self.jobs: list[Job] = [self.job, self.chroma]

    def warm(self) -> None:
        """Load the encoder now, so that no request has to."""
        self.encoder.encode_query("ready")

    def embed_query(self, user_id: int, text: str) -> Floats:
        """A unit vector. If the user has stored the same text, or soon does, it is reused."""
        if (vector := self._recent.get(user_id, text)) is None:
            try:
                vector = self.encoder.encode_query(text)
            except Exception as error:
                log.exception("a query broke the encoder")
                raise Unavailable("The embedding model failed.") from error
            if self.encoder.symmetric:
                self._recent.put(user_id, text, vector)
        return vector

    def backlog(self) -> int:
        """How many chunks, of all users, await a vector."""
        with self._database.backend.snapshot() as connection:
            return count_backlog(connection, self.encoder.id)

    def outdate_all(self) -> None:
        """Have every chunk embedded anew, and every copy in Chroma rebuilt."""
        with self._database.backend.snapshot() as connection:
            user_ids = connection.scalars(select(users.c.id)).all()
        for user_id in user_ids:
            more = True
            while more:
                with self._database.background_write(user_id) as scope:
                    more = outdate_some(scope, self.encoder.id)
        self.purge_all()

    def update_metrics(self) -> None:
        BACKLOG.set(self.backlog())

    def forget(self, user_id: int) -> None:
        """Drop the vectors of the user's queries that this process still holds."""
        self._recent.forget(user_id)

    def purge(self, user_id: int) -> None:
        """Remove every copy of the user's vectors outside SQL, whichever process made it.

        Call it after the erasure has committed. It raises `Unavailable` if it must be retried.
        """
        self.forget(user_id)
        self.chroma.purge(user_id)

    def purge_all(self) -> None:
        self.chroma.purge_all()

    def close(self) -> None:
        self.chroma.close()
