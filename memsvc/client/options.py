"""The optional arguments of routes. What is left out follows the app's policy."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, TypedDict

Format = Literal["anthropic", "openai", "openai-responses"]
Order = Literal["oldest", "newest"]


class Clearing(TypedDict, total=False):
    trigger: int | Mapping[str, Any]
    keep: int | Mapping[str, Any]
    clear_at_least: int | Mapping[str, Any]
    exclude_tools: Sequence[str]
    clear_tool_inputs: bool | Sequence[str]


class ContextOptions(TypedDict, total=False):
    query: str
    now: datetime
    budget_tokens: int
    k: int
    strategy: Literal["full", "window", "pinned", "summary", "retrieval"]
    clearing: Clearing


class SearchOptions(TypedDict, total=False):
    k: int
    now: datetime
    session: str
    role: Literal["user", "assistant", "tool", "system"]
    since: datetime
    until: datetime
    metadata: Mapping[str, Any]
    rerank: bool
    explain: bool


class FactOptions(TypedDict, total=False):
    kind: Literal["value", "constraint", "decision", "code"]
    session: str
    expires_at: datetime
