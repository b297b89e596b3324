from fnmatch import fnmatchcase

from pydantic import Field

from memsvc.policy.context import BudgetTokens
from memsvc.schema import Model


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
