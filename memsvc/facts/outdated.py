"""What a session's facts no longer say, so that no summary goes on saying it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from sqlalchemy import bindparam, case, func, select

from memsvc.facts.extraction import document_of, words_of
from memsvc.facts.literals import find_literals
from memsvc.facts.marks import Marks, digest, digest_sentence, mark
from memsvc.facts.pinned import PinnedFact, app_facts
from memsvc.facts.prose import SENTENCE_CHARACTERS
from memsvc.facts.rules import find_facts
from memsvc.facts.terms import plain
from memsvc.store.messages import StoredMessage
from memsvc.store.scope import Scope, owned, select_own
from memsvc.store.tables.facts import facts

_APP_FACTS_READ = 50

_SO_FAR = (
    facts.c.session_id == bindparam("session"),
    facts.c.seq.between(bindparam("first_seq"), bindparam("last_seq")),
)
_CHANGED_KEYS = (
    select(facts.c.key)
    .where(owned(facts), *_SO_FAR)
    .group_by(facts.c.key)
    .having(func.sum(case((facts.c.origin == "removed", 2), else_=1)) > 1)
)
_CHANGED = (
    select_own(facts, *facts.c["key", "origin", "marks", "seq"])
    .where(facts.c.key.in_(_CHANGED_KEYS), *_SO_FAR)
    .order_by(facts.c.id.desc())
)


class Claims:
    """The values that some facts give, by what they are the value of."""

    def __init__(self, pinned: Iterable[PinnedFact]) -> None:
        self._values: dict[tuple[object, ...], set[int]] = {}
        for fact in pinned:
            # An app's key often is the label: `budget` and "$6,000".
            for text in (fact.value, f"{fact.key.replace('_', ' ')} {fact.value}"):
                for subject, value in _claims(text):
                    self._values.setdefault(subject, set()).add(value)

    def are_contradicted_by(self, line: str) -> bool:
        given = _claims(line) if self._values else []
        values = {value for _, value in given}
        return any(
            subject in self._values and not self._values[subject] & values for subject, _ in given
        )


@dataclass(slots=True)
class Outdated:
    by_app: Claims
    sentences: set[int] = field(default_factory=set)
    values: dict[int, set[int]] = field(default_factory=dict)
    """For each old value, those that took its place."""
    seqs: set[int] = field(default_factory=set)
    """The messages whose facts have changed."""

    def passages_in(self, message: StoredMessage) -> list[str]:
        """What `message` laid down that has since been corrected, reworded or removed."""
        if message.seq not in self.seqs:
            return []
        found = find_facts(message.role, words_of(message), document_of(message, None))
        return [each.value for each in found if digest_sentence(each.value) in self.sentences]

    def is_repeated_in(self, line: str) -> bool:
        """Whether `line` gives a corrected or removed value without its successor.

        What the app has pinned outdates whatever else was said of the same thing.
        """
        if digest_sentence(line) in self.sentences or self.by_app.are_contradicted_by(line):
            return True
        if not self.values:
            return False
        given = {digest(literal.text) for literal in find_literals(plain(line))}
        return any(not self.values[old] & given for old in given & self.values.keys())


def find_outdated(scope: Scope, session_id: int, last_seq: int, first_seq: int = 1) -> Outdated:
    outdated = Outdated(Claims(app_facts(scope, session_id)[:_APP_FACTS_READ]))
    by_key: dict[str, list[tuple[str, Marks]]] = {}
    for row in scope.run(_CHANGED, session=session_id, first_seq=first_seq, last_seq=last_seq):
        by_key.setdefault(row.key, []).append((row.origin, Marks.load(row.marks)))
        outdated.seqs.add(row.seq)
    for newest_first in by_key.values():
        standing: dict[str, int] = {}
        for origin, marks in newest_first:
            if origin != "removed":
                standing = {each.slot: each.value for each in marks.values if each.slot} | standing
            if origin == "edit":
                break
        current = set(standing.values())
        for origin, marks in newest_first:
            if origin == "removed" or marks.text != newest_first[0][1].text:
                outdated.sentences.add(marks.text)
            for value in marks.values:
                if value.slot and value.value not in current:
                    successors = {standing[value.slot]} if value.slot in standing else current
                    outdated.values.setdefault(value.value, set()).update(successors)
    return outdated


def _claims(text: str) -> list[tuple[tuple[object, ...], int]]:
    text = text[:SENTENCE_CHARACTERS]
    literals = find_literals(plain(text))
    values = mark(text, literals, 0).values if literals else []
    return [((each.family, *each.label), each.value) for each in values if each.label and each.slot]
