"""Erases or redacts all that the search for a phrase finds, in one transaction."""

from dataclasses import dataclass, field
from functools import partial

from memsvc.access.authority import check_removal
from memsvc.erasure.derived import SUMMARIES, Condition
from memsvc.erasure.facts import erase_fact, mark_searched_histories
from memsvc.erasure.phrases.matching import Phrase
from memsvc.erasure.phrases.redaction import redact_message, redact_phrase, redact_versions
from memsvc.erasure.phrases.search import (
    Where,
    find_facts,
    find_hits,
    find_messages,
    find_summaries,
    read_messages,
)
from memsvc.erasure.tombstones import Marks
from memsvc.erasure.transaction import Erasure, Rewrite
from memsvc.store.database import Database
from memsvc.store.expressions import among
from memsvc.store.scope import Scope, UserRef
from memsvc.store.tables.conversations import messages
from memsvc.store.tables.summaries import summaries


@dataclass
class _MessagePlan:
    """What becomes of the messages. Finding out takes long, so it is done outside the lock."""

    marks: Marks
    phrase: Phrase
    redact: bool
    erased: list[int] = field(default_factory=list)
    rewrites: list[Rewrite] = field(default_factory=list)
    tombstones: set[int] = field(default_factory=set)

    def add(self, scope: Scope, where: Condition) -> None:
        redact = partial(redact_phrase, self.marks, self.phrase, self.tombstones)
        for session, message in read_messages(scope, find_messages(scope, self.phrase, where)):
            check_removal(scope.user, message.role)
            owner = self.marks.redacted("message", session, message.public_id)
            rewrite = None
            # A reply that only thought of the phrase loses just its thinking.
            if self.redact or all(
                hit.place == "thinking" for hit in find_hits(message, self.phrase)
            ):
                rewrite = redact_message(message, owner, redact)
            # A phrase that is split between blocks, or part of a tool's name, cannot be cut out.
            if rewrite and not self.phrase.spans(rewrite.message.text):
                self.rewrites.append(rewrite)
                self.tombstones.add(owner)
            else:
                self.erased.append(message.id)


def erase_phrase(
    database: Database, user: UserRef, phrase: Phrase, where: Where, *, redact: bool
) -> str:
    """Returns the id of the receipt."""
    new_plan = partial(_MessagePlan, Marks(database, user), phrase, redact)
    with database.background_read(user) as seen:
        plan = new_plan()
        plan.add(seen, where.messages)
    with database.background_write(user) as scope:
        # Only an erasure changes stored messages. If there was none, just the new ones are left.
        if (scope.user_id, scope.epoch) == (seen.user_id, seen.epoch):
            plan.add(scope, where.messages & (messages.c.id > seen.version))
        else:
            plan = new_plan()
            plan.add(scope, where.messages)
        erasure = Erasure(database, scope)
        erasure.tombstones |= plan.tombstones
        erasure.messages(among(messages.c.id, plan.erased))
        _forget_in_facts(erasure, phrase, where.facts, redact=redact)
        erasure.rewrite(plan.rewrites)
        erasure.counts["redacted_messages"] += len(plan.rewrites)
        _forget_in_summaries(erasure, phrase, where.summaries)
        return erasure.record("redaction" if redact else "phrase")


def _forget_in_facts(erasure: Erasure, phrase: Phrase, where: Condition, *, redact: bool) -> None:
    """A fact whose present value is clean stays either way, with its history redacted."""
    versions = []
    for fact in find_facts(erasure.scope, phrase, where):
        if fact.in_key or (not redact and fact.current in fact.versions):
            erase_fact(erasure, fact.current.key, fact.current.session_id)
        else:
            versions += fact.versions
    cut = partial(redact_phrase, erasure.marks, phrase, erasure.tombstones)
    redact_versions(erasure, versions, cut)
    mark_searched_histories(erasure, where)


def _forget_in_summaries(erasure: Erasure, phrase: Phrase, where: Condition) -> None:
    """A model may have written the phrase where no message has it."""
    for row in find_summaries(erasure.scope, phrase, where):
        erasure.tombstones.add(erasure.marks.redacted("summaries", row.session))
        erasure.note_seen([(row.session_id, row.last_seq)])
        erasure.delete(SUMMARIES, summaries.c.session_id == row.session_id)
