"""Pinning, listing, editing and promoting facts."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import bindparam, func, or_

from memsvc import limits
from memsvc.erasure.derived import SUMMARIES
from memsvc.erasure.transaction import SESSIONS
from memsvc.erasure.write_guards import WriteGuards
from memsvc.errors import InvalidInput, NotFound, PreconditionFailed
from memsvc.facts.hashes import FactHashes
from memsvc.facts.models import Fact, FactHistory, FactInput, FactPage, FactQuery, FactSource
from memsvc.facts.versions import (
    KEY_PREFIX,
    PROMOTED_KEYS,
    VERSIONS,
    FactVersion,
    add_versions,
    background,
    load_facts,
)
from memsvc.llm.tokens import estimate_text
from memsvc.store.database import Database
from memsvc.store.expressions import among
from memsvc.store.messages import find_session, open_session
from memsvc.store.scope import Scope, UserRef, delete_own, select_live, update_own
from memsvc.store.tables.conversations import sessions
from memsvc.store.tables.facts import facts

_EDITED_SCORE = 100

_BY_KEY = VERSIONS.where(facts.c.key == bindparam("key"))
_BY_KEYS = VERSIONS.where(among(facts.c.key, "keys"))
_THESE = among(facts.c.id, "ids")
_DELETE = delete_own(facts).where(_THESE)
_UPDATE = update_own(facts).where(_THESE)
_PINNED_BY_APP = select_live(facts, func.count(facts.c.key.distinct())).where(
    facts.c.session_id.is_not_distinct_from(bindparam("session_id")), facts.c.origin == "app"
)
_SESSION_NAMES = SESSIONS.where(among(sessions.c.id, "ids"))


class Facts:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._guards = WriteGuards(database)

    def put(self, user: UserRef, key: str, fact: FactInput, *, exists: bool | None = None) -> Fact:
        """Pins a fact, or edits the one that has this key. The old value joins its history.

        With `exists`, it does only the one or the other.
        """
        with self._guards.writing(user) as scope:
            if fact.expires_at and fact.expires_at <= scope.now:
                raise InvalidInput("expires_at", "must be in the future")
            session_id = open_session(scope, fact.session).id if fact.session else None
            self._guards.erase_expired_fact(scope, key)
            versions = _find(scope, key, session_id)
            if exists and not versions:
                raise PreconditionFailed(f"There is no fact {key!r}. It or its user may be erased.")
            if exists is False and versions:
                raise PreconditionFailed(f"There is already a fact {key!r}.")
            old = versions[-1] if versions else _blank(scope, key, session_id)
            new = replace(old, value=fact.value, kind=fact.kind or old.kind)
            if new != old:
                versions = _add_version(scope, versions, new)
            if fact.expires_at != old.expires_at:
                ids = [version.id for version in versions]
                scope.run(_UPDATE, ids=ids, expires_at=fact.expires_at)
            if old.message_id and (new != old or fact.expires_at):
                _drop_summaries(scope, versions)
            return _describe(scope, [_find(scope, key, session_id)])[0]

    def promote(self, user: UserRef, key: str, session: str | None = None) -> Fact:
        """Makes a session's fact the user's. An extracted one still leaves with its source."""
        with self._guards.writing(user) as scope:
            self._guards.erase_expired_fact(scope, key)
            versions = _require(scope, key, session)
            if versions[-1].session_id is not None:
                _promote(scope, versions)
            return _describe(scope, [_find(scope, key, None)])[0]

    def history(self, user: UserRef, key: str, session: str | None = None) -> FactHistory:
        with self._database.reading(user) as scope:
            versions = _require(scope, key, session)
            stages = [versions[: count + 1] for count in range(len(versions))]
            return FactHistory(versions=_describe(scope, stages))

    def get(self, user: UserRef, key: str, session: str | None = None) -> Fact:
        with self._database.reading(user) as scope:
            return _describe(scope, [_require(scope, key, session)])[0]

    def list(self, user: UserRef, query: FactQuery | None = None) -> FactPage:
        with self._database.reading(user) as scope:
            return _page(scope, query or FactQuery())


def _page(scope: Scope, query: FactQuery) -> FactPage:
    first_id = func.min(facts.c.id)
    statement = (
        select_live(facts, first_id, facts.c.key)
        .where(facts.c.origin != "removed")
        .where((facts.c.origin == "app") | facts.c.key.not_in(PROMOTED_KEYS))
        .group_by(facts.c.session_id, facts.c.key)
        .having(first_id > query.cursor)
        .order_by(first_id)
        .limit(query.limit + 1)
    )
    if query.session:
        session = find_session(scope, query.session)
        in_session = facts.c.session_id == (session and session.id)
        statement = statement.where(or_(facts.c.session_id.is_(None), in_session))
    if query.origin:
        by_app = facts.c.origin == "app"
        statement = statement.where(by_app if query.origin == "app" else ~by_app)
    rows = scope.run(statement).all()
    keys = {row[0]: row.key for row in rows[: query.limit]}
    found = load_facts(scope, _BY_KEYS, keys=[*keys.values()])
    by_id = {version.id: versions for versions in found for version in versions}
    more = len(rows) > query.limit
    return FactPage(
        facts=_describe(scope, [by_id[first] for first in keys]),
        next=str(max(keys)) if more else None,
    )


def _find(scope: Scope, key: str, session_id: int | None) -> list[FactVersion]:
    """The fact of that key and session. An extracted fact is also found by its key alone."""
    for versions in load_facts(scope, _BY_KEY, key=key):
        if versions[0].session_id == session_id or (versions[0].message_id and not session_id):
            return versions
    return []


def _require(scope: Scope, key: str, session_name: str | None) -> list[FactVersion]:
    if session_name:
        session = find_session(scope, session_name)
        versions = _find(scope, key, session.id) if session else []
    else:
        versions = _find(scope, key, None)
    if not versions:
        hint = "" if session_name else " If it was pinned for a session, name that with ?session=."
        raise NotFound(f"There is no fact {key!r}.{hint}")
    return versions


def _promote(scope: Scope, versions: list[FactVersion]) -> None:
    current = versions[-1]
    promoted = replace(current, session_id=None, origin="app", marks=None)
    replaced = [] if current.message_id else _find(scope, current.key, None)
    if not replaced:
        _check_room(scope, None)
    if current.message_id:
        _add_version(scope, versions, promoted)
        _drop_summaries(scope, versions)
        return
    ids = [version.id for version in replaced + versions]
    scope.run(_UPDATE, ids=ids, session_id=None, expires_at=current.expires_at)
    if replaced and replaced[-1].id > current.id:
        _add_version(scope, _find(scope, current.key, None), promoted)
    # An older backup has the fact in its session, so erasing it must name that session too.
    add_versions(scope, [replace(current, id=scope.next_id(), origin="removed", value="")])


def _drop_summaries(scope: Scope, versions: list[FactVersion]) -> None:
    """Those that cover an extracted fact's messages are written anew when they are next needed."""
    sources = [each.message_id for each in versions if each.message_id]
    scope.run(delete_own(SUMMARIES.table).where(SUMMARIES.made_from(sources)))


