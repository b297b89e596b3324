"""The job that reads users' messages for statements."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np
from sqlalchemy import bindparam, func, select

from memsvc.embeddings.models import Encoder
from memsvc.embeddings.runtimes import Floats
from memsvc.embeddings.stored import STORED_TYPE
from memsvc.erasure.derived import STATEMENTS
from memsvc.erasure.write_guards import WriteGuards
from memsvc.llm.tokens import estimate_text
from memsvc.profile.changes import find_links
from memsvc.profile.classifiers import Classifiers
from memsvc.profile.finding import EmbeddedText, FoundSentence, find_statements
from memsvc.profile.index import LINK_TYPE, ProfileIndex, StatementRow
from memsvc.recall.chunks import find_tags
from memsvc.recall.index.cache import IndexCache
from memsvc.store.database import Database
from memsvc.store.expressions import among
from memsvc.store.round_robin import RoundRobin
from memsvc.store.scope import AnyRow, Scope, delete_own, owned, select_stored
from memsvc.store.tables.chunks import chunks
from memsvc.store.tables.conversations import messages
from memsvc.store.tables.statements import REMOVED, profile_backlog, statements
from memsvc.text.normalising import fold
from memsvc.text.sentences import Span
from memsvc.text.terms import find_terms, hash_terms

_STEP_USERS = 4
_TURN_MESSAGES, _TURN_TOKENS = 64, 8_000
_UNREVIEWED_STEPS = 10_000
# Above every real id, for rows that have yet to get theirs.
_PROVISIONAL = 2**60

_waiting = profile_backlog.c
_tokens_before = func.sum(messages.c.tokens).over(
    order_by=_waiting.message_id.desc(), rows=(None, -1)
)
_newest = (
    select_stored(profile_backlog, _waiting.message_id, _tokens_before.label("tokens_before"))
    .join(messages, owned(messages) & (messages.c.id == _waiting.message_id))
    .order_by(_waiting.message_id.desc())
    .limit(_TURN_MESSAGES)
    .subquery()
)
_WAITING = (
    select_stored(messages, *messages.c["id", "session_id", "created_at", "metadata", "text"])
    .where(
        messages.c.id.in_(
            select(_newest.c.message_id).where(
                func.coalesce(_newest.c.tokens_before, 0) < _TURN_TOKENS
            )
        )
    )
    .order_by(messages.c.id.desc())
)
_VECTORS = select_stored(chunks, *chunks.c["message_id", "start", "stop", "vector"]).where(
    among(chunks.c.message_id, "ids"), chunks.c.encoder + 0 == bindparam("encoder_id")
)
_DONE = delete_own(profile_backlog).where(among(_waiting.message_id, "ids"))
_OF_MESSAGES, _IS_REMOVED = among(statements.c.message_id, "ids"), statements.c.kind == REMOVED
_OUTDATED = delete_own(statements).where(_OF_MESSAGES, ~_IS_REMOVED)
_REMOVALS = select_stored(statements, *statements.c["message_id", "start", "stop"]).where(
    _OF_MESSAGES, _IS_REMOVED
)


class ProfileJob:
    """Goes round the users with waiting messages, and reads a few for each, the newest first."""

    idle_seconds = 0.05

    def __init__(
        self,
        database: Database,
        encoder: Encoder,
        classifiers: Callable[[], Classifiers],
        indexes: IndexCache[ProfileIndex],
    ) -> None:
        self.classifiers = classifiers
        self.just_read: deque[tuple[int, list[int]]] = deque(
            maxlen=_UNREVIEWED_STEPS if database.settings.summary_model else 0
        )
        """Users and their messages, for the review to take."""
        self._database = database
        self._guards = WriteGuards(database)
        self._encoder = encoder
        self._indexes = indexes
        self._waiting = RoundRobin(database, "profile", profile_backlog)
        self._thread = threading.main_thread()

    @property
    def is_running(self) -> bool:
        """Whether a background thread of this process takes its steps."""
        return self._thread.daemon and self._thread.is_alive()

    def step(self) -> bool:
        self._thread = threading.current_thread()
        served = 0
        for user_id in islice(self._waiting.users(), _STEP_USERS):
            self._serve(user_id)
            served += 1
        return served > 0

    def _serve(self, user_id: int) -> None:
        with self._database.background_read(user_id) as snapshot:
            waiting = snapshot.run(_WAITING).all()
            ids = [message.id for message in waiting]
            vectors = self._load_vectors(snapshot, ids)
            index = self._indexes.current(snapshot)
        read = [EmbeddedText(message.text, vectors[message.id]) for message in waiting]
        found = find_statements(read, self.classifiers(), self._encoder.encode)
        rows: list[StatementRow] = []
        for message, findings in zip(waiting[::-1], found[::-1], strict=True):
            for finding in findings:
                rows.append(self._to_row(_PROVISIONAL + len(rows), user_id, message, finding))
        links = self._find_links(index, rows)

        with self._database.background_write(user_id) as scope:
            # After an erasure a message may read differently, so all of them wait for another step.
            if (scope.user_id, scope.epoch) == (user_id, snapshot.epoch):
                scope.run(_DONE, ids=ids)
                scope.run(_OUTDATED, ids=ids)
                self.store(scope, rows, links)
                self.just_read.append((user_id, ids))

    def judge(self, user_id: int, spans: Sequence[tuple[AnyRow, int, int]]) -> list[StatementRow]:
        """A row for each span of a message, however unlike a statement it is."""
        texts = [message.text[start:stop] for message, start, stop in spans]
        verdicts = self.classifiers().judge(texts, self._encoder.encode(texts))
        return [
            self._to_row(0, user_id, message, FoundSentence(start, stop, verdict.kind, verdict))
            for (message, start, stop), verdict in zip(spans, verdicts, strict=True)
        ]

    def link(self, user_id: int, rows: Sequence[StatementRow]) -> list[bytes]:
        """Each row's links to the stored ones, and none to each other: some may not be stored."""
        with self._database.background_read(user_id) as snapshot:
            index = self._indexes.current(snapshot)
        return [self._find_links(index, [row])[0] for row in rows]

    def index_of(self, rows: Sequence[StatementRow]) -> ProfileIndex:
        index = ProfileIndex(self._encoder.id, self._encoder.dimensions)
        index.append(rows)
        return index

    def _find_links(self, index: ProfileIndex, rows: Sequence[StatementRow]) -> list[bytes]:
        if not rows:
            return []
        new = self.index_of(rows)
        with index.lock:
            return find_links(index, new, rows)

    def _load_vectors(self, scope: Scope, ids: list[int]) -> dict[int, dict[Span, Floats]]:
        vectors: dict[int, dict[Span, Floats]] = defaultdict(dict)
        for message_id, start, stop, vector in scope.run(
            _VECTORS, ids=ids, encoder_id=self._encoder.id
        ):
            vectors[message_id][start, stop] = np.frombuffer(vector, STORED_TYPE).astype(np.float32)
        return vectors

    def _to_row(
        self, row_id: int, user_id: int, message: AnyRow, finding: FoundSentence
    ) -> StatementRow:
        start, stop, kind, verdict = finding
        text = message.text[start:stop]
        digest = self._database.keyed_hash("statement", str(user_id), fold(text))
        return StatementRow(
            *(row_id, message.id, message.session_id, message.created_at, start, stop, kind),
            tokens=estimate_text(text),
            lasting=verdict.lasting,
            change=verdict.change,
            digest=int.from_bytes(digest[:8], signed=True),
            encoder=self._encoder.id,
            meaning=np.r_[verdict.meaning.topics, verdict.meaning.vector]
            .astype(STORED_TYPE)
            .tobytes(),
            terms=hash_terms(sorted(set(find_terms(fold(text))))).tobytes(),
            tags=hash_terms(find_tags(message.metadata)).tobytes(),
        )

    def store(self, scope: Scope, rows: Sequence[StatementRow], links: Sequence[bytes]) -> None:
        if not rows:
            return
        removals = scope.run(_REMOVALS, ids=[*{row.message_id for row in rows}]).all()
        first_id, numbered = scope.version + 1, []
        for row, packed in zip(rows, links, strict=True):
            linked = np.frombuffer(packed, LINK_TYPE).copy()
            linked["id"][linked["id"] >= _PROVISIONAL] += first_id - _PROVISIONAL
            row = row._replace(id=scope.next_id(), links=linked.tobytes())
            if not any(
                m == row.message_id and a < row.stop and row.start < b for m, a, b in removals
            ):
                numbered.append(row._asdict())
        scope.insert(statements, self._guards.storable(scope, STATEMENTS, numbered))
