"""What a context is asked for, and the same with the app's defaults filled in."""

from datetime import datetime
from typing import Any, Literal
from zoneinfo import ZoneInfo

from pydantic import Field

from memsvc import limits
from memsvc.conversations.batches import Batch
from memsvc.errors import InvalidInput
from memsvc.llm.formats import FORMATS, Format
from memsvc.llm.messages import Json
from memsvc.policy import (
    BudgetTokens,
    CacheTtl,
    Clearing,
    Count,
    Matches,
    Strategy,
    SummaryPolicy,
    TokenCount,
)
from memsvc.schema import Model, Moment
from memsvc.store.scope import Scope

LOWEST_COMPACTION_TRIGGER = 50_000
_BY_POLICY = ("budget_tokens", "strategy", "k", "snippet_tokens", "cache_ttl")
_CLEARING, _NO_CLEARING = Clearing(), Clearing(mode="off")


class Compacting(Model):
    """Has Anthropic summarise, in place of memsvc."""

    mode: Literal["threshold", "on_demand"] = Field(
        description="`on_demand` makes this one request a request to compact."
    )
    instructions: str | None = Field(default=None, description="Replaces Anthropic's prompt.")
    trigger: TokenCount | None = Field(default=None, description="Half the budget if unset.")
    pause_after_compaction: bool = False


class ContextRequest(Batch):
    """What is left out follows the app's policy."""

    ASKS_MODEL = True

    messages: list[dict[str, Any]] = Field(
        default=[], max_length=limits.BATCH_MESSAGES, description="Stored first, as by a write."
    )
    format: Format = Field(default="anthropic", description="Of `messages` and of the request.")
    system: str | list[dict[str, Any]] | None = None
    tools: list[dict[str, Any]] | None = None
    query: str | None = Field(
        default=None,
        max_length=limits.QUERY_CHARACTERS,
        description="What to recall, in place of the user's newest words.",
    )
    metadata: dict[str, Any] | None = Field(
        default=None, description="Recall only from messages with these keys and values."
    )
    now: Moment | None = None
    budget_tokens: BudgetTokens | None = Field(default=None, description="The most input tokens.")
    k: Matches | None = Field(default=None, description="The most matches among the snippets.")
    snippet_tokens: Count | None = Field(default=None, description="The most for the snippets.")
    strategy: Strategy | None = None
    clearing: Clearing | None = None
    compaction: Compacting | None = None
    cache_ttl: CacheTtl | None = Field(default=None, description="Of Anthropic's cache markers.")
    words_first: bool = Field(
        default=False,
        description="In OpenAI's formats too, the user's words precede the date and the snippets.",
    )
    early_rewrites: bool = Field(
        default=True, description="If false, summarise and clear only when the budget forces it."
    )
    dry_run: bool = Field(default=False, description="Change nothing, and store no `messages`.")


class Options(ContextRequest):
    """A request with the app's defaults filled in."""

    given: ContextRequest
    tools: list[Json]
    now: datetime
    zone: ZoneInfo | None
    """Without one, days are reckoned at the offset of `now`."""
    budget_tokens: int
    strategy: Strategy
    clearing: Clearing
    cache_ttl: CacheTtl
    summaries: SummaryPolicy

    @property
    def pins(self) -> bool:
        return self.strategy in ("pinned", "summary", "retrieval")

    @property
    def summarises(self) -> bool:
        return self.strategy in ("summary", "retrieval")

    @property
    def recalls(self) -> bool:
        wanted = self.strategy == "retrieval" and self.k != 0 and self.snippet_tokens != 0
        return wanted and not self.compacts_now

    @property
    def compacts_now(self) -> bool:
        return self.compaction is not None and self.compaction.mode == "on_demand"

    @property
    def server_edits(self) -> bool:
        """Whether Anthropic keeps the input small, so that memsvc only guards the budget."""
        return self.compaction is not None or self.clearing.mode == "server"


def resolve(request: ContextRequest, scope: Scope) -> Options:
    _check_server_edits(request)
    defaults = scope.policy.context
    strategy = request.strategy or defaults.strategy
    clearing = request.clearing or defaults.clearing
    if clearing is None:
        by_threshold = request.compaction and request.compaction.mode == "threshold"
        by_default = strategy in ("summary", "retrieval") and not by_threshold
        clearing = _CLEARING if by_default else _NO_CLEARING
    elif clearing.mode == "server" and not FORMATS[request.format].server_edits:
        clearing = clearing.model_copy(update={"mode": "client"})
    filled = {key: getattr(defaults, key) for key in _BY_POLICY if getattr(request, key) is None}
    filled |= {
        "tools": request.tools or [],
        "query": request.query if request.query and request.query.strip() else None,
        "now": scope.local_time(request.now),
        "clearing": clearing,
    }
    return Options.model_construct(
        **vars(request) | filled, given=request, zone=scope.zone, summaries=scope.policy.summaries
    )


def _check_server_edits(request: ContextRequest) -> None:
    compaction, only_anthropic = request.compaction, "works only with `format` anthropic"
    if not FORMATS[request.format].server_edits:
        if compaction:
            raise InvalidInput("compaction", only_anthropic)
        if request.clearing and request.clearing.mode == "server":
            raise InvalidInput("clearing.mode", f"`server` {only_anthropic}")
    if compaction and compaction.mode == "on_demand":
        if compaction.trigger or compaction.pause_after_compaction:
            raise InvalidInput("compaction.mode", "`on_demand` has no trigger and no pause")
    elif compaction and compaction.trigger and compaction.trigger.value < LOWEST_COMPACTION_TRIGGER:
        raise InvalidInput("compaction.trigger", f"must be at least {LOWEST_COMPACTION_TRIGGER}")
