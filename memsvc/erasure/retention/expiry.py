"""What has expired for one user. Reads hide it already; this erases it."""

from sqlalchemy import Select, bindparam, func, select

from memsvc.erasure.facts import VERSIONS, erase_versions
from memsvc.erasure.transaction import MESSAGE_NAMES, SESSIONS, Erasure
from memsvc.erasure.users import hide_user
from memsvc.store.expressions import among
from memsvc.store.scope import NOBODY, Scope, select_stored, unexpired
from memsvc.store.tables.conversations import messages, sessions
from memsvc.store.tables.facts import facts
from memsvc.store.tables.tenants import users

BATCH_MESSAGES = 2_000

_OLD_MESSAGES = select_stored(messages, messages.c.id).where(
    messages.c.created_at < bindparam("scope_cutoff")
)
_OLD_FACTS = VERSIONS.where(~unexpired(facts))
_LIVE_MESSAGES = select_stored(messages, messages.c.id).where(unexpired(messages))
_LIVE_FACTS = select_stored(facts, facts.c.id).where(unexpired(facts), facts.c.origin != "removed")
# A private session stays, or the next message in it would not be private.
_EMPTY_SESSIONS = SESSIONS.where(
    ~sessions.c.private,
    ~_LIVE_MESSAGES.where(messages.c.session_id == sessions.c.id).exists(),
    ~_LIVE_FACTS.where(facts.c.session_id == sessions.c.id).exists(),
)
# A user with settings stays: they may have been made ahead of the first message.
_EMPTY_USER = select(users.c.id).where(
    users.c.id == bindparam("scope_user"),
    users.c.retention.is_(None),
    users.c.timezone.is_(None),
    ~SESSIONS.where(sessions.c.private).exists(),
    ~_LIVE_MESSAGES.exists(),
    ~_LIVE_FACTS.exists(),
)


def _counting(**rows: Select[*tuple[object, ...]]) -> Select[*tuple[int, ...]]:
    counts = {name: select(func.count()).select_from(of.subquery()) for name, of in rows.items()}
    return select(*(count.scalar_subquery().label(name) for name, count in counts.items()))


_EXPIRED = _counting(
    users=_EMPTY_USER, sessions=_EMPTY_SESSIONS, messages=_OLD_MESSAGES, facts=_OLD_FACTS
)
_EVERYTHING = _counting(sessions=SESSIONS, messages=MESSAGE_NAMES, facts=VERSIONS)


def count_expired(scope: Scope) -> dict[str, int]:
    """The `Counts` of users, sessions, messages and facts that are due. Empty if none is."""
    if scope.retention.legal_hold:
        return {}
    if scope.lapsed:
        return {"users": 1} | scope.run(_EVERYTHING).one()._asdict()
    return {name: count for name, count in scope.run(_EXPIRED).one()._asdict().items() if count}


def erase_expired(erasure: Erasure) -> bool:
    """Erase one batch, judged by the periods as they are under the user's lock. True if last.

    A user who is to go whole is only hidden.
    """
    scope = erasure.scope
    if scope.retention.legal_hold or scope.user_id == NOBODY:
        return True
    if not scope.lapsed:
        oldest = _OLD_MESSAGES.order_by(messages.c.created_at).limit(BATCH_MESSAGES)
        erasure.messages(among(messages.c.id, scope.run(oldest).scalars()))
        if erasure.counts["messages"] == BATCH_MESSAGES:
            erasure.record("retention")
            return False
        erase_versions(erasure, ~unexpired(facts))
        erasure.empty_sessions({row.id: row.name for row in scope.run(_EMPTY_SESSIONS)})
    if scope.lapsed or scope.run(_EMPTY_USER).first():
        hide_user(erasure, "retention")
    elif erasure.counts.total():
        erasure.record("retention")
    return True
