"""What the other services and the routes ask of profiles."""

import re
import time
from functools import partial

import numpy as np
from sqlalchemy import bindparam, func, select, union_all

from memsvc.embeddings.models import Encoder
from memsvc.erasure.caches import CacheSweeper
from memsvc.erasure.derived import STATEMENTS
from memsvc.erasure.receipts import Receipt
from memsvc.erasure.service import Erasures
from memsvc.erasure.transaction import Erasure
from memsvc.interpreter import interpreter
from memsvc.jobs import Job
from memsvc.llm.summary_model import open_summary_model
from memsvc.profile.classifiers import load_classifiers
from memsvc.profile.index import CODES, LIKELY, ProfileIndex, StatementRow
from memsvc.profile.job import ProfileJob
from memsvc.profile.models import ListedStatement, ProfilePage, ProfileQuery, Statement
from memsvc.profile.review import ReviewJob
from memsvc.profile.view import ProfileView
from memsvc.recall.index.cache import IndexCache
from memsvc.recall.index.filters import Filters
from memsvc.store.database import Database
from memsvc.store.scope import Scope, UserRef, owned, select_stored
from memsvc.store.tables.chunks import chunks
from memsvc.store.tables.conversations import messages
from memsvc.store.tables.statements import DOUBTFUL, REMOVED, profile_backlog, statements
from memsvc.store.visibility import find_visibility

_WITH_DIGEST = select_stored(statements, *statements.c[StatementRow._fields[1:6]]).where(
    statements.c.digest == bindparam("digest")
)
_DIGEST_OF_ID = select_stored(statements, statements.c.digest).where(
    statements.c.id == bindparam("id"), statements.c.kind != REMOVED
)
_ROW_ID = re.compile(r"[1-9][0-9]{0,17}")
_FEW_MESSAGES = 20
_WAIT_SECONDS, _POLL_SECONDS = 1.0, 0.02
_SESSION = bindparam("session", type_=messages.c.session_id.type)
_UNREAD_ELSEWHERE = union_all(
    select_stored(chunks, chunks.c.message_id).where(
        chunks.c.encoder == 0, chunks.c.role == "user", chunks.c.session_id != _SESSION
    ),
    select_stored(profile_backlog, messages.c.id)
    .join(messages, owned(messages) & (messages.c.id == profile_backlog.c.message_id))
    .where(messages.c.session_id != _SESSION),
).limit(_FEW_MESSAGES + 1)
_BACKLOG = select(func.count()).select_from(profile_backlog)


class Profiles:
    def __init__(self, database: Database, encoder: Encoder, erasures: Erasures) -> None:
        self._database = database
        self._erasures = erasures
        self.classifiers = partial(load_classifiers, encoder, database.settings.model_dir)
        # A profile is about a quarter of the size of its user's index of chunks.
        cache_bytes = database.settings.index_cache_mb * 2**20 // 4
        self._indexes = IndexCache(ProfileIndex, encoder, cache_bytes)
        self.job = ProfileJob(database, encoder, self.classifiers, self._indexes)
        self.jobs: list[Job] = [self.job, CacheSweeper(database, self._forget)]
        if model := open_summary_model(database.settings):
            self.jobs.append(ReviewJob(database, model, self.job, self.view))

    def view(self, scope: Scope, session_id: int | None, filters: Filters) -> ProfileView:
        """What that session may use."""
        index = self._indexes.current(scope)
        visibility = find_visibility(scope, session_id)
        with index.lock:
            rows = index.columns()
            visible = filters.eligible(index, filters.visible(index, scope.cutoff, visibility))
        visible &= rows["kind"] != CODES[REMOVED]
        return ProfileView(self._database, self.classifiers, scope, filters, rows, visible)

    def lacks_recent(self, scope: Scope, session_id: int | None) -> bool:
        """Whether, as `scope` sees it, the jobs are about to read what was said in other sessions.

        False for an import, and where the jobs do not run, since waiting would not help.
        """
        if not self.job.is_running:
            return False
        return 0 < len(scope.run(_UNREAD_ELSEWHERE, session=session_id or 0).all()) <= _FEW_MESSAGES

    def wait_for_recent(self, scope: Scope, session_id: int | None) -> None:
        """Gives the jobs a moment to read it. Call this once `scope` has ended."""

        def unread() -> bool:
            with self._database.reading_again(scope) as again:
                return self.lacks_recent(again, session_id)

        deadline = time.monotonic() + _WAIT_SECONDS
        with interpreter.waiting():
            while unread() and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)

    def list(self, user: UserRef, query: ProfileQuery) -> ProfilePage:
        """A statement that was made several times is listed at its latest."""
        with self._database.reading(user) as scope:
            view = self.view(scope, None, Filters())
            rows = view.rows
            places = np.flatnonzero(view.visible & (rows["kind"] < CODES[DOUBTFUL]))
            keys = np.column_stack(
                [rows["seconds"][places], rows["message_id"][places], rows["start"][places]]
            ).astype(np.int64)
            latest: dict[int, tuple[list[int], int]] = {}
            for key, place in sorted(zip(keys.tolist(), places.tolist(), strict=True))[::-1]:
                latest.setdefault(rows["digest"].item(place), (key, place))
            after = [*map(int, query.cursor.split("_"))] if query.cursor else None
            wanted = [
                (key, place)
                for key, place in latest.values()
                if (after is None or key < after)
                and (query.kind is None or rows["kind"][place] == CODES[query.kind])
            ]
            page = {rows["id"].item(place): place for _, place in wanted[: query.limit]}
            loaded = view.load(scope, dict.fromkeys(page.values(), 0.0))

        listed = {place for _, place in latest.values()}
        return ProfilePage(
            statements=[
                ListedStatement(
                    **dict(Statement.of(each)),
                    changed_by=[
                        str(rows["id"][later])
                        for odds, later in rows.changes.get(page[each.statement_id], ())
                        if odds > LIKELY and later in listed
                    ],
                )
                for each in reversed(loaded)
            ],
            next="_".join(map(str, wanted[len(page) - 1][0])) if len(wanted) > len(page) else None,
        )

    def remove(self, user: UserRef, statement_id: str, *, wait: bool = False) -> Receipt:
        """With each time that it was said in the same words. The messages stay."""
        # Any other text names no statement, and so gives a receipt for nothing.
        row_id = int(statement_id) if _ROW_ID.fullmatch(statement_id) else None

        def erase(scope: Scope, erasure: Erasure) -> None:
            for digest in scope.run(_DIGEST_OF_ID, id=row_id).scalars().all():
                said = scope.run(_WITH_DIGEST, digest=digest).mappings().all()
                erasure.rows(STATEMENTS, statements.c.digest == digest)
                scope.insert(
                    statements,
                    [
                        StatementRow(scope.next_id(), kind=REMOVED, **each)._asdict()
                        for each in said
                    ],
                )

        return self._erasures.erase(user, "statement", erase, wait)

    def backlog(self) -> int:
        """How many messages, of all users, have their vectors and have yet to be read."""
        with self._database.backend.snapshot() as connection:
            return connection.execute(_BACKLOG).scalar_one()

    def _forget(self, user_id: int, epoch: int | None) -> None:
        if epoch is None or self._indexes.holds_before(user_id, epoch):
            self._indexes.forget(user_id)
