"""Builds a request in two parts: the window from a snapshot, and then the snippets around it."""

from collections.abc import Sequence
from dataclasses import replace

from memsvc.context import reporting
from memsvc.context.models import Context
from memsvc.context.prompt.draft import Draft, Slot
from memsvc.context.prompt.instructions import Instructions
from memsvc.context.prompt.layout import FILLER
from memsvc.context.prompt.memory_blocks import write_snippets
from memsvc.context.prompt.rendering import render
from memsvc.context.prompt.thinking import new_context_id
from memsvc.context.searching import search
from memsvc.context.session import records
from memsvc.context.session.history import History
from memsvc.context.session.resuming import ResumedSession
from memsvc.context.session.state import Core, Saved, Shown
from memsvc.context.window.budget import Budget, Keep
from memsvc.context.window.calibration import calibrate, within_reach
from memsvc.context.window.shrink_steps import choose_plan
from memsvc.errors import InvalidInput
from memsvc.facts.pinned import app_facts
from memsvc.llm.formats import FORMATS
from memsvc.llm.messages import Message, Text
from memsvc.profile.sharing import Sent
from memsvc.profile.view import ProfileView
from memsvc.recall.models import Snippet
from memsvc.recall.retrieval import View
from memsvc.recall.service import Recall
from memsvc.store.scope import Scope


