"""The search for snippets and statements. It runs a model, so no transaction is open meanwhile."""

from collections.abc import Sequence

from memsvc.context.options import Options
from memsvc.context.prompt.memory_blocks import FRAME_TOKENS
from memsvc.context.session.history import History
from memsvc.profile.sharing import Room, Sent, share_room
from memsvc.profile.view import ProfileView
from memsvc.recall.models import Snippet
from memsvc.recall.query.turns import is_opening
from memsvc.recall.retrieval import View
from memsvc.recall.service import Recall

_OPENING_TOKENS = 2_000
_LATER_MATCHES, _LATER_TOKENS, _LATER_STATEMENT_TOKENS = 10, 1_200, 500
_MOST_WITH_CORE_TOKENS = 2_400
# Enough for a run of follow-ups to reach the turn that set their topic.
_TURNS = 13
# Of the room for snippets. That gives one and a half times as many messages as will fit.
_TOKENS_PER_CANDIDATE = 40


def search(
    recall: Recall,
    view: View,
    profile: ProfileView,
    turns: Sequence[str],
    options: Options,
    sent: Sent,
    room_tokens: int,
) -> Sequence[Snippet]:
    """What to show beside the last of `turns`, in the room that the rest of the request leaves."""
    k, tokens = options.k, options.snippet_tokens
    statement_tokens = _OPENING_TOKENS
    # None of this is ever cached, so a chat under way gets less than its opening turn.
    if tokens is None and not is_opening(turns):
        statement_tokens = _LATER_STATEMENT_TOKENS
        if k is None:
            k, tokens = _LATER_MATCHES, _LATER_TOKENS
    tokens = tokens or min(_OPENING_TOKENS, _MOST_WITH_CORE_TOKENS - sent.core_tokens)
    tokens = min(tokens, room_tokens) - FRAME_TOKENS * (1 + bool(profile.visible.any()))
    if tokens <= 0:
        return ()
    found = recall.find(
        view,
        turns,
        now=options.now,
        messages=max(min(k or tokens, tokens // _TOKENS_PER_CANDIDATE, 1_000), 1),
        exclude=sent.message_ids,
        metadata=options.metadata,
    )
    return share_room(profile, recall, found, sent, Room(tokens, statement_tokens, k))


def query_turns(history: History, query: str | None) -> list[str]:
    """The user's newest words or `query`, after the turns that came before. Roles alternate."""
    turns: list[str] = [query] if query else []
    for entry in reversed(history.entries):
        wanted = entry.role == "user" or (turns and entry.role == "assistant")
        if wanted and (words := entry.message.words).strip() and [words] != turns:
            in_turn = (entry.role == "user") == (len(turns) % 2 == 0)
            turns += [words] if in_turn else ["", words]
            if len(turns) >= _TURNS:
                break
    return turns[::-1]
