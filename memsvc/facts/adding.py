"""Decides which extracted facts a session gains: not echoes, and not those that were removed."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from sqlalchemy import bindparam, union_all

from memsvc.facts.extract.messages import ExtractedFact, Extraction, document_of, is_true_quote
from memsvc.facts.extract.rules import SCORES, FactKind, Finding
from memsvc.facts.hashes import FactHashes
from memsvc.facts.versions import KEY_PREFIX, FactVersion, add_versions
from memsvc.store.expressions import among
from memsvc.store.messages import StoredMessage, messages_after
from memsvc.store.scope import Scope, select_live
from memsvc.store.tables.facts import facts

Sourced = tuple[StoredMessage, ExtractedFact]

_RECENT_FACTS = 50
_MOST_REPEATS = 3
_MODEL_PENALTY = 15

_EXTRACTED = select_live(facts, *facts.c["id", "key", "marks", "origin"]).where(
    facts.c.session_id == bindparam("session_id"), facts.c.seq.is_not(None)
)
_RECENT_OR_REMOVED = union_all(
    _EXTRACTED.order_by(facts.c.seq.desc()).limit(_RECENT_FACTS).subquery().select(),
    _EXTRACTED.where(facts.c.origin == "removed"),
)
_IN_MESSAGES = select_live(facts, facts.c.message_id, facts.c.value, facts.c.origin).where(
    among(facts.c.message_id, "ids")
)


def choose_facts(
    scope: Scope, new: Sequence[tuple[StoredMessage, Extraction]]
) -> list[FactVersion]:
    """The rows that a session's new messages add. This only reads, and takes ids from `scope`."""
    found: list[Sourced] = []
    before: list[StoredMessage] = []
    for message, (candidates, if_pasted) in new:
        if if_pasted is not None:
            before = before or messages_after(scope, message.session_id, message.seq - 2, limit=1)
            if before and document_of(message, before[0]) == "asked_for":
                candidates = if_pasted
        found += ((message, each) for each in candidates)
        before = [message]
    return list(_new_versions(scope, found, "rules")) if found else []


def pin_quotes(scope: Scope, quotes: Iterable[tuple[StoredMessage, FactKind, str]]) -> None:
    """Pins what a model picked out of one session, if it really stands there."""
    checked = [quote for quote in quotes if is_true_quote(*quote)]
    pinned = scope.run(_IN_MESSAGES, ids=[message.id for message, _, _ in checked]).all()
    found = [
        (message, ExtractedFact.of(Finding(value, kind, SCORES[kind] - _MODEL_PENALTY)))
        for message, kind, value in checked
        # What the app has removed or reworded, a model must not bring back in other words.
        if not any(
            row.message_id == message.id
            and (row.origin in ("removed", "edit") or value in row.value or row.value in value)
            for row in pinned
        )
    ]
    add_versions(scope, _new_versions(scope, found, "model") if found else ())


class _SessionFacts:
    """What a session's recent and removed facts say."""

    def __init__(self) -> None:
        self.keys: dict[int, str] = {}
        self.removed: set[int] = set()
        self.values: set[int] = set()
        self.times_said: Counter[int] = Counter()
        self.last_said: int | None = None

    def add(self, key: str, origin: str, hashes: FactHashes) -> None:
        self.keys[hashes.sentence] = key
        self.values.update(hashes.values)
        self.times_said[hashes.sentence] += 1
        self.last_said = hashes.sentence
        if origin == "removed":
            self.removed.add(hashes.sentence)

    def has(self, hashes: FactHashes, *, first_hand: bool) -> bool:
        sentence = hashes.sentence
        # The user's own words count again, but a reply or a paste is often only an echo.
        if first_hand:
            refrain = sentence == self.last_said and self.times_said[sentence] >= _MOST_REPEATS
            return refrain or sentence in self.removed
        return sentence in self.keys or (bool(hashes.values) and self.values >= {*hashes.values})


def _new_versions(scope: Scope, found: Sequence[Sourced], origin: str) -> Iterator[FactVersion]:
    known = _SessionFacts()
    for row in sorted(scope.run(_RECENT_OR_REMOVED, session_id=found[0][0].session_id)):
        known.add(row.key, row.origin, FactHashes.load(row.marks))
    for message, (finding, tokens, hashes) in found:
        if known.has(hashes, first_hand=finding.first_hand):
            continue
        row_id = scope.next_id()
        # A repeat is a version, so that the fact outlives the erasure of either message.
        key = known.keys.get(hashes.sentence, f"{KEY_PREFIX}{row_id}")
        known.add(key, origin, hashes)
        yield (
            FactVersion(
                id=row_id,
                session_id=message.session_id,
                key=key,
                kind=finding.kind,
                origin=origin,
                score=finding.score,
                tokens=tokens,
                created_at=message.created_at,
                message_id=message.id,
                seq=message.seq,
                dated_at=message.created_at,
                marks=list(hashes),
                value=finding.value,
                source=message.public_id,
                role=message.role,
            )
        )
