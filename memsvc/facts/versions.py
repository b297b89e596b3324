"""A fact's stored versions, and what they say when read together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from typing import Any

from sqlalchemy import Executable, and_

from memsvc.facts.extract.rules import FactKind
from memsvc.facts.hashes import hash_sentence
from memsvc.store.scope import Scope, select_live, select_stored
from memsvc.store.tables.conversations import messages
from memsvc.store.tables.facts import facts

KEY_PREFIX = "auto-"
"""An extracted fact's key is this and the id of its first row."""


@dataclass(slots=True)
class FactVersion:
    id: int
    session_id: int | None
    key: str
    kind: FactKind
    origin: str
    score: int
    tokens: int
    created_at: datetime
    expires_at: datetime | None = None
    message_id: int | None = None
    seq: int | None = None
    dated_at: datetime | None = None
    """When its source message was written."""
    marks: list[Any] | None = None
    value: str = ""
    source: str | None = None
    """The id that the app knows the source message by."""
    role: str | None = None
    source_session_id: int | None = None


VERSIONS = (
    select_live(facts, *list(facts.c)[1:], *messages.c["public_id", "role", "session_id"])
    .outerjoin(
        messages, and_(messages.c.user_id == facts.c.user_id, messages.c.id == facts.c.message_id)
    )
    .where(facts.c.origin != "removed")
)
"""Narrow it, and hand it to `load_facts`."""
PROMOTED_KEYS = (
    select_stored(facts, facts.c.key)
    .where(facts.c.session_id.is_(None), facts.c.message_id.is_not(None))
    .correlate(None)
)


def load_facts(scope: Scope, statement: Executable, /, **values: Any) -> list[list[FactVersion]]:
    return group_versions(FactVersion(*row) for row in scope.run(statement, **values))


def group_versions(versions: Iterable[FactVersion]) -> list[list[FactVersion]]:
    """Each fact as its versions, oldest first.

    An extracted fact is known by its key alone. Promoting it adds a version of the app's, which
    holds in all sessions and stays the current one though the user says the sentence again.
    """
    by_key: dict[tuple[int | None, str], list[FactVersion]] = {}
    for version in sorted(versions, key=lambda version: (version.origin == "app", version.id)):
        session_id = None if version.message_id else version.session_id
        by_key.setdefault((session_id, version.key), []).append(version)
    return list(by_key.values())


def add_versions(scope: Scope, versions: Iterable[FactVersion]) -> None:
    columns = facts.c.keys()[1:]
    scope.insert(facts, [{name: getattr(each, name) for name in columns} for each in versions])


def background(versions: Sequence[FactVersion]) -> str | None:
    """The user's earlier sentences, where version 0.1 took a later one for their correction."""
    *earlier, current = versions
    if not earlier or current.origin != "rules":
        return None
    sentence = hash_sentence(current.value)
    since_edit = takewhile(lambda each: each.origin == "rules", reversed(earlier))
    said = [each.value for each in since_edit if hash_sentence(each.value) != sentence]
    return " → ".join(dict.fromkeys(reversed(said))) or None
