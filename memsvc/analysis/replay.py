"""Plays a conversation through the real context route, and sees what it costs and loses."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import islice, zip_longest
from typing import NamedTuple

from memsvc import clock
from memsvc.analysis.billing import PromptCache
from memsvc.analysis.corpus import ChatMessage
from memsvc.context.models import Context
from memsvc.context.options import ContextRequest
from memsvc.conversations.batches import Batch
from memsvc.errors import InvalidInput
from memsvc.facts.extract.rules import find_facts
from memsvc.facts.models import FactQuery
from memsvc.llm.formats import FORMATS
from memsvc.memory import Memory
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
    refused: int = 0
    """Requests whose newest turn alone was over the budget."""
    early: list[Item] = field(default_factory=list)
    lost: list[Item] = field(default_factory=list)


def replay(
    memory: Memory, chat: Sequence[ChatMessage], strategy: Strategy, budget_tokens: int
) -> Outcome:
    """A context is assembled before each reply, and after a last turn that has none."""
    user = UserRef(DEFAULT_APP, uuid.uuid4().hex)
    outcome, cache = Outcome(), PromptCache()
    context: Context | None = None
    ids: list[str] = []
    called_at = None
    for said, following in zip_longest(chat, [each.message.role for each in chat[1:]]):
        ids.append(memory.conversations.add(user, _SESSION, _batch(said, context)).messages[0].id)
        if said.message.role in ("assistant", "system") or following not in ("assistant", None):
            continue
        now = said.created_at
        if now and called_at and now - called_at > _CACHE_LIFETIME:
            cache = PromptCache()
        called_at = now
        request = ContextRequest(strategy=strategy, budget_tokens=budget_tokens, now=now)
        try:
            context = memory.contexts.assemble(user, _SESSION, request)
        except InvalidInput:
            outcome.refused += 1
            continue
        bill = cache.bill(context.request)
        outcome.input_tokens += bill.tokens
        outcome.billed_tokens += bill.cost()
    if context:
        half = (len(chat) + 1) // 2
        statements = islice(_unpinned(chat[:half]), _STATEMENTS)
        outcome.early = [*_pinned(memory, user, ids[:half]), *statements]
        shown = _remembered_text(context)
        outcome.lost = [
            item
            for item in outcome.early
            if ids[item.message - 1] not in context.parts.recent and item.text not in shown
        ]
    return outcome


def _batch(said: ChatMessage, context: Context | None) -> Batch:
    # Logs reuse ids, and only a provider's item needs its own.
    format = said.message.format
    body = {k: v for k, v in said.body.items() if k != "id" or FORMATS[format].has_items}
    if said.created_at:
        body["created_at"] = min(said.created_at, clock.now()).isoformat()
    answered = context.context_id if context and said.message.role == "assistant" else None
    return Batch(messages=[body], format=format, context_id=answered)


def _pinned(memory: Memory, user: UserRef, ids: list[str]) -> Iterator[Item]:
    for fact in memory.facts.list(user, FactQuery()).facts:
        if fact.source and fact.source.id in ids:
            yield Item(fact.kind, one_line(fact.value), ids.index(fact.source.id) + 1)


def _unpinned(chat: Sequence[ChatMessage]) -> Iterator[Item]:
    for place, said in enumerate(chat, 1):
        words = said.message.words if said.message.role == "user" else ""
        for sentence in read_sentences(place, "user", words):
            if sentence.is_statement() and not find_facts("user", sentence.text):
                yield Item(STATEMENT, sentence.text, place)


def _remembered_text(context: Context) -> str:
    parts = context.parts
    texts = [each.value for each in parts.facts] + [each.text for each in parts.profile]
    texts += (each.text for each in parts.snippets)
    return one_line(" ".join([*texts, parts.summary.text if parts.summary else ""]))
