"""Plays a conversation through the real context route, and sees what it costs and loses."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import islice
from typing import NamedTuple

from memsvc import clock
from memsvc.analysis.billing import PromptCache
from memsvc.analysis.corpus import Line
from memsvc.context.models import Context
from memsvc.context.options import ContextRequest
from memsvc.context.service import Contexts
from memsvc.conversations.batches import Batch
from memsvc.conversations.service import Conversations
from memsvc.errors import InvalidInput
from memsvc.facts.extract.rules import find_facts
from memsvc.facts.models import FactQuery
from memsvc.facts.service import Facts
from memsvc.llm.formats import FORMATS, read_message
from memsvc.policy import Strategy
from memsvc.store.database import DEFAULT_APP
from memsvc.store.scope import UserRef
from memsvc.summaries.extractive import read_sentences
from memsvc.summaries.sections import one_line

STATEMENT = "statement"
"""The kind of what a user said early on that no rule pinned."""

_CACHE_LIFETIME = timedelta(minutes=5)
_STATEMENTS = 10
_SESSION = "replay"


class Item(NamedTuple):
    kind: str
    text: str
    message: int
    """Its place in the conversation, from 1."""


@dataclass(slots=True)
class Outcome:
    input_tokens: int = 0
    billed_tokens: float = 0
    requests: int = 0
    refused: int = 0
    """Requests whose newest turn alone was over the budget."""
    early: list[Item] = field(default_factory=list)
    lost: list[Item] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Replayer:
    """The services of a throwaway store."""

    conversations: Conversations
    contexts: Contexts
    facts: Facts

    def replay(self, lines: Sequence[Line], strategy: Strategy, budget_tokens: int) -> Outcome:
        """A context is assembled before each reply, and after a last turn that has none."""
        user = UserRef(DEFAULT_APP, uuid.uuid4().hex)
        outcome, cache = Outcome(), PromptCache()
        context: Context | None = None
        ids: list[str] = []
        called_at = None
        for line, following in zip(lines, [*lines[1:], None], strict=True):
            ids.append(self._store(user, line, context))
            if line.role in ("assistant", "system") or (
                following and following.role != "assistant"
            ):
                continue
            now = line.created_at
            if now and called_at and now - called_at > _CACHE_LIFETIME:
                cache = PromptCache()
            called_at = now
            request = ContextRequest(strategy=strategy, budget_tokens=budget_tokens, now=now)
            try:
                context = self.contexts.assemble(user, _SESSION, request)
            except InvalidInput:
                outcome.refused += 1
                continue
            bill = cache.bill(context.request)
            outcome.requests += 1
            outcome.input_tokens += bill.tokens
            outcome.billed_tokens += bill.cost()
        if context:
            outcome.early = list(self._early(user, lines[: (len(lines) + 1) // 2], ids))
            shown = _remembered_text(context)
            outcome.lost = [
                item
                for item in outcome.early
                if ids[item.message - 1] not in context.parts.recent and item.text not in shown
            ]
        return outcome

    def _store(self, user: UserRef, line: Line, context: Context | None) -> str:
        # Logs reuse ids, and only a Responses item needs its own.
        body = {k: v for k, v in line.body.items() if k != "id" or FORMATS[line.format].has_items}
        if line.created_at:
            body["created_at"] = min(line.created_at, clock.now()).isoformat()
        answered = context.context_id if context and line.role == "assistant" else None
        batch = Batch(messages=[body], format=line.format, context_id=answered)
        return self.conversations.add(user, _SESSION, batch).messages[0].id

    def _early(self, user: UserRef, lines: Sequence[Line], ids: list[str]) -> Iterator[Item]:
        places = {public_id: place for place, public_id in enumerate(ids[: len(lines)], 1)}
        pinned = [
            Item(fact.kind, one_line(fact.value), places[fact.source.id])
            for fact in self.facts.list(user, FactQuery()).facts
            if fact.source and fact.source.id in places
        ]
        yield from pinned
        statements = (
            Item(STATEMENT, sentence.text, place)
            for place, line in enumerate(lines, 1)
            if line.role == "user"
            for sentence in read_sentences(
                place, "user", read_message(line.format, line.body).words
            )
            if sentence.is_statement() and not _pins(sentence.text)
        )
        yield from islice(statements, _STATEMENTS)


def _pins(sentence: str) -> bool:
    return bool(find_facts("user", sentence))


def _remembered_text(context: Context) -> str:
    parts = context.parts
    texts = [each.value for each in parts.facts] + [each.text for each in parts.profile]
    texts += (each.text for each in parts.snippets)
    return one_line(" ".join([*texts, parts.summary.text if parts.summary else ""]))
