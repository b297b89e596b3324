"""Past contexts: their figures, and what they held as far as that is still stored."""

from datetime import datetime
from typing import Any

from pydantic import Field
from sqlalchemy import bindparam

from memsvc.context.models import FactPart, RememberedParts, SummaryPart, TokenCounts, quoted_parts
from memsvc.context.session import records
from memsvc.context.session.history import read_report
from memsvc.conversations.listing import Paging, cut_page
from memsvc.errors import NotFound
from memsvc.facts.pinned import app_facts, as_pinned
from memsvc.facts.versions import VERSIONS, load_facts
from memsvc.profile.models import Statement
from memsvc.profile.service import Profiles
from memsvc.recall.index.filters import Filters
from memsvc.schema import Model
from memsvc.store.expressions import among
from memsvc.store.scope import Scope, select_live
from memsvc.store.tables.contexts import contexts
from memsvc.store.tables.conversations import messages
from memsvc.store.tables.facts import facts
from memsvc.store.tables.summaries import summaries

_CONTEXT = (
    select_live(contexts)
    .where(contexts.c.public_id == bindparam("id"))
    .order_by(contexts.c.id.desc())
    .limit(1)
)
# Adding 0 keeps SQLite from walking the primary key through all of the user's facts.
_FACTS = VERSIONS.where(among(facts.c.key, "keys"), facts.c.id + 0 < bindparam("id"))
_SUMMARY = select_live(summaries, *summaries.c[tuple(SummaryPart.model_fields)]).where(
    summaries.c.id == bindparam("id")
)
_PAST = select_live(contexts).where(contexts.c.session_id == bindparam("session"))
_REPLIES = select_live(messages, messages.c.context_id, messages.c.usage, messages.c.body).where(
    messages.c.session_id == bindparam("session"),
    messages.c.seq.between(bindparam("first"), bindparam("last")),
    messages.c.context_id.is_not(None),
)
_REPLY_REACH = 100
"""How many messages after a context its reply is looked for."""


class PastContext(Model):
    context_id: str
    seq: int = Field(description="The session's last message at the time.")
    created_at: datetime
    strategy: str
    budget_tokens: int
    options: dict[str, Any] = Field(default={}, description="The settings that the app gave.")
    tokens: TokenCounts
    rewrite: str | None
    usage: dict[str, Any] | None = Field(description="As stored with the reply.")
    applied_edits: list[dict[str, Any]] = Field(description="As Anthropic reported them.")


class ContextPage(Model):
    contexts: list[PastContext]
    next: str | None


class Remembered(Model):
    parts: RememberedParts = Field(
        description="Without what has since been erased, replaced or expired."
    )
    tokens: TokenCounts


def list_past(scope: Scope, session_id: int, paging: Paging) -> ContextPage:
    found = scope.run(paging.narrow(_PAST, contexts.c.id), session=session_id).all()
    page, cursor = cut_page(list(found), paging.limit, lambda row: row.id)
    seqs = [row.seq for row in page] or [0]
    reports = {}
    between = {"first": min(seqs), "last": max(seqs) + _REPLY_REACH}
    for reply in scope.run(_REPLIES, session=session_id, **between):
        usage, applied_edits = read_report(reply.usage, reply.body)
        if usage or applied_edits:
            reports[reply.context_id] = {"usage": usage, "applied_edits": applied_edits}
    listed = [
        PastContext(
            context_id=row.public_id,
            seq=row.seq,
            created_at=row.created_at,
            **{name: value for name, value in row.figures.items() if name != "shown"},
            **reports.get(row.public_id, {"usage": None, "applied_edits": []}),
        )
        for row in page
    ]
    return ContextPage(contexts=listed, next=cursor)


def find_remembered(scope: Scope, profiles: Profiles, context_id: str) -> Remembered:
    row = scope.run(_CONTEXT, id=context_id).first()
    if row is None or "shown" not in row.figures:
        raise NotFound("This user has no such context.")
    shown = row.figures["shown"]
    pinned = app_facts(scope, row.session_id) if shown["app_facts"] else ()
    extracted = load_facts(scope, _FACTS, keys=shown["facts"], id=row.id) if shown["facts"] else ()
    summary = (
        scope.run(_SUMMARY, id=shown["summary"]).mappings().first() if shown["summary"] else None
    )
    snippets = records.load_snippets(scope, row.session_id, shown["snippets"] or row.id)
    profile = profiles.view(scope, row.session_id, Filters())
    parts = RememberedParts(
        facts=[
            *(FactPart.of(fact, "app") for fact in pinned if fact.id < row.id),
            *(FactPart.of(as_pinned(versions), "conversation") for versions in extracted),
        ],
        summary=SummaryPart(**summary) if summary else None,
        profile=[*map(Statement.of, profile.load_core(shown.get("profile", ())))],
        snippets=quoted_parts(snippets)["snippets"],
    )
    return Remembered(parts=parts, tokens=row.figures["tokens"])
