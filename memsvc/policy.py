"""What an admin sets for a whole app."""

from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BeforeValidator, Field

from memsvc import limits
from memsvc.schema import Days, Model

Strategy = Literal["full", "window", "pinned", "summary", "retrieval"]
CacheTtl = Literal["5m", "1h", "off"]
BudgetTokens = Annotated[int, Field(ge=1, le=limits.BUDGET_TOKENS)]
Count = Annotated[int, Field(ge=0, le=limits.BUDGET_TOKENS)]
Matches = Annotated[int, Field(ge=0, le=limits.RESULTS)]


def _check_time_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (ValueError, ZoneInfoNotFoundError, OSError):
        raise ValueError("must be an IANA time zone, such as Asia/Tokyo") from None


TimeZone = Annotated[str, Field(max_length=64), AfterValidator(_check_time_zone)]


class Tokens(Model):
    type: Literal["input_tokens"]
    value: Count


class ToolUses(Model):
    type: Literal["tool_uses"]
    value: Count


def _or_number(unit: str, kind: Any) -> BeforeValidator:
    """Takes Anthropic's `{type, value}`, or a bare number in the usual unit."""
    return BeforeValidator(
        lambda given: {"type": unit, "value": given} if type(given) is int else given,
        json_schema_input_type=Count | kind,
    )


TokenCount = Annotated[Tokens, _or_number("input_tokens", Tokens)]


class Clearing(Model):
    """Replaces old tool results with placeholders. The fields mean what they do at Anthropic."""

    mode: Literal["client", "server", "off"] = Field(
        default="client", description="`server` leaves the work to Anthropic's context editing."
    )
    trigger: Annotated[Tokens | ToolUses, _or_number("input_tokens", Tokens | ToolUses)] | None = (
        Field(default=None, description="Clear above this. Unset: half the budget, in batches.")
    )
    keep: Annotated[ToolUses, _or_number("tool_uses", ToolUses)] = Field(
        default=ToolUses(type="tool_uses", value=3), description="The newest tool uses stay."
    )
    clear_at_least: TokenCount | None = Field(
        default=None, description="Clear nothing until this much can go at once."
    )
    exclude_tools: list[str] = Field(default=[], description="Their results are the last to go.")
    clear_tool_inputs: bool | list[str] = Field(
        default=False, description="Also clear the arguments: of all tools, or of those named."
    )
    keep_thinking: Annotated[Count, Field(ge=1)] | Literal["all"] | None = Field(
        default=None, description="In `server` mode, the turns of thinking that Anthropic keeps."
    )


class ContextPolicy(Model):
    """The defaults of the context route's fields of the same names."""

    budget_tokens: BudgetTokens = 16_000
    strategy: Strategy = "retrieval"
    k: Matches | None = None
    snippet_tokens: Count | None = None
    clearing: Clearing | None = None
    cache_ttl: CacheTtl = "5m"
    timezone: TimeZone | None = Field(default=None, description="For users who have set none.")


class SummaryPolicy(Model):
    """When old turns give way to a summary, and what Claude is told about writing it."""

    keep_messages: int = Field(
        default=6, ge=1, le=limits.PAGE_ITEMS, description="The newest messages, which stay raw."
    )
    trigger_share: float = Field(
        default=0.5, gt=0, le=1, description="The share of the budget at which to summarise."
    )
    pause_minutes: int = Field(
        default=60, ge=1, le=525_600, description="The silence after which a session is resumed."
    )
    prompt: str | None = Field(
        default=None,
        min_length=1,
        max_length=limits.FACT_CHARACTERS,
        description="Replaces the built-in advice on what a summary should keep.",
    )


class RetentionPolicy(Model):
    """How long data is kept. Nothing expires until a period is set."""

    message_days: Days | None = Field(default=None, description="Age at which a message expires.")
    inactive_days: Days | None = Field(
        default=None, description="Time since the last write at which a whole user expires."
    )
    legal_hold: bool = Field(default=False, description="Stops all expiry.")

    def over(self, base: "RetentionPolicy") -> "RetentionPolicy":
        """These periods, and those of `base` where none is set. A hold in either holds."""
        return RetentionPolicy(
            message_days=self.message_days or base.message_days,
            inactive_days=self.inactive_days or base.inactive_days,
            legal_hold=self.legal_hold or base.legal_hold,
        )


class GatewayPolicy(Model):
    budget_tokens: dict[str, BudgetTokens] = Field(
        default={},
        max_length=100,
        description="By the model's name, or by a pattern such as `gpt-*`. The longest that "
        "matches holds. For other models the budget grows with what the client sends.",
    )

    def budget_for(self, model: str) -> int | None:
        matching = [pattern for pattern in self.budget_tokens if fnmatchcase(model, pattern)]
        return self.budget_tokens[max(matching, key=len)] if matching else None


class Policy(Model):
    retention: RetentionPolicy = RetentionPolicy()
    context: ContextPolicy = ContextPolicy()
    summaries: SummaryPolicy = SummaryPolicy()
    gateway: GatewayPolicy = GatewayPolicy()
