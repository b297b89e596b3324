from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BeforeValidator, Field

from memsvc import limits
from memsvc.schema import Model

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
