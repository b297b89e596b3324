"""What one context hands to the next, so that the prefix stays the same. It holds no text."""

from dataclasses import dataclass, field
from typing import NamedTuple

from memsvc.summaries.triggers import Trigger


class Cut(NamedTuple):
    cap_tokens: int
    """For each block of the message. At 0 only the words stay."""
    spare_words: bool


@dataclass(frozen=True, slots=True)
class Window:
    """Which messages are sent, and in what shape. Any change to it is a rewrite."""

    start: int = 0
    """Messages from this seq on are sent raw."""
    carried: tuple[int, ...] = ()
    """And these earlier ones: the user's task, and the results of excluded tools."""
    left: tuple[int, int] = (0, 0)
    """The messages and tokens before `start`."""
    cleared: tuple[int, int] = (0, 0)
    """Calls before this (seq, block) have their results cleared."""
    cuts: dict[int, Cut] = field(default_factory=dict)
    compaction: int = 0
    """The message whose compaction block stands for what came before."""
    facts_before: int = 0
    facts_tokens: int = 0
    summary_through: int = 0
    summary_tokens: int = 0
    trigger: Trigger | None = None
    """Why it last moved."""

    def holds(self, seq: int) -> bool:
        return seq >= self.start or seq in self.carried


@dataclass(frozen=True, slots=True)
class Calibration:
    """How the provider's count compares with the estimate."""

    scale: float = 1.0
    measured_tokens: int = 0
    """The estimate of the prefix that `scale` was measured on, until it is rewritten."""
    unseen_tokens: int = 0
    """What no scale explains, such as tools that the app adds to the request itself."""


@dataclass(frozen=True, slots=True)
class State:
    plan: str = ""
    """A digest of the options that shaped the window."""
    budget_tokens: int = 0
    window: Window = field(default_factory=Window)
    stale_thinking: frozenset[int] = frozenset()
    """Messages whose thinking was once left out, and so must stay out."""
    turn_seq: int = 0
    """Where the turn under way began."""
    utc_offset_seconds: float = 0
    """What its snippets are dated in."""
    requested_seq: int = 0
    """The last summary that the app asked for and the window made way for."""
    seq: int = 0
    """The last message at the time."""
    estimate_tokens: int = 0
    """Uncorrected, to be compared with the `usage` of the reply."""
    calibration: Calibration = Calibration()
