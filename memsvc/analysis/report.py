"""Turns a survey and its replays into figures and a recommendation."""

import statistics
from collections.abc import Callable
from typing import get_args

from pydantic import Field

from memsvc.analysis.corpus import Survey
from memsvc.analysis.replay import STATEMENT, Item, Outcome, replay
from memsvc.memory import Memory
from memsvc.policy import Strategy
from memsvc.schema import Model

STRATEGIES: tuple[Strategy, ...] = get_args(Strategy)

_FEW = 0.05
_MANY_RETURN = 0.2
_FAR_OVER_BUDGET = 4


class Cost(Model):
    strategy: Strategy
    input_tokens: int = Field(description="Sent in all requests of all conversations.")
    billed_tokens: int = Field(description="The same, with cache reads at 0.1 and writes at 1.25.")
    dollars: float
    refused_requests: int = Field(description="In the replays, where a turn alone was too large.")
    early_facts: int = Field(description="Pinned from the first halves of the replays.")
    lost_facts: int = Field(description="Those that the last request no longer held.")


class Loss(Model):
    kind: str
    text: str
    message: int
    lost_by: list[Strategy]


class Replay(Model):
    user: str | None
    session: str
    tokens: int
    replayed_messages: int
    losses: list[Loss]


class Report(Model):
    budget_tokens: int
    conversations: int
    median_tokens: int
    largest_tokens: int
    share_over_half_budget: float
    share_over_budget: float
    strategies: list[Cost]
    recommended: Strategy
    reason: str
    replays: list[Replay]


def analyse(
    found: Survey,
    memory: Memory,
    *,
    budget_tokens: int,
    most_messages: int,
    dollars_per_million: float,
    progress: Callable[[int, int], object],
) -> Report:
    """`found` must hold a conversation. `memory` is a throwaway store for the replays."""
    weighted: dict[Strategy, list[tuple[float, Outcome]]] = {name: [] for name in STRATEGIES}
    replays = []
    for number, (chat, stands_for) in enumerate(found.samples):
        messages = list(chat.opening(most_messages))
        weight = stands_for / (sum(each.message.tokens for each in messages) or 1)
        lost_by: dict[Item, list[Strategy]] = {}
        for step, strategy in enumerate(STRATEGIES, number * len(STRATEGIES)):
            progress(step, len(found.samples) * len(STRATEGIES))
            outcome = replay(memory, messages, strategy, budget_tokens)
            weighted[strategy].append((weight, outcome))
            for item in outcome.lost:
                lost_by.setdefault(item, []).append(strategy)
        losses = [Loss(**item._asdict(), lost_by=names) for item, names in lost_by.items()]
        replays.append(
            Replay(
                user=chat.user,
                session=chat.session,
                tokens=chat.tokens,
                replayed_messages=len(messages),
                losses=sorted(losses, key=lambda loss: loss.message),
            )
        )
    costs = [_cost(name, weighted[name], dollars_per_million) for name in STRATEGIES]
    recommended, reason = _recommend(found, costs, budget_tokens)
    return Report(
        budget_tokens=budget_tokens,
        conversations=len(found.sizes),
        median_tokens=round(statistics.median(found.sizes)),
        largest_tokens=max(found.sizes),
        share_over_half_budget=_share_over(found, budget_tokens / 2),
        share_over_budget=_share_over(found, budget_tokens),
        strategies=costs,
        recommended=recommended,
        reason=reason,
        replays=replays,
    )


def _cost(strategy: Strategy, replays: list[tuple[float, Outcome]], price: float) -> Cost:
    billed = sum(weight * outcome.billed_tokens for weight, outcome in replays)
    outcomes = [outcome for _, outcome in replays]
    return Cost(
        strategy=strategy,
        input_tokens=round(sum(weight * outcome.input_tokens for weight, outcome in replays)),
        billed_tokens=round(billed),
        dollars=round(billed * price / 1e6, 4),
        refused_requests=sum(outcome.refused for outcome in outcomes),
        early_facts=sum(item.kind != STATEMENT for each in outcomes for item in each.early),
        lost_facts=sum(item.kind != STATEMENT for each in outcomes for item in each.lost),
    )


def _recommend(found: Survey, costs: list[Cost], budget_tokens: int) -> tuple[Strategy, str]:
    returning = sum(count > 1 for count in found.sessions_by_user.values())
    if returning and returning >= _MANY_RETURN * len(found.sessions_by_user):
        return "retrieval", "Users come back, and no other strategy recalls earlier sessions."
    if _share_over(found, budget_tokens / 2) < _FEW:
        return "full", "Hardly any conversation passes half the budget, so send each whole."
    if _share_over(found, _FAR_OVER_BUDGET * budget_tokens) >= _FEW:
        return "retrieval", "Conversations run to many budgets, far more than a summary can hold."
    lost = {cost.strategy: cost.lost_facts for cost in costs}
    if _share_over(found, budget_tokens) >= _FEW or lost["summary"] < lost["pinned"]:
        return "summary", "Conversations outgrow the window, and a summary keeps their thread."
    return (
        "pinned",
        "Conversations seldom outgrow the budget, and pinned facts cover those that do.",
    )


def _share_over(found: Survey, tokens: float) -> float:
    return sum(size > tokens for size in found.sizes) / len(found.sizes)
