"""Picks a session up where its last context left off, as far as that still holds."""

import hashlib
from collections.abc import Callable
from dataclasses import replace

from memsvc.context.options import Options
from memsvc.context.prompt.server_edits import compaction_of
from memsvc.context.searching import query_turns
from memsvc.context.session import records
from memsvc.context.session.history import History
from memsvc.context.session.loading import load_history
from memsvc.context.session.state import State, Window
from memsvc.conversations.plans import WritePlan
from memsvc.recall.models import Snippet
from memsvc.store.scope import Scope
from memsvc.summaries.transcript import Transcript

_BUDGET_TOLERANCE = 1.25


class ResumedSession:
    """A session as a planned write will leave it, with the state of its last context."""

    def __init__(
        self, scope: Scope, write: WritePlan, options: Options, keyed_hash: Callable[..., bytes]
    ) -> None:
        self.write, self.options = write, options
        session_id, stored_seq = write.session.id, write.before.last_seq if write.before else 0
        kept_seq = stored_seq if write.kept_seq is None else write.kept_seq
        unread = write.returning + write.fresh
        self.transcript = Transcript(scope, session_id, kept_seq, unread, write.facts)
        saved, requested_seq = records.load_saved(scope, session_id)
        self.state, last_window = saved.state, saved.state.window
        _adopt_options(self.state, options)
        self.history, read_seq = self._load()
        self.history.requested_seq = requested_seq if options.summarises else 0
        # The stored messages that this call goes back before.
        goes_back = read_seq < stored_seq
        self.undone_ids = records.ids_after(scope, session_id, read_seq) if goes_back else set()

        # What to recall, and a hash that tells whether a retry would search for the same.
        self.turns = query_turns(self.history, options.query) if options.recalls else []
        asked = (options.k, options.snippet_tokens, options.budget_tokens, options.now.date())
        searched = (*self.turns[-1:], str((asked, options.metadata, scope.epoch)))
        self.search_hash = keyed_hash(*searched)[:12].hex() if self.turns else ""

        # A later step of a tool loop, and a retry, are shown what their turn was shown before.
        history, state, shown = self.history, self.state, saved.turn
        continues = history.in_loop and history.turn_seq <= state.turn_seq < history.last_seq
        repeats = (state.seq, shown.search) == (history.last_seq, self.search_hash) and bool(
            write.retried_seq or not records.has_messages_after(scope, shown.as_of)
        )
        self.shown = shown if (continues or repeats) and state.window is last_window else None
        if not continues:
            state.turn_seq, state.turn_at = history.turn_seq, options.now
        self.shown_snippets: list[Snippet] | None = None
        if self.shown and shown.search and options.recalls:
            found = records.load_snippets(scope, session_id, shown.snippets_id)
            self.shown_snippets = [s for s in found if s.message_id not in self.undone_ids]

    def _load(self) -> tuple[History, int]:
        """The history, and up to which seq the stored messages count."""
        write, state, options, transcript = self.write, self.state, self.options, self.transcript
        history, resent = load_history(transcript, state.window, options), write.write.resent
        if 0 < write.retried_seq < history.last_seq and history.answered and not resent:
            # The turn is asked again as it was asked before, without its answer.
            transcript = replace(transcript, stored_seq=write.retried_seq)
            history = load_history(transcript, state.window, options)
        if write.returning or not _window_stands(state, history, options):
            state.start_over()
            history = load_history(transcript, state.window, options)
        if options.compacts_now:
            history = _without_open_question(history, state.window)
        if resent and resent.history.prompts:
            history.prompts = [each.message.text for each in resent.history.prompts]
        return history, transcript.stored_seq


def _adopt_options(state: State, options: Options) -> None:
    """A window that was shaped for other options, or for far less room, is let go."""
    shaping = f"{options.strategy} {options.format} {options.clearing.model_dump_json()}"
    shaped_by = hashlib.blake2b(shaping.encode(), digest_size=8).hexdigest()
    grown = options.budget_tokens > state.budget_tokens * _BUDGET_TOLERANCE
    if shaped_by != state.plan or (grown and options.early_rewrites):
        state.start_over()
        state.plan, state.budget_tokens = shaped_by, options.budget_tokens
    state.budget_tokens = min(state.budget_tokens, options.budget_tokens)


def _window_stands(state: State, history: History, options: Options) -> bool:
    """Whether erasure, expiry and `after` have left the messages that the window depends on."""
    window = state.window
    if window == Window():
        return True
    if window.compaction:
        entry = history.find(window.compaction)
        if entry is None or not compaction_of(entry, history, options):
            return False
    if history.unloaded_seq:
        return True
    if history.find(state.seq) is None:
        # After going back, a message that was cut or cleared as old may be the newest again.
        replies = (entry.seq for entry in history.entries if entry.role == "assistant")
        edited = max(window.cleared, window.media_from)[0] >= max(replies, default=1)
        if history.newest is None or history.newest.seq in window.cuts or edited:
            return False
    return not window.start or history.find(window.start) is not None


def _without_open_question(history: History, window: Window) -> History:
    """A compaction covers its whole request, and a question not yet answered should stay raw."""
    task = history.task
    if task is None or task is not history.last:
        return history
    earlier = [entry for entry in history.entries if entry.seq < task.seq]
    has_more = any(entry.seq >= max(window.start, history.unloaded_seq + 1) for entry in earlier)
    return replace(history, entries=earlier) if has_more else history
