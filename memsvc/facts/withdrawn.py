"""The facts of a session that were removed, edited or promoted, and that no summary may repeat."""

from dataclasses import dataclass, field

from sqlalchemy import bindparam, select

from memsvc.facts.extract.messages import document_of, words_of
from memsvc.facts.extract.rules import find_facts
from memsvc.facts.hashes import FactHashes, hash_sentence
from memsvc.facts.versions import PROMOTED_KEYS
from memsvc.store.messages import StoredMessage
from memsvc.store.scope import Scope, owned, select_live
from memsvc.store.tables.facts import facts

_IN_RANGE = (
    facts.c.session_id == bindparam("session"),
    facts.c.seq.between(bindparam("first_seq"), bindparam("last_seq")),
)
_KEYS = select(facts.c.key).where(owned(facts), facts.c.origin.in_(("removed", "edit")), *_IN_RANGE)
_PROMOTED = facts.c.key.in_(PROMOTED_KEYS)
_VERSIONS = (
    select_live(facts, *facts.c["key", "origin", "marks", "seq"], _PROMOTED.label("promoted"))
    .where(facts.c.key.in_(_KEYS) | _PROMOTED, *_IN_RANGE)
    .order_by(facts.c.id)
)


@dataclass(slots=True)
class Withdrawn:
    sentences: set[int] = field(default_factory=set)
    values: set[int] = field(default_factory=set)
    seqs: set[int] = field(default_factory=set)
    """Of the messages that they came from."""

    def passages_in(self, message: StoredMessage) -> list[str]:
        if message.seq not in self.seqs:
            return []
        found = find_facts(message.role, words_of(message), document_of(message, None))
        return [each.value for each in found if hash_sentence(each.value) in self.sentences]

    def is_repeated_in(self, line: str) -> bool:
        """Whether `line` is such a fact, or gives one of its values."""
        if not self.seqs:
            return False
        said = FactHashes.of(line)
        return said.sentence in self.sentences or not self.values.isdisjoint(said.values)


def find_withdrawn(scope: Scope, session_id: int, last_seq: int, first_seq: int = 1) -> Withdrawn:
    rows = scope.run(_VERSIONS, session=session_id, first_seq=first_seq, last_seq=last_seq).all()
    withdrawn = Withdrawn(seqs={row.seq for row in rows})
    for row in rows:
        hashes = FactHashes.load(row.marks)
        withdrawn.sentences.add(hashes.sentence)
        withdrawn.values.update(hashes.values)
    for current in {row.key: row for row in rows}.values():
        if current.origin != "removed" and not current.promoted:
            hashes = FactHashes.load(current.marks)
            withdrawn.sentences.discard(hashes.sentence)
            withdrawn.values.difference_update(hashes.values)
    return withdrawn
