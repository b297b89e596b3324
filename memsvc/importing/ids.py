"""Ids for what a file leaves unnamed. They follow from content, so a second run finds them.

Stored messages and the tombstones of erased ones carry these ids, so they must never change.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from datetime import UTC
from typing import Any, NamedTuple

from memsvc import limits
from memsvc.importing.sources.drafts import MessageDraft
from memsvc.llm.messages import Json

MADE_ID_PREFIX = "imp-"
_CONTROLS = re.compile(r"[\x00-\x1f\x7f]")
_ENCODER = json.JSONEncoder(sort_keys=True)


class Prefix(NamedTuple):
    """A conversation up to one of its messages."""

    session: str
    """A name that stands for all of that."""
    last_id: str


def usable_id(label: str) -> str:
    """`label`, or if it cannot be an id, a similar one that no other label gets."""
    similar = _CONTROLS.sub(" ", label).replace("/", "-")[: limits.ID_CHARACTERS]
    if similar == label and label not in (".", ".."):
        return label
    return f"{similar[:200]}-{_hash(label)[:8]}"


def message_ids(drafts: Sequence[MessageDraft], *, from_start: bool) -> list[str]:
    """With `from_start`, an undated message's id also follows from the messages before it."""
    ids: list[str] = []
    first_with_id: dict[str, MessageDraft] = {}
    repeats: Counter[str] = Counter()
    for draft in drafts:
        body, written = draft.body, draft.written
        # A column of ids that repeat names something other than messages.
        if draft.id:
            first = first_with_id.setdefault(draft.id, draft)
            if (first.body, first.written) == (body, written):
                ids.append(usable_id(draft.id))
                continue
        content = _stable_part({key: body[key] for key in body.keys() - {"metadata"}})
        if written:
            # To the minute, since a spreadsheet drops the seconds when it saves.
            moment = written.astimezone(UTC) if written.tzinfo else written
            digest = _hash(content, f"{moment:%Y%m%d%H%M}")
        else:
            digest = _hash(content, ids[-1] if ids and from_start else "")
        repeats[digest] += 1
        ids.append(MADE_ID_PREFIX + _hash(digest, repeats[digest]))
    return ids


def name_prefixes(bodies: Sequence[Json], ids: Sequence[str], copy: int) -> list[Prefix]:
    prefixes, digest = [], _hash(copy)
    for body, public_id in zip(bodies, ids, strict=True):
        # The file's own ids may be no more than 1, 2, 3.
        content = None if public_id.startswith(MADE_ID_PREFIX) else _stable_part(body)
        digest = _hash(digest, public_id, content)
        prefixes.append(Prefix(f"chat-{digest}", public_id))
    return prefixes


def _stable_part(value: Any) -> Any:
    """Without what a client changes when it sends a message again."""
    if isinstance(value, dict):
        kept = (key for key in value if value[key] is not None and key != "cache_control")
        return {key: _stable_part(value[key]) for key in kept}
    return [_stable_part(each) for each in value] if isinstance(value, list) else value


def _hash(*parts: Any) -> str:
    return hashlib.blake2b(_ENCODER.encode(parts).encode(), digest_size=8).hexdigest()