class Assembler:
    """One attempt at a context. Making it plans the window, from a snapshot.

    Then come `search` and `finish`, which need no transaction, and `record`, which needs a write.
    """

    def __init__(
        self, session: ResumedSession, profile: ProfileView | None, hash_key: bytes
    ) -> None:
        self.session, self._profile = session, profile
        history, options, state = session.history, session.options, session.state
        instructions = _instructions(session)
        needs = _needs(instructions, history)
        calibration = calibrate(state, history)
        state.calibration = within_reach(calibration, sum(needs.values()), options.budget_tokens)
        self._budget = budget = Budget(session, instructions, profile, hash_key)
        if (plan := choose_plan(budget)) is None:
            raise _too_small(needs, options.budget_tokens)
        self._plan = plan
        sent = [*budget.resizer.held(plan.window), *history.discarded]
        self._sent_ids = session.undone_ids | {entry.id for entry in sent}

        keeps_opening = budget.keeps_opening(plan)
        self._core = state.core if keeps_opening else None
        self._opening = budget.opening.last if keeps_opening else budget.opening.write(plan.window)
        self.summary = budget.opening.summary(plan.window)
        # The core is chosen at a session's first turn, and again whenever the opening changes.
        must_wait = keeps_opening and history.in_loop
        self.has_new_core = bool(profile and not self._core and not must_wait)
        if profile and self.has_new_core:
            self._core = Core()
            if (tokens := budget.core_tokens(plan, self._opening)) > 0:
                ids = profile.choose_core(tokens, self._sent_ids)
                self._core = Core(ids, profile.scope.version)
            self._opening = budget.opening.with_core(self._core, self._opening)
        self.must_search = bool(profile and session.turns and session.shown_snippets is None)

    def search(self, recall: Recall, view: View) -> Sequence[Snippet]:
        assert self._profile
        session, core, bare = self.session, self._core or Core(), self._lay_out(())
        sent = Sent(
            message_ids=self._sent_ids,
            core_ids=core.ids,
            core=bare.shown("profile"),
            core_tokens=sum(s.message.tokens for s in self._opening if s.part == "profile"),
            core_as_of=core.as_of,
            value_message_ids=[fact.message_id for fact in bare.shown("facts")],
        )
        room = self._snippet_room(bare)
        return search(recall, view, self._profile, session.turns, session.options, sent, room)

    def finish(self, found: Sequence[Snippet]) -> Context:
        """`found` is the result of `search`, if there was one to run."""
        budget, window, state = self._budget, self._plan.window, self.session.state
        history, options, layout = budget.history, budget.options, budget.layout
        if budget.snippets and self._plan.keep == Keep.SNIPPETS and not self.has_new_core:
            draft = self._lay_out(budget.snippets)
        else:
            draft = self._with_snippets(self.session.shown_snippets or found)
        self._draft = draft
        if rewrite := reporting.rewrite_cause(state.window, self._plan):
            state.calibration = replace(state.calibration, measured_tokens=0)
        if prefix := layout.prefix_hash():
            prefix.add(*draft.slots)
        return Context(
            context_id=new_context_id(prefix.hexdigest() if prefix else "0", history.last_seq),
            request=render(draft, layout),
            parts=reporting.parts(layout.instructions, draft),
            tokens=reporting.tokens(layout.instructions, draft, state.calibration),
            edits=reporting.edits(history, window, draft),
            warnings=reporting.warnings(history, options, window, draft),
            rewrite=rewrite,
        )

    def record(self, scope: Scope, context: Context, summary_id: int | None) -> None:
        """Stores what the finished context showed, and the state that the next one starts from."""
        session, draft, window = self.session, self._draft, self._plan.window
        history, options, state = session.history, session.options, session.state
        session_id, seq = session.write.session.id, history.last_seq
        earlier = session.shown or Shown()

        snippets = [each for slot in draft.turn_blocks for each in slot.shows]
        earlier_id = earlier.snippets_id if snippets == session.shown_snippets else 0
        row_id = records.add_context(scope, session_id, seq, context, options, earlier_id)
        core = [each for slot in self._opening if slot.part == "profile" for each in slot.shows]
        new = (core if self.has_new_core else (), () if earlier_id else snippets)
        records.add_snippets(scope, session_id, seq, row_id, *new)
        as_of = earlier.as_of if window.facts_before == state.window.facts_before else 0
        shown = Shown(as_of or scope.version, summary_id, earlier_id or row_id, session.search_hash)

        estimate = self._budget.layout.instructions.tokens + draft.tokens
        doubled = estimate.bit_length() > state.estimate_tokens.bit_length()
        needs_count = FORMATS[options.format].counts_tokens and (doubled or bool(context.rewrite))
        state.window, state.core = window, self._core
        state.seq, state.estimate_tokens = seq, estimate
        state.stale_thinking = frozenset(draft.stale_thinking)
        if not history.in_loop:
            state.requested_seq = history.requested_seq
        records.save(scope, session_id, Saved(state, shown), needs_count=needs_count)

    def _snippet_room(self, bare: Draft) -> int:
        """`bare` is the request with nothing recalled beside its turn."""
        budget = self._budget
        spare = budget.room_tokens - bare.tokens
        # Tool results will need room too, or the next step would have to rewrite.
        if budget.options.tools or budget.history.in_loop:
            spare = min(spare, max(spare // 3, budget.reserve_tokens))
        return min(spare, budget.options.snippet_tokens or spare)

    def _with_snippets(self, found: Sequence[Snippet]) -> Draft:
        """Fills the room that the window leaves with what it does not already hold."""
        bare = self._lay_out(())
        if not found:
            return bare
        blocks = (b for slot in bare.slots if slot.entry for b in slot.message.blocks)
        said = {block.text for block in blocks if type(block) is Text}
        core_ids = self._core.ids if self._core else ()
        quoted = "".join(slot.message.text for slot in self._opening if slot.part != "profile")
        new = [
            each
            for each in found
            if each.message_id not in self._sent_ids
            and each.text not in said
            and not (each.statement_id and (each.statement_id in core_ids or each.text in quoted))
        ]
        calendar = self._budget.layout.calendar
        return self._lay_out(write_snippets(new, self._snippet_room(bare), calendar))

    def _lay_out(self, snippets: Sequence[Slot]) -> Draft:
        budget, plan = self._budget, self._plan
        draft = budget.lay_out(plan, self._opening, snippets)
        # Thinking that the plan took for invalid can turn out valid, and it has no room.
        is_over = draft.tokens > budget.room_tokens
        if is_over and draft.thinking_tokens > budget.draft(*plan).thinking_tokens:
            return budget.layout.draft(plan.window, self._opening, draft.turn_blocks)
        return draft


def _instructions(session: ResumedSession) -> Instructions:
    transcript, options = session.transcript, session.options
    pinned = app_facts(transcript.scope, transcript.session_id) if options.pins else []
    pinned = [fact for fact in pinned if fact.message_id not in session.undone_ids]
    return Instructions(options, session.history.prompts, pinned)


def _needs(instructions: Instructions, history: History) -> dict[str, int]:
    """The tokens of what must be sent."""
    blocks = history.newest.message.blocks if history.newest else [Text(FILLER)]
    words = [block for block in blocks if isinstance(block, Text)]
    whole = history.newest and len(words) == len(blocks) and history.newest.tokens
    return {
        "the system prompt": instructions.prompt_tokens,
        "the tools": instructions.tools_tokens,
        "the pinned facts": instructions.pinned_tokens,
        "the user's newest message": whole or Message("user", words).tokens,
    }


def _too_small(needs: dict[str, int], budget_tokens: int) -> InvalidInput:
    largest_first = sorted(needs.items(), key=lambda need: -need[1])
    listed = ", ".join(f"{name} {tokens}" for name, tokens in largest_first if tokens)
    return InvalidInput(
        "budget_tokens",
        f"{budget_tokens} tokens cannot hold what must be sent: {listed}. "
        "Raise the budget, or send less.",
    )
