"""Assembles a context from a snapshot, and then stores it with its new messages."""

from itertools import count

from prometheus_client import Counter

from memsvc.context.assembler import Assembler
from memsvc.context.models import Context
from memsvc.context.options import ContextRequest, resolve
from memsvc.context.past import ContextPage, Remembered, find_remembered, list_past
from memsvc.context.recall_text import Recalled, RecallRequest, recall_text
from memsvc.context.session.resuming import ResumedSession
from memsvc.conversations.listing import Paging
from memsvc.conversations.preparing import Write
from memsvc.conversations.service import Conversations
from memsvc.erasure.write_guards import WriteGuards
from memsvc.errors import Erased
from memsvc.profile.service import Profiles
from memsvc.recall.index.filters import Filters
from memsvc.recall.service import Recall
from memsvc.store.database import Database
from memsvc.store.messages import find_session
from memsvc.store.scope import Scope, UserRef
from memsvc.store.snapshots import is_unchanged
from memsvc.summaries.service import Summaries

_ATTEMPTS = 3

REWRITES = Counter("memsvc_context_rewrites", "Contexts that rewrote the prefix.", ["cause"])


class Contexts:
    def __init__(
        self,
        database: Database,
        conversations: Conversations,
        recall: Recall,
        profiles: Profiles,
        summaries: Summaries,
    ) -> None:
        self._database = database
        self._conversations = conversations
        self._recall = recall
        self._profiles = profiles
        self._summaries = summaries

    def assemble(self, user: UserRef, session: str, request: ContextRequest) -> Context:
        """Stores `request.messages` and the context together, or neither."""
        write = self._conversations.prepare(user, session, request)
        for attempt in count(1):
            with self._database.reading(user) as snapshot:
                assembler = self._plan(snapshot, session, write, request)
                plan, must_search = assembler.session.write, assembler.must_search
                view = self._recall.view(snapshot, plan.session.id) if must_search else None
                is_first = attempt == 1 and assembler.has_new_core
                must_wait = is_first and self._profiles.lacks_recent(snapshot, plan.session.id)
            if must_wait:
                self._profiles.wait_for_recent(snapshot, plan.session.id)
                continue
            found = assembler.search(self._recall, view) if view else ()
            context = assembler.finish(found)
            if request.dry_run:
                context.context_id = None
                return context
            # Looking at an empty session does not bring it, or its user, into being.
            if not (plan.session.last_seq or context.parts.snippets or context.parts.profile):
                return context

            with WriteGuards(self._database).writing(user) as scope:
                if is_unchanged(scope, snapshot, session, plan.before):
                    return self._commit(scope, assembler, context)
                # The last attempt holds the lock, so that no call starves. So does one for a user
                # who was erased meanwhile, whose new row must not stay if the write is refused.
                if attempt == _ATTEMPTS or scope.version == 0:
                    erased = (scope.user_id, scope.epoch) != (snapshot.user_id, snapshot.epoch)
                    assembler = self._plan(scope, session, write, request)
                    return self._commit(scope, assembler, assembler.finish(() if erased else found))
        raise AssertionError("the last attempt always commits")

    def recall(self, user: UserRef, request: RecallRequest) -> Recalled:
        return recall_text(self._database, self._recall, self._profiles, user, request)

    def past(self, user: UserRef, session_name: str, paging: Paging) -> ContextPage:
        with self._database.reading(user) as scope:
            session = find_session(scope, session_name)
            return list_past(scope, session.id if session else 0, paging)

    def remembered(self, user: UserRef, context_id: str) -> Remembered:
        with self._database.reading(user) as scope:
            return find_remembered(scope, self._profiles, context_id)

    def _plan(self, scope: Scope, name: str, write: Write, request: ContextRequest) -> Assembler:
        plan = self._conversations.plan(scope, name, write)
        if plan.write.resent and plan.write.resent.ends_erased:
            raise Erased(
                "messages: the newest of them has been erased, or belongs to a private session, "
                "so nothing is left to answer."
            )
        options, keyed_hash = resolve(request, scope), self._database.keyed_hash
        session = ResumedSession(scope, plan, options, keyed_hash)
        filters = Filters(metadata=options.metadata, exclude=session.undone_ids)
        profile = self._profiles.view(scope, plan.session.id, filters) if options.recalls else None
        return Assembler(session, profile, keyed_hash("prefix", scope.user.app, scope.user.name))

    def _commit(self, scope: Scope, assembler: Assembler, context: Context) -> Context:
        plan, summary = assembler.session.write, assembler.summary
        # New facts and summaries get their ids only now.
        new_facts = {fact.key: fact for fact in reversed(plan.facts)}
        plan.commit(scope)
        for part in context.parts.facts:
            part.key = new_facts[part.key].key if part.key in new_facts else part.key
        summary_id = summary.id if summary else None
        if summary and summary.drafted:
            summary_id = self._summaries.store(scope, plan.session.id, summary.drafted)
        if context.parts.summary:
            context.parts.summary.id = summary_id
        assembler.record(scope, context, summary_id)
        if context.rewrite:
            REWRITES.labels(context.rewrite).inc()
        return context
