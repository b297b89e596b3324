"""What an export says of a session besides its messages: its privacy and its branches."""

from collections.abc import Iterator
from typing import Literal, Self

from pydantic import Field
from sqlalchemy import bindparam

from memsvc.conversations.branches import Tree, parents
from memsvc.erasure.privacy import make_private
from memsvc.export.base import Describe, Line, RunningImport
from memsvc.schema import Id
from memsvc.store.messages import MESSAGES, find_session, open_session
from memsvc.store.scope import AnyRow, Scope, select_stored, update_own
from memsvc.store.tables.conversations import inactive_messages, messages, sessions

_IN_SESSION = messages.c.session_id == bindparam("session")
_LAST_ACTIVE = (
    MESSAGES.with_only_columns(messages.c.public_id)
    .where(_IN_SESSION)
    .order_by(messages.c.seq.desc())
    .limit(1)
)
_STORED = select_stored(messages, *messages.c["public_id", "seq", "id"]).where(_IN_SESSION)
_UPDATE = update_own(sessions).where(sessions.c.name == bindparam("session"))


class SessionLine(Line):
    ROWS = select_stored(sessions, sessions.c.name).where(
        sessions.c.private | sessions.c.forks.is_not(None)
    )
    ORDER = (sessions.c.id,)

    type: Literal["session"]
    session: Id
    private: bool = False
    parents: dict[Id, Id | None] = Field(default_factory=dict)
    """For the messages that do not follow the one before them. None is the session's start."""
    head: Id | None = None
    """The last message of the active branch."""

    @classmethod
    def describer(cls, scope: Scope) -> Describe:
        def describe(row: AnyRow) -> Line | None:
            session = find_session(scope, row.name)
            assert session is not None
            tree = parents(scope, session)
            if not (tree or session.private):
                return None
            before = zip(tree, [None, *tree], strict=False)
            return cls.model_construct(
                type="session",
                session=row.name,
                private=session.private,
                parents={id: tree[id] for id, last in before if tree[id] != last},
                head=scope.run(_LAST_ACTIVE, session=session.id).scalar(),
            )

        return describe

    @classmethod
    def restore(cls, run: RunningImport, lines: Iterator[tuple[str, Self]]) -> int:
        count = 0
        for _, line in lines:
            with run.writing() as scope:
                version = scope.version
                if line.private:
                    # A session without messages is opened too, unless it or its user was erased.
                    if not run.marks.is_session_erased(scope.connection, line.session):
                        open_session(scope, line.session)
                    make_private(scope, run.marks, [line.session])
                line._restore_branches(scope)
                count += scope.version > version
        return count

    def _restore_branches(self, scope: Scope) -> None:
        """Only for a session that has never branched in this store."""
        session = find_session(scope, self.session)
        if session is None or session.forks is not None:
            return
        rows = scope.run(_STORED, session=session.id).all()
        seqs = {None: 0} | {row.public_id: row.seq for row in rows}
        forks = [[seqs[id], seqs.get(to, 0)] for id, to in self.parents.items() if id in seqs]
        session.forks = [(seq, parent) for seq, parent in forks if parent < seq]
        tree, head = Tree(session), seqs.get(self.head, session.last_seq)
        if not (session.forks or (self.head and head < session.last_seq)):
            return
        scope.next_id()
        scope.run(_UPDATE, session=self.session, forks=tree.forks_with_head(head))
        active = set()
        while head:
            active.add(head)
            head = tree.parent(head)
        left = [{"message_id": row.id} for row in rows if row.seq not in active]
        scope.insert(inactive_messages, left)
