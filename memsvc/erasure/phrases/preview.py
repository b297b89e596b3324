"""'Forget what I said about X' starts here: a list of the matches, which erases nothing."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from memsvc import limits
from memsvc.erasure.phrases.matching import Phrase
from memsvc.erasure.phrases.search import (
    FoundFact,
    Where,
    find_facts,
    find_hits,
    find_messages,
    find_summaries,
    read_messages,
)
from memsvc.erasure.phrases.strings import Place
from memsvc.erasure.transaction import SESSIONS
from memsvc.recall.models import SearchRequest
from memsvc.recall.service import Recall
from memsvc.schema import Id, Model
from memsvc.store.database import Database
from memsvc.store.messages import StoredMessage
from memsvc.store.scope import NOBODY, AnyRow, Scope, UserRef
from memsvc.store.tables.conversations import sessions
from memsvc.text.sentences import Span

_MARGIN_CHARACTERS = 120
_LABELS = {"session", "id", "role", "created_at"}


def _check_phrase(text: str) -> str:
    if not text.split() or not Phrase(text).letters:
        raise ValueError("must not be blank")
    return text


PhraseText = Annotated[
    str,
    Field(
        max_length=limits.FACT_CHARACTERS,
        description="Matches in any letter case, width, spacing or separators.",
    ),
    AfterValidator(_check_phrase),
]


class MessageRef(Model):
    session: Id
    id: Id


class _Excerpt(Model):
    text: str = Field(description="The match with the words around it, unless those have expired.")
    expired: bool = Field(default=False, description="Hidden from other routes, but still stored.")
    private: bool = Field(default=False, description="Whether it is in a private session.")
    session: str | None


class Match(MessageRef, _Excerpt):
    role: str
    created_at: datetime
    places: list[Place] = Field(default=["text"], description="Where in the message it stands.")


class FactMatch(_Excerpt):
    key: str
    origin: str
    places: list[Literal["key", "value", "history"]]


class SummaryMatch(_Excerpt):
    session: str


class PreviewRequest(Model):
    phrase: PhraseText | None = None
    query: str | None = Field(
        default=None,
        max_length=limits.QUERY_CHARACTERS,
        description="Finds the `k` closest messages, related or not.",
    )
    k: int = Field(default=10, ge=1, le=limits.RESULTS, description="For `query`.")
    session: Id | None = None
    limit: int = Field(default=limits.BATCH_MESSAGES, ge=1, le=limits.BATCH_MESSAGES)
    cursor: int = Field(default=0, ge=0, lt=2**63, description="The `next` of the page before.")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.phrase is None) == (self.query is None):
            raise ValueError("give either `phrase` or `query`")
        if self.query is not None and not self.query.strip():
            raise ValueError("`query` must not be blank")
        return self


class Preview(Model):
    messages: list[Match]
    facts: list[FactMatch] = Field(default_factory=list)
    summaries: list[SummaryMatch] = Field(default_factory=list)
    total: int = Field(description="How many messages match, on all pages.")
    total_facts: int = 0
    total_summaries: int = 0
    next: str | None = None

    @property
    def matches(self) -> int:
        return self.total + self.total_facts + self.total_summaries


def preview(database: Database, recall: Recall, user: UserRef, request: PreviewRequest) -> Preview:
    if request.phrase is None:
        search = SearchRequest(**request.model_dump(include={"query", "k", "session"}))
        matches = [
            Match(text=_excerpt(each.text, each.span), **each.model_dump(include=_LABELS))
            for each in recall.search(user, search).results
        ]
        return Preview(messages=matches, total=len(matches))
    with database.background_read(user) as scope:
        scope = replace(scope, user_id=NOBODY) if scope.erasing else scope
        return _preview_phrase(scope, Phrase(request.phrase), request)


def _preview_phrase(scope: Scope, phrase: Phrase, request: PreviewRequest) -> Preview:
    where = Where.in_session(request.session)
    message_ids = find_messages(scope, phrase, where.messages)
    facts = {each.current.id: each for each in find_facts(scope, phrase, where.facts)}
    summaries = {row.id: row for row in find_summaries(scope, phrase, where.summaries)}
    # All of a user's rows are numbered in one sequence, so one cursor serves the three lists.
    ids = sorted(id for id in (*message_ids, *facts, *summaries) if id > request.cursor)
    page = ids[: request.limit]
    listed = read_messages(scope, [id for id in page if id not in facts and id not in summaries])
    found = Preview(
        messages=[_message_match(scope, phrase, *each) for each in listed],
        facts=[_fact_match(scope, phrase, facts[id]) for id in page if id in facts],
        summaries=[_summary_match(scope, phrase, summaries[id]) for id in page if id in summaries],
        total=len(message_ids),
        total_facts=len(facts),
        total_summaries=len(summaries),
        next=str(page[-1]) if len(ids) > len(page) else None,
    )
    private = {row.name for row in scope.run(SESSIONS.where(sessions.c.private))}
    for match in (*found.messages, *found.facts, *found.summaries):
        if match.session in private:
            match.private = True
    return found


def _message_match(scope: Scope, phrase: Phrase, session: str, message: StoredMessage) -> Match:
    hits = find_hits(message, phrase)
    return Match(
        session=session,
        id=message.public_id,
        role=message.role,
        created_at=message.created_at,
        places=list(dict.fromkeys(hit.place for hit in hits)),
        **_shown(scope, hits[0].text, hits[0].span, message.created_at < scope.cutoff),
    )


def _summary_match(scope: Scope, phrase: Phrase, row: AnyRow) -> SummaryMatch:
    shown = _shown(scope, row.text, phrase.spans(row.text)[0], row.dated_at < scope.cutoff)
    return SummaryMatch(session=row.session, **shown)


def _fact_match(scope: Scope, phrase: Phrase, found: FoundFact) -> FactMatch:
    current = found.current
    places = {
        "key": found.in_key,
        "value": current in found.versions,
        "history": any(row is not current for row in found.versions),
    }
    latest = found.versions[-1] if found.versions else current
    text = latest.value if found.versions else latest.key
    return FactMatch(
        key=current.key,
        session=current.session,
        origin=current.origin,
        places=[place for place, holds in places.items() if holds],
        **_shown(scope, text, phrase.spans(text)[0], not latest.live),
    )


def _shown(scope: Scope, text: str, span: Span, expired: bool) -> dict[str, Any]:
    expired = expired or scope.lapsed
    return {"text": _excerpt(text, span, 0 if expired else _MARGIN_CHARACTERS), "expired": expired}


def _excerpt(text: str, span: Span, margin: int = _MARGIN_CHARACTERS) -> str:
    first, last = max(0, span[0] - margin), span[1] + margin
    return f"{'…' if first else ''}{text[first:last]}{'…' if last < len(text) else ''}"
