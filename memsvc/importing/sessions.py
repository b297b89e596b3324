"""Finds the session of a conversation that its file does not name.

Such a session is named after its opening. Another conversation with the same opening is named
after its messages up to the first that differs. So a longer copy of a chat joins the stored
one, while two chats that both begin with "hello" stay apart.
"""

from memsvc.conversations.history.merging import Merger
from memsvc.importing.ids import MADE_ID_PREFIX
from memsvc.importing.reading import FileConversation
from memsvc.store.expressions import among
from memsvc.store.scope import Scope, select_stored
from memsvc.store.tables.conversations import sessions

_EXISTING = select_stored(sessions, sessions.c.name).where(among(sessions.c.name, "names"))


def find_session_name(scope: Scope, merger: Merger, conversation: FileConversation) -> str:
    if not conversation.prefixes:
        return conversation.session
    names = [prefix.session for prefix in conversation.prefixes]
    ids = [prefix.last_id for prefix in conversation.prefixes]
    used = set(scope.run(_EXISTING, names=names).scalars())
    used.update(name for name, _ in merger.erased(conversation.prefixes))
    start = max((index for index, name in enumerate(names) if name in used), default=None)
    if start is None:
        # Many conversations share their instructions.
        spoken = (each for each in conversation.messages if each.message.role != "system")
        return names[next((ids.index(each.envelope.id or "") for each in spoken), 0)]

    name = names[start]
    stored = merger.stored_ids(name)
    met = stored | {id for _, id in merger.erased([(name, id) for id in ids])}
    shared = max((index for index, id in enumerate(ids) if id in met), default=start)
    # What the app has added to the session since is no sign of another conversation.
    made = ids[start].startswith(MADE_ID_PREFIX)
    went_another_way = any(id.startswith(MADE_ID_PREFIX) == made for id in stored - set(ids))
    return names[shared + 1] if went_another_way and shared + 1 < len(ids) else name
