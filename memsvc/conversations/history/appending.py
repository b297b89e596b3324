"""`history: "append"`: what to store of an agent's own list of messages.

That list may be the whole conversation, only its end, or examples followed by the newest turn.
"""

from sqlalchemy import bindparam

from memsvc.conversations.history.matching import HistoryMatch
from memsvc.conversations.history.merging import Merger, Presence
from memsvc.conversations.history.sent import SentHistory
from memsvc.store.database import Database
from memsvc.store.messages import StoredSession
from memsvc.store.scope import Scope, select_live
from memsvc.store.tables.conversations import messages

_LAST_TEXT = (
    select_live(messages, messages.c.text)
    .where(messages.c.session_id == bindparam("session"))
    .order_by(messages.c.seq.desc())
    .limit(1)
)
_KNOWN = (Presence.STORED, Presence.ERASED)


def find_appended(
    database: Database, scope: Scope, session: StoredSession, history: SentHistory
) -> list[int]:
    """The indexes of the messages to store at the session's end."""
    copy = [history.at(index) for index in range(len(history))]
    merger = Merger(database, scope)
    presences = merger.compare_ids(session.name, copy)
    last_text = scope.run(_LAST_TEXT, session=session.id).scalar()
    replies = [index for index, each in enumerate(copy) if each.message.role == "assistant"]
    known = max((index + 1 for index in replies if presences[index] in _KNOWN), default=0)
    # Where the newest turn begins. If the list ends with its reply, that is part of it.
    ends = (turn.stop for turn in history.turns(0) if turn.role == "assistant")
    newest = max((stop for stop in ends if stop < len(copy)), default=0)

    if known:
        if known < newest:
            # These are another agent's turns, or the app's own copies of stored ones.
            between, since_id = copy[known:newest], copy[known - 1].envelope.id
            presences[known:newest] = merger.compare_contents(session.name, between, since_id)
        indexes = [*range(known, len(copy))]
    elif last_text is None and newest:
        match = HistoryMatch(database, scope, session, history.first(newest))
        indexes = [*match.find_new()[0], *range(newest, len(copy))]
    else:
        # Earlier turns that a session under way does not know are the app's copy, or examples.
        indexes = [*range(max(newest, len(history.prompts) if session.last_seq else 0), len(copy))]

    # An agent that goes back to a turn that has been answered asks it again.
    is_replay = presences[-1] is Presence.STORED and copy[-1].message.text != last_text
    asked = range(newest, len(copy)) if is_replay and history.batch.ASKS_MODEL else ()
    return [
        index
        for index in indexes
        if presences[index] not in _KNOWN
        or (index in asked and presences[index] is Presence.STORED)
    ]
