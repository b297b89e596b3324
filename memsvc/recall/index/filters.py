"""Which rows of an index a search may return."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from memsvc.recall.chunks import find_tags
from memsvc.recall.index.arrays import Mask, rows_among
from memsvc.recall.index.base import Index
from memsvc.recall.index.loading import role_code
from memsvc.store.visibility import Visibility
from memsvc.text.terms import hash_terms

_ROLES = {"user", "assistant", "tool", "system"}


@dataclass(frozen=True, slots=True)
class Filters:
    session_id: int | None = None
    roles: Collection[str] = ()
    since: datetime | None = None
    until: datetime | None = None
    metadata: Mapping[str, Any] | None = None
    exclude: Collection[int] = ()
    """The ids of messages to treat as if they had never been written."""

    def visible(self, index: Index, cutoff: datetime, visibility: Visibility) -> Mask:
        """The rows that may bear on the ranking."""
        visible: Mask = index["seconds"] >= cutoff.timestamp()
        if visibility.only_session is not None:
            visible &= index["session_id"] == visibility.only_session
        for column, hidden in (
            ("session_id", [*visibility.hidden_sessions]),
            ("message_id", [*visibility.hidden_messages, *self.exclude]),
        ):
            visible[rows_among(index[column], hidden)] = False
        return visible

    def eligible(self, index: Index, visible: Mask) -> Mask:
        """The rows that may be results."""
        eligible = visible.copy()
        if self.session_id is not None:
            eligible &= index["session_id"] == self.session_id
        for role in _ROLES.difference(self.roles) if self.roles else ():
            eligible &= index["role"] != role_code(role)
        if self.since:
            eligible &= index["seconds"] >= self.since.timestamp()
        if self.until:
            eligible &= index["seconds"] <= self.until.timestamp()
        for tag in find_tags(self.metadata):
            eligible &= index.tags.holding(hash_terms([tag]), len(eligible))
        return eligible

    def confirm(self, metadata: Mapping[str, Any] | None) -> bool:
        """The index knows metadata by short hashes only, which can collide."""
        return not self.metadata or set(find_tags(self.metadata)) <= set(find_tags(metadata))
