"""What the context routes answer."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from memsvc.facts.versions import FactVersion
from memsvc.profile.classifiers import KINDS
from memsvc.profile.models import Statement
from memsvc.recall.models import Snippet
from memsvc.schema import Model

EditType = Literal[
    "summarised",
    "dropped",
    "compacted",
    "cleared",
    "cut",
    "thinking_dropped",
    "blocks_replaced",
    "result_added",
    "result_dropped",
    "call_dropped",
    "call_renamed",
    "turn_added",
    "reply_discarded",
    "server_cleared",
    "server_thinking_cleared",
]


class Edit(Model):
    """One way in which the request differs from the stored history."""

    type: EditType
    count: int = Field(description="Of messages, tool results or blocks.")
    tokens_before: int
    tokens_after: int
    messages: list[str] = Field(description="The ids of those concerned, if still in the window.")


class FactPart(Model):
    key: str
    kind: str
    value: str
    origin: Literal["app", "conversation"]
    source: str | None = Field(description="The id of the message that it was taken from.")

    @classmethod
    def of(cls, fact: FactVersion, origin: Literal["app", "conversation"]) -> "FactPart":
        return cls(
            key=fact.key, kind=fact.kind, value=fact.value, origin=origin, source=fact.source
        )


class SummaryPart(Model):
    id: int | None
    text: str
    first_seq: int
    last_seq: int
    model: str


class SnippetPart(Model):
    id: str
    session: str
    seq: int
    role: str
    text: str
    created_at: datetime
    score: float

    @classmethod
    def of(cls, snippet: Snippet) -> "SnippetPart":
        return cls(
            id=snippet.public_id,
            session=snippet.session,
            seq=snippet.seq,
            role=snippet.role,
            text=snippet.text,
            created_at=snippet.created_at,
            score=snippet.score,
        )


class RecalledParts(Model):
    facts: list[FactPart]
    profile: list[Statement]
    snippets: list[SnippetPart]


class RememberedParts(RecalledParts):
    summary: SummaryPart | None


class Parts(RememberedParts):
    recent: list[str] = Field(description="The ids of the messages that are sent raw.")


def quoted_parts(shown: Sequence[Snippet]) -> dict[str, Any]:
    """The `profile` and the `snippets`. A sentence that only may be a statement is a snippet."""
    return {
        "profile": [Statement.of(each) for each in shown if each.kind in KINDS],
        "snippets": [SnippetPart.of(each) for each in shown if each.kind not in KINDS],
    }


class TokenCounts(Model):
    """Estimates, corrected by reported usage. The others add up to `total`."""

    system: int
    tools: int
    facts: int
    profile: int = 0
    summary: int
    recent: int
    snippets: int
    thinking: int
    total: int


class Context(Model):
    context_id: str | None = Field(description="Store the reply with it. Null in a dry run.")
    request: dict[str, Any] = Field(description="Keyword arguments for the provider's SDK.")
    parts: Parts
    tokens: TokenCounts
    edits: list[Edit]
    warnings: list[str]
    rewrite: str | None = Field(description="Why this context rewrote the prefix, if it did.")
