"""The ways in which a window can be made smaller. Each returns a new window."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

from memsvc.context.options import Options
from memsvc.context.prompt.system_messages import changes_tools, sets_effort
from memsvc.context.session.history import Entry, History
from memsvc.context.session.state import BlockPosition, Cut, Window
from memsvc.llm.messages import Call, Result
from memsvc.summaries.rows import Trigger

SMALLEST_CAP_TOKENS = 32
_FILLER_TOKENS = 32


@dataclass(frozen=True, slots=True)
class Resizer:
    history: History
    options: Options
    room_tokens: int

    def held(self, window: Window) -> list[Entry]:
        return [entry for entry in self.history.entries if window.holds(entry.seq)]

    def from_start(self, window: Window) -> list[Entry]:
        return [entry for entry in self.history.entries if entry.seq >= window.start]

    def later_starts(self, window: Window) -> list[Entry]:
        """Where the window could begin later than now without parting a call from its result."""
        return [
            entry
            for before, entry in pairwise(self.from_start(window))
            if entry.starts_turn or (entry.role == "assistant" and _ends_round(before))
        ]

    def start_of_last_few(self, window: Window, sizes: Mapping[int, int]) -> int:
        """The latest start that keeps the last few messages: a user's turn, if one is near."""
        entries, keep = self.from_start(window), self.options.summaries.keep_messages
        latest = entries[-keep].seq if len(entries) > keep else 0
        starts = [entry for entry in self.later_starts(window) if entry.seq <= latest]
        if not starts:
            return window.start
        turn = next((entry for entry in reversed(starts) if entry.starts_turn), starts[-1])
        between = sum(size for seq, size in sizes.items() if turn.seq <= seq < starts[-1].seq)
        return turn.seq if between <= self.room_tokens // 8 else starts[-1].seq

    def start_by_strategy(self, window: Window, sizes: Mapping[int, int]) -> int:
        """`full` keeps as much as fits, `window` and `pinned` half, and the others the last few."""
        latest, task = self.start_of_last_few(window, sizes), self.history.task
        if self.options.summarises:
            return latest
        spare = self.room_tokens // 2
        if self.options.strategy == "full":
            carried = task.tokens if task and self.history.in_loop else 0
            spare = self.room_tokens - carried - _FILLER_TOKENS
        earliest = latest
        for seq in sorted(sizes, reverse=True):
            if (spare := spare - sizes[seq]) < 0:
                break
            earliest = min(seq, latest)
        starts = [entry for entry in self.later_starts(window) if earliest <= entry.seq <= latest]
        turns = [entry for entry in starts[:2] if entry.starts_turn]
        return next((entry.seq for entry in turns + starts), latest)

    def advance(
        self, window: Window, start: int, trigger: Trigger = "budget", *, keep_excluded: bool = True
    ) -> Window:
        """Begins at `start`, and carries along what the model still needs from before it."""
        if start <= window.start and keep_excluded:
            return window
        start = max(start, window.start)
        gone = [entry for entry in self.from_start(window) if entry.seq < start]
        carried = {each.seq for each in (self.history.task, self.history.newest) if each}
        if keep_excluded:
            carried |= self.excluded(window, start) | self._settings(window, start)
        return replace(
            window,
            start=start,
            carried=tuple(sorted(seq for seq in carried if seq < start)),
            left=(window.left[0] + len(gone), window.left[1] + sum(each.tokens for each in gone)),
            cuts={seq: cut for seq, cut in window.cuts.items() if seq >= start or seq in carried},
            facts_before=max(start, window.facts_before) if self.options.pins else 0,
            summary_through=start - 1 if self.options.summarises and start else 0,
            trigger=trigger if start > window.start else window.trigger,
        )

    def _settings(self, window: Window, before_seq: int) -> set[int]:
        """The system messages that still apply: all changes of tools, and the last of effort."""
        older = [entry for entry in self.held(window) if entry.seq < before_seq]
        efforts = [entry.seq for entry in older if sets_effort(entry.message)]
        return {*efforts[-1:], *(entry.seq for entry in older if changes_tools(entry.message))}

    def excluded(self, window: Window, before_seq: int) -> set[int]:
        """The seqs of the rounds that use an excluded tool: the newest, within half the room."""
        names = self.options.clearing.exclude_tools
        rounds: list[list[Entry]] = []
        for entry in self.held(window) if names else ():
            if entry.seq < before_seq and not entry.starts_turn:
                if not rounds or (entry.role == "assistant" != rounds[-1][-1].role):
                    rounds.append([])
                rounds[-1].append(entry)
        seqs: set[int] = set()
        spare = self.room_tokens // 2
        for entries in reversed(rounds):
            blocks = (block for entry in entries for block in entry.message.blocks)
            tokens = sum(entry.tokens for entry in entries)
            if tokens <= spare and any(isinstance(b, Call) and b.name in names for b in blocks):
                seqs.update(entry.seq for entry in entries)
                spare -= tokens
        return seqs

    def uncleared_calls(self, window: Window) -> list[BlockPosition]:
        return [
            (entry.seq, index)
            for entry in (self.held(window) if Call in self.history.block_types else ())
            for index, block in enumerate(entry.message.blocks)
            if type(block) is Call and (entry.seq, index) >= window.cleared
        ]

    def clear(self, window: Window) -> Window:
        """Clears all results but the newest few."""
        clearing = self.options.clearing
        calls = self.uncleared_calls(window) if clearing.mode != "off" else []
        old = calls[: max(len(calls) - clearing.keep.value, 0)]
        if clearing.trigger is None:
            # Of a wide round of parallel calls, the model has yet to read any result.
            old = [call for call in old if call[0] != calls[-1][0]]
        return replace(window, cleared=(old[-1][0], old[-1][1] + 1)) if old else window

    def cuttable(self, window: Window) -> list[Entry]:
        """All but a question not yet answered, whose attachments stay if they can fit at all."""
        task = self.history.task
        spared = task is self.history.last and task and task.tokens <= self.room_tokens
        return [entry for entry in self.held(window) if not (spared and entry is task)]

    def cut(self, window: Window, entries: Iterable[Entry], cap_tokens: int) -> Window:
        """Cuts every block of `entries` down to the cap, except the user's newest words."""
        cuts, facts_before = dict(window.cuts), window.facts_before
        cap_tokens = max(cap_tokens, SMALLEST_CAP_TOKENS)
        for entry in entries:
            if entry.tokens > cap_tokens:
                known, newest = cuts.get(entry.seq), entry is self.history.newest
                cuts[entry.seq] = Cut(min(cap_tokens, known[0] if known else cap_tokens), newest)
                # The exact values from the part that is cut must still be shown.
                if self.options.pins and entry.role == "user" and not newest:
                    facts_before = max(facts_before, entry.seq + 1)
        return replace(window, cuts=cuts, facts_before=facts_before)


def _ends_round(entry: Entry) -> bool:
    """A program and all the calls that it makes are one round."""
    blocks = entry.message.blocks
    return entry.role != "assistant" and not any(
        type(b) is Result and b.for_program for b in blocks
    )