def _blank(scope: Scope, key: str, session_id: int | None) -> FactVersion:
    """What the first version of an app's fact starts from."""
    if key.startswith(KEY_PREFIX) and key.removeprefix(KEY_PREFIX).isdigit():
        raise InvalidInput("key", f"there is no such fact, and {KEY_PREFIX}N names extracted facts")
    _check_room(scope, session_id)
    return FactVersion(0, session_id, key, "value", "app", score=0, tokens=0, created_at=scope.now)


def _check_room(scope: Scope, session_id: int | None) -> None:
    if scope.run(_PINNED_BY_APP, session_id=session_id).scalar_one() >= limits.FACTS_PER_USER:
        raise InvalidInput(
            "key", f"at most {limits.FACTS_PER_USER} facts can be pinned. Remove one."
        )


def _add_version(scope: Scope, earlier: list[FactVersion], new: FactVersion) -> list[FactVersion]:
    new = replace(new, id=scope.next_id(), tokens=estimate_text(new.value), created_at=scope.now)
    if new.origin == "app":
        # Every context reads these rows, so a fact that changes often must not pile them up.
        own = [each.id for each in earlier if each.origin == "app"]
        scope.run(_DELETE, ids=own[: 1 - limits.FACT_VERSIONS])
    else:
        new = replace(new, origin="edit", score=_EDITED_SCORE, marks=list(FactHashes.of(new.value)))
    add_versions(scope, [new])
    return [*earlier, new]


def _describe(scope: Scope, found: Sequence[list[FactVersion]]) -> list[Fact]:
    latest = [versions[-1] for versions in found]
    ids = {id for each in latest for id in (each.session_id, each.source_session_id) if id}
    names = {row.id: row.name for row in scope.run(_SESSION_NAMES, ids=list(ids))}
    return [
        Fact(
            key=fact.key,
            value=fact.value,
            kind=fact.kind,
            session=names.get(fact.session_id),
            origin=fact.origin,
            source=FactSource(session=names[fact.source_session_id], id=fact.source, role=fact.role)
            if fact.source
            else None,
            background=background(versions),
            version=len(versions),
            created_at=fact.created_at,
            expires_at=fact.expires_at,
        )
        for versions, fact in zip(found, latest, strict=True)
    ]
