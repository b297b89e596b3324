from pydantic import Field

from memsvc import limits
from memsvc.schema import Model


class ContextPolicy(Model):
    budget_tokens: int = Field(default=16_000, ge=1, le=limits.BUDGET_TOKENS)
