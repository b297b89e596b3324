"""What the other services ask of vectors."""

import structlog
from prometheus_client import Gauge

from memsvc.errors import Unavailable
from memsvc.jobs import Job
from memsvc.settings import Settings
from memsvc.store.database import Database
from memsvc.vectors.backlog import count_backlog
from memsvc.vectors.embedding import Embedding
from memsvc.vectors.handover import Handover
from memsvc.vectors.models import Encoder, Reranker
from memsvc.vectors.runtimes import Floats

log = structlog.get_logger()

BACKLOG = Gauge(
    "memsvc_indexing_backlog", "Chunks that await a vector.", multiprocess_mode="mostrecent"
)


class Vectors:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self.encoder = Encoder.shared(settings.embedding_model, settings.model_dir, settings.device)
        self._reranker = Reranker.shared(settings.rerank_model, settings.model_dir, settings.device)
        self._handover = Handover()
        self.embedding = Embedding(database, self.encoder, self._handover, lambda _: None)
        self.jobs: list[Job] = [self.embedding]

    def warm(self) -> None:
        """Load the encoder now, so that no request has to."""
        self.encoder.encode_query("ready")

    def embed_query(self, user_id: int, text: str) -> Floats:
        """A unit vector. If the user has stored the same text, or soon does, it is reused."""
        try:
            vector = self.encoder.encode_query(text)
        except Exception as error:
            log.exception("a query broke the encoder")
            raise Unavailable("The embedding model failed.") from error
        if self.encoder.symmetric:
            self._handover.leave(user_id, text, vector)
        return vector

    def rerank(self, query: str, texts: list[str]) -> Floats:
        """The cross-encoder's logit for each text. The first call loads it."""
        return self._reranker.score(query, texts)

    def backlog(self) -> int:
        """How many chunks, of all users, await a vector."""
        with self._database.backend.snapshot() as connection:
            return count_backlog(connection, self.encoder.id)

    def update_metrics(self) -> None:
        BACKLOG.set(self.backlog())

    def forget(self, user_id: int) -> None:
        """Drop the vectors of the user's queries that this process still holds."""
        self._handover.forget(user_id)

    def purge(self, user_id: int) -> None:
        """Remove every copy of the user's vectors outside SQL."""
        self.forget(user_id)

    def close(self) -> None:
        pass
