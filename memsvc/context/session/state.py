"""What one context hands to the next, so that the prefix stays the same.

It is stored as JSON under these field names, and holds no text.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from memsvc.summaries.rows import Trigger

BlockPosition = tuple[int, int]
"""A message's seq, and a place within that message."""


class Cut(NamedTuple):
    cap_tokens: int
    """For each block of the message. At 0 only the words stay."""
    spare_words: bool


@dataclass(frozen=True, slots=True)
class Window:
    """Which messages are sent, and in what shape. Any change to it is a rewrite."""

    start: int = 0
    """Messages from this seq on are sent."""
    carried: tuple[int, ...] = ()
    """So are these earlier ones: the user's task, and the results of excluded tools."""
    left: tuple[int, int] = (0, 0)
    """How many messages and tokens lie before `start`."""
    cleared: BlockPosition = (0, 0)
    """Tool calls before this have their results cleared."""
    media_from: BlockPosition = (0, 0)
    """Images and documents before this are left out."""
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
class Core:
    """The statements that open the session."""

    ids: tuple[int, ...] = ()
    as_of: int = 0
    """The user's version when they were chosen."""


@dataclass(slots=True)
class State:
    plan: str = ""
    """A hash of the options that shaped the window."""
    budget_tokens: int = 0
    window: Window = field(default_factory=Window)
    core: Core | None = None
    """None until it is chosen."""
    stale_thinking: frozenset[int] = frozenset()
    """Messages whose thinking was once left out, and so must stay out."""
    turn_seq: int = 0
    """Where the turn under way began."""
    turn_at: datetime | None = None
    """When it began. The date that the model is told must not change within a turn."""
    requested_seq: int = 0
    """The last summary that the app asked for and the window made way for."""
    seq: int = 0
    """The last message at the time."""
    estimate_tokens: int = 0
    """Uncorrected, to be compared with the `usage` of the reply."""
    calibration: Calibration = Calibration()

    def start_over(self) -> None:
        # Messages come back into a window that had moved, and the core must not repeat them.
        self.core = None if self.window.start else self.core
        self.window, self.requested_seq = Window(), 0
        self.calibration = replace(self.calibration, measured_tokens=0)


@dataclass(slots=True)
class Shown:
    """What the turn under way was shown, so that each of its steps is shown the same."""

    as_of: int = 0
    """The user's version when the turn began."""
    summary_id: int | None = None
    snippets_id: int = 0
    """The `contexts` row that first showed its snippets."""
    search: str = ""
    """A keyed hash of what was searched for. Empty if nothing was."""


@dataclass(slots=True)
class Saved:
    """The `state` column of `windows`."""

    state: State = field(default_factory=State)
    turn: Shown = field(default_factory=Shown)
