"""Every way to erase. With `wait`, a call returns only once the data is scrubbed."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

from prometheus_client import Gauge
from sqlalchemy import bindparam

from memsvc import clock
from memsvc.access.authority import check_removal
from memsvc.embeddings.service import Embeddings
from memsvc.erasure.caches import CacheSweeper
from memsvc.erasure.facts import erase_fact, erase_session
from memsvc.erasure.left_replies import find_left_replies
from memsvc.erasure.log import ErasureLog
from memsvc.erasure.phrases.erasing import erase_phrase
from memsvc.erasure.phrases.matching import Phrase
from memsvc.erasure.phrases.preview import MessageRef, Preview, PreviewRequest, preview
from memsvc.erasure.phrases.search import Where
from memsvc.erasure.receipts import ErasureKind, Receipt, Receipts
from memsvc.erasure.retention.periods import Periods
from memsvc.erasure.retention.runs import NightlyRetention, Retention, RetentionReport
from memsvc.erasure.retention.schedule import Schedule
from memsvc.erasure.scrub.scrubber import Scrubber
from memsvc.erasure.transaction import MESSAGE_NAMES, Erasure
from memsvc.erasure.users import UserEraser
from memsvc.erasure.write_guards import WriteGuards
from memsvc.errors import NotFound
from memsvc.jobs import Job
from memsvc.recall.service import Recall
from memsvc.store.database import Database
from memsvc.store.engines import Postgres
from memsvc.store.expressions import among
from memsvc.store.messages import find_session
from memsvc.store.scope import Scope, UserRef
from memsvc.store.tables.conversations import messages, sessions

_OLDEST_UNSCRUBBED = Gauge(
    "memsvc_oldest_unscrubbed_erasure_seconds",
    "Age of the oldest erasure that is not scrubbed yet, or 0.",
    multiprocess_mode="mostrecent",
)
_LAST_RETENTION_RUN = Gauge(
    "memsvc_last_retention_run_timestamp_seconds",
    "When retention last got through all users of all apps, or 0.",
    multiprocess_mode="mostrecent",
)
_NAMED = MESSAGE_NAMES.where(
    sessions.c.name == bindparam("session"), among(messages.c.public_id, "public_ids")
)


class Erasures:
    def __init__(self, database: Database, recall: Recall, embeddings: Embeddings) -> None:
        self._database = database
        self._users = UserEraser(database)
        self.receipts = Receipts(database)
        self._recall = recall
        self.retention = Retention(database)
        self.periods = Periods(database)
        self.log = ErasureLog(database)
        self.scrubber = Scrubber(database, embeddings, self.log)
        sweepers = _sweepers(database, recall, embeddings)
        self.jobs: list[Job] = [self.log, *sweepers, self._users, self.scrubber]
        if database.settings.retention_hour != "off":
            self.jobs.append(NightlyRetention(database))

    def update_metrics(self) -> None:
        oldest, last_run = self.scrubber.oldest_pending(), Schedule(self._database).last_run()
        _OLDEST_UNSCRUBBED.set((clock.now() - oldest).total_seconds() if oldest else 0)
        _LAST_RETENTION_RUN.set(last_run.timestamp() if last_run else 0)

    def erase_messages(
        self, user: UserRef, named: Sequence[MessageRef], *, wait: bool = False
    ) -> Receipt:
        """All or none. One that is already erased is fine, and one never stored is NotFound."""

        def erase(scope: Scope, erasure: Erasure) -> None:
            ids = self._find(scope, named)
            for role in erasure.messages(among(messages.c.id, ids + find_left_replies(scope, ids))):
                check_removal(user, role)

        return self.erase(user, "messages", erase, wait)

    def preview(self, user: UserRef, request: PreviewRequest) -> Preview:
        return preview(self._database, self._recall, user, request)

    def erase_phrase(
        self,
        user: UserRef,
        phrase: str,
        *,
        redact: bool = False,
        session: str | None = None,
        named: Sequence[MessageRef] | None = None,
        spare_app: bool = False,
        wait: bool = False,
    ) -> Receipt:
        """Wherever a preview finds it: in all of the user's data, a session, or some messages.

        With `spare_app`, the app's own facts and system messages are left as they are.
        """
        where = Where.in_session(session)
        if named is not None:
            with self._database.background_read(user) as scope:
                where = Where.in_messages(self._find(scope, named))
        where = where.without_apps() if spare_app else where
        erasure_id = erase_phrase(self._database, user, Phrase(phrase), where, redact=redact)
        return self._conclude(user.app, erasure_id, wait)

    def erase_session(self, user: UserRef, name: str, *, wait: bool = False) -> Receipt:
        # Hashing takes nearly as long as deleting, but needs no lock.
        with self._database.background_read(user) as seen:
            planned = Erasure(self._database, seen)
            planned.mark_messages(sessions.c.name == name)

        def erase(scope: Scope, erasure: Erasure) -> None:
            if session := find_session(scope, name):
                if scope.user_id == seen.user_id:
                    erasure.marked, erasure.tombstones = planned.marked, planned.tombstones
                erase_session(erasure, session.id, name)

        return self.erase(user, "session", erase, wait)

    def erase_fact(
        self, user: UserRef, key: str, session_name: str | None = None, *, wait: bool = False
    ) -> Receipt:
        """A fact that is not there gives a receipt for nothing, as a session or user does."""

        def erase(scope: Scope, erasure: Erasure) -> None:
            if session_name is None:
                erase_fact(erasure, key, None)
            elif session := find_session(scope, session_name):
                erase_fact(erasure, key, session.id)

        return self.erase(user, "fact", erase, wait)

    def erase_user(self, user: UserRef, *, wait: bool = False) -> Receipt:
        return self._conclude(user.app, self._users.erase(user), wait)

    def erase_app(self, app: str, *, wait: bool = False) -> Receipt:
        """All of its users. Its keys, policy and receipts stay."""
        return self._conclude(app, self._users.erase_app(app), wait)

    def expire(
        self,
        app: str | None = None,
        *,
        dry_run: bool = False,
        as_of: datetime | None = None,
        wait: bool = False,
        on_progress: Callable[[RetentionReport], object] = lambda _: None,
    ) -> RetentionReport:
        """A whole retention run, for one app or for all."""
        for report in self.retention.run(app, dry_run=dry_run, as_of=as_of):
            on_progress(report)
        if not dry_run:
            self._settle(wait)
            report.scrubbed = wait
        return report

    def _find(self, scope: Scope, named: Sequence[MessageRef]) -> list[int]:
        by_session = defaultdict(set)
        for message in named:
            by_session[message.session].add(message.id)
        found: list[int] = []
        for session, public_ids in by_session.items():
            stored = scope.run(_NAMED, session=session, public_ids=public_ids).all()
            found += (row.id for row in stored)
            missing = public_ids - {row.public_id for row in stored}
            erased = WriteGuards(self._database).erased_ids(scope, session, list(missing))
            if unknown := missing - erased:
                raise NotFound(f"Session {session!r} has no message {min(unknown)!r}.")
        return found

    def erase(
        self, user: UserRef, kind: ErasureKind, erase: Callable[[Scope, Erasure], None], wait: bool
    ) -> Receipt:
        """Runs `erase` in one transaction, and records what it took."""
        with self._database.background_write(user) as scope:
            erasure = Erasure(self._database, scope)
            erase(scope, erasure)
            erasure_id = erasure.record(kind)
        return self._conclude(user.app, erasure_id, wait)

    def _conclude(self, app: str, erasure_id: str, wait: bool) -> Receipt:
        self._settle(wait)
        return self.receipts.get(app, erasure_id)

    def _settle(self, wait: bool) -> None:
        self.log.flush()
        if wait:
            self.scrubber.scrub_now()


def _sweepers(database: Database, recall: Recall, embeddings: Embeddings) -> Iterator[Job]:
    def forget(user_id: int, epoch: int | None) -> None:
        recall.forget(user_id, epoch)
        embeddings.forget(user_id)

    yield CacheSweeper(database, forget)
    # Each replica then has its own Chroma folders, which another machine's scrub cannot reach.
    if isinstance(database.backend, Postgres) and not database.settings.chroma_url:
        bookmark = database.settings.data_dir / "chroma.swept"
        yield CacheSweeper(database, lambda user_id, _: embeddings.purge(user_id), bookmark)
