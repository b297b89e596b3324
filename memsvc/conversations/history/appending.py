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
    presences = merger.compare(session.name, copy)
    last_text = scope.run(_LAST_TEXT, session=session.id).scalar()
    replies = [turn for turn in history.turns(0) if turn.role == "assistant"]
    known = [turn.stop for turn in replies if presences[turn.start] in _KNOWN]
    newest = max((turn.stop for turn in replies if turn.stop < len(copy)), default=0)

    if known:
        # Replies after a known one are another agent's, or the app's own copies of stored ones.
        if known[-1] < newest:
            presences[:newest] = merger.compare(session.name, copy[:newest], by_content=True)
        indexes = [*range(known[-1], len(copy))]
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
