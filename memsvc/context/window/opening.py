"""What goes before the messages: the profile's core, the exact values and the summary."""

from collections.abc import Sequence
from functools import cached_property

from memsvc.context.prompt.dates import Calendar
from memsvc.context.prompt.draft import Slot
from memsvc.context.prompt.memory_blocks import write_facts, write_statements, write_summary
from memsvc.context.session.resuming import ResumedSession
from memsvc.context.session.state import Core, Window
from memsvc.facts.pinned import extracted_facts
from memsvc.facts.versions import FactVersion
from memsvc.profile.view import ProfileView
from memsvc.summaries.current import CurrentSummary, current_summary


class Opening:
    """It reads each thing once. Within a turn, the facts and the summary stay as they were."""

    def __init__(
        self, session: ResumedSession, profile: ProfileView | None, calendar: Calendar
    ) -> None:
        self._transcript, self._shown = session.transcript, session.shown
        self._last_window, self._last_core = session.state.window, session.state.core
        self._profile, self._calendar = profile, calendar
        self._facts: dict[int, Sequence[FactVersion]] = {0: ()}
        self._summaries: dict[int, CurrentSummary | None] = {0: None}

    @cached_property
    def last(self) -> list[Slot]:
        """As the last context had it, less what has been erased since."""
        return self.with_core(self._last_core, self.write(self._last_window))

    def write(self, window: Window) -> list[Slot]:
        """The exact values and the summary, which stand for the messages that have left."""
        blocks = self.write_facts(window, window.facts_tokens)
        if summary := self.summary(window):
            blocks += write_summary(summary, window.summary_tokens, self._calendar)
        return blocks

    def with_core(self, core: Core | None, blocks: list[Slot]) -> list[Slot]:
        """Puts the core first, without the statements that `blocks` quote."""
        quoted = "".join(slot.message.text for slot in blocks)
        loaded = self._profile.load_core(core.ids) if self._profile and core else ()
        statements = [each for each in loaded if each.text not in quoted]
        return [*write_statements(statements, self._calendar), *blocks]

    def write_facts(self, window: Window, budget_tokens: int) -> list[Slot]:
        before, transcript = window.facts_before, self._transcript
        if before not in self._facts:
            same = before == self._last_window.facts_before
            found = extracted_facts(
                transcript.scope,
                transcript.session_id,
                before,
                as_of=self._shown.as_of if self._shown and same else None,
                unstored=transcript.new_facts,
            )
            self._facts[before] = [each for each in found if transcript.holds(each.seq or 0)]
        return write_facts(self._facts[before], budget_tokens, self._calendar)

    def summary(self, window: Window) -> CurrentSummary | None:
        through = window.summary_through
        if through not in self._summaries:
            same = through == self._last_window.summary_through
            trigger = "rebuild" if same else window.trigger or "budget"
            keep = self._shown.summary_id if self._shown and same else None
            self._summaries[through] = current_summary(self._transcript, through, trigger, keep)
        return self._summaries[through]
