from pydantic import Field

from memsvc import limits
from memsvc.schema import Model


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
