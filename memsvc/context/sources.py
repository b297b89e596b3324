"""The assembler's sources, from the store and within one transaction."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from memsvc.context.records import Turn
from memsvc.context.searching import Found, Search, SearchNeeded, still_stored
from memsvc.context.state import Window
from memsvc.facts.pinned import PinnedFact, extracted_facts
from memsvc.recall.models import Snippet
from memsvc.store.scope import Scope
from memsvc.summaries.service import Summaries, SummaryBlock
from memsvc.summaries.triggers import Trigger


@dataclass(slots=True)
class StoredSources:
    scope: Scope
    session_id: int
    summaries: Summaries
    window: Window
    """The last context's."""
    turn: Turn | None
    """Set within a turn, whose facts and summary then stay as they were."""
    turns: Sequence[str]
    found: Found | None
    may_search: bool
    dry_run: bool
    _facts: dict[int, Sequence[PinnedFact]] = field(default_factory=dict)

    def facts(self, before_seq: int) -> Sequence[PinnedFact]:
        if before_seq not in self._facts:
            same = before_seq == self.window.facts_before
            as_of = self.turn.as_of if self.turn and same else None
            self._facts[before_seq] = extracted_facts(
                self.scope, self.session_id, before_seq, as_of=as_of
            )
        return self._facts[before_seq]

    def summary(
        self, through_seq: int, budget_tokens: int, trigger: Trigger
    ) -> SummaryBlock | None:
        place = (self.scope, self.session_id, through_seq)
        moved = through_seq != self.window.summary_through
        keep = self.turn.summary_id if self.turn and not moved else None
        if moved and not self.dry_run:
            self.summaries.cover(*place, trigger)
        block = self.summaries.current(*place, budget_tokens=budget_tokens, keep=keep)
        if block and block.id is None and not moved and not self.dry_run:
            self.summaries.cover(*place, "rebuild")
            block = self.summaries.current(*place, budget_tokens=budget_tokens)
        return block

    def snippets(self, exclude: Collection[int]) -> Sequence[Snippet]:
        if not self.turns:
            return ()
        found = self.found
        # Messages that have just left the window must be found too.
        serves = found is not None and (
            found.search.turns[-1] == self.turns[-1]
            and all(message_id in exclude for message_id in found.search.exclude)
        )
        if not serves and self.may_search:
            raise SearchNeeded(Search(self.turns, exclude))
        snippets = still_stored(self.scope, found) if found else ()
        return [snippet for snippet in snippets if snippet.message_id not in exclude]
