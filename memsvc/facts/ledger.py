"""Tells whether a finding is new, a repeat, an echo or the correction of an earlier fact.

A wrong match hides a fact, while a missed one only shows two values in their order. So wherever
there is doubt, nothing is superseded.
"""

import re
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass

from memsvc.facts import cues
from memsvc.facts.marks import Mark, Marks, digest_terms
from memsvc.facts.rules import Finding
from memsvc.facts.terms import plain

REACH = 2_000
"""How many of a session's latest facts a correction can refer to."""
_JUST_SAID_MESSAGES = 4
_REPEATS = 3

_DROPPED = re.compile(
    r"(?:instead of|rather than|, not|switch\w* from|replace|drop|forget|scrap) ([\w .+#-]{2,40}?)"
    r"(?= (?:to|for|with|and|as)\b|[,;!]|\.(?: |$)|$)"
    r"|([^\s、。はをで]{2,20}) ?"
    r"(?:では?なく|じゃなく|[はを]やめ|の代わり|から(?=.{1,30}に(?:変更|切り替)))"
)
_BARE_INSTEAD = re.compile(r"\binstead\b(?! of)|やっぱり|やはり")
_PURPOSE = re.compile(r"\b(?:for|as) ((?:[\w-]+ ?){1,3})|([^\s、。]{2,20}?)(?<!で)は")


@dataclass(slots=True)
class Entry:
    key: str
    kind: str
    score: int
    seq: int
    marks: Marks
    origin: str = "rules"

    @property
    def removed(self) -> bool:
        return self.origin == "removed"


class Ledger:
    def __init__(self, entries: Iterable[Entry]) -> None:
        """`entries` are versions of one session's facts, oldest first."""
        self._entries: deque[Entry] = deque(maxlen=REACH)
        self._by_text: dict[int, Entry] = {}
        self._latest: dict[str, Entry] = {}
        self._values: set[int] = set()
        self._times_said: Counter[int] = Counter()
        self._slots: dict[str, dict[str, tuple[Entry, Mark]]] = {}
        self._subjects: dict[str, set[int]] = {}
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        if entry.origin == "edit":
            for slots in self._slots.values():
                for slot in [slot for slot, (old, _) in slots.items() if old.key == entry.key]:
                    del slots[slot]
        self._entries.append(entry)
        self._times_said[entry.marks.text] += 1
        self._by_text[entry.marks.text] = self._latest[entry.key] = entry
        for value in entry.marks.values:
            self._values.add(value.value)
            if value.slot and not entry.removed:
                slots = self._slots.setdefault(value.family, {})
                slots.pop(value.slot, None)
                slots[value.slot] = (entry, value)
                self._subjects.setdefault(value.slot, set()).update(value.label)
                if len(slots) > REACH:
                    del slots[next(iter(slots))]

    def same_text(self, marks: Marks) -> Entry | None:
        return self._by_text.get(marks.text)

    def is_said_enough(self, entry: Entry) -> bool:
        return self._latest[entry.key] is entry and self._times_said[entry.marks.text] >= _REPEATS

    def knows_values(self, marks: Marks) -> bool:
        return bool(marks.values) and all(each.value in self._values for each in marks.values)

    def corrected(self, finding: Finding, marks: Marks, seq: int) -> list[Entry]:
        """The facts that `finding` corrects. Its values in `marks` take over their slots."""
        lower = plain(finding.value).lower()
        if cues.ADDITION.search(lower) or cues.TENTATIVE.search(lower):
            return []
        cued = bool(cues.CORRECTION.search(lower))
        if not cued and not cues.SINGULAR.search(lower):
            return []
        if cues.is_question(lower) and not cues.RETRACTION.search(lower):
            return []
        found: dict[str, Entry] = {}
        taken: set[str] = set()
        for index, value in enumerate(marks.values):
            held = [
                (entry, old)
                for entry, old in self._of_family(value.family, marks)
                if value.slot
                and old.slot not in taken
                and (cued or entry.seq < seq)
                and not _about_another_thing(marks, entry.marks)
            ]
            if cued:
                match = self._referent(value, marks, held, seq, lower)
            else:
                match = _only([each for each in held if each[0].marks.terms == marks.terms])
            if match:
                entry, old = match
                taken.add(old.slot)
                marks.values[index] = value._replace(slot=old.slot)
                if old.value != value.value:
                    found[entry.key] = entry
        if not found and cued and finding.kind == "decision":
            return self._overturned(lower, marks, seq)
        return list(found.values())

    def _of_family(self, family: str, marks: Marks) -> list[tuple[Entry, Mark]]:
        """With any that `marks` rejects by name: in "8082, not 8081" nothing says it is a port."""
        named = {each.value for each in marks.values if not each.slot and each.family == family}
        ids = self._slots.get("id", {}).values() if named and family == "number" else ()
        return [
            *self._slots.get(family, {}).values(),
            *(each for each in ids if each[1].value in named),
        ]

    def _referent(
        self, value: Mark, marks: Marks, held: list[tuple[Entry, Mark]], seq: int, lower: str
    ) -> tuple[Entry, Mark] | None:
        rejected = {each.value for each in marks.values if not each.slot}
        label = set(value.label)
        retracts = cues.RETRACTION.search(lower)
        if named := [each for each in held if each[1].value in rejected]:
            alike = [each for each in named if label & self._subjects[each[1].slot]]
            return _only(named) or _only(alike)
        just_said = [each for each in held if seq - each[0].seq <= _JUST_SAID_MESSAGES]
        if not label:
            return (_only(just_said) or _only(held)) if retracts else None
        same = [each for each in held if label == self._subjects[each[1].slot]]
        if value.family == "id" and not (retracts or cues.APOLOGY.search(lower)):
            # One person has many orders and tickets.
            return _only(same)
        within = [each for each in held if label <= self._subjects[each[1].slot]]
        around = [each for each in held if label <= {*each[0].marks.terms}]
        return (
            _only(same)
            or _only(within)
            or _only(around)
            or _only([each for each in just_said if each in within])
        )

    def _overturned(self, lower: str, marks: Marks, seq: int) -> list[Entry]:
        """The decision whose choice `lower` drops by name, or whose purpose it shares."""
        current = [
            entry
            for entry in self._entries
            if entry.kind == "decision" and self._latest[entry.key] is entry and not entry.removed
        ]
        patterns = (_DROPPED, _PURPOSE) if cues.RETRACTION.search(lower) else (_DROPPED,)
        for pattern in patterns:
            match = pattern.search(lower)
            if match and (named := set(digest_terms(match[1] or match[2]))):
                entries = [entry for entry in current if named <= {*entry.marks.terms}]
                return entries if len(entries) == 1 else []
        just_said = [entry for entry in current if seq - entry.seq <= _JUST_SAID_MESSAGES]
        bare = len(marks.terms) <= 2 and _BARE_INSTEAD.search(lower)
        return just_said if bare and len(just_said) == 1 else []


def _about_another_thing(new: Marks, old: Marks) -> bool:
    """So that "Invoice 2 is for $75" does not correct "Invoice 1 is for $40"."""
    new_ids, old_ids = ({v.value for v in each.values if v.family == "id"} for each in (new, old))
    standing = sum(bool(value.slot) for value in new.values)
    return standing > 1 and bool(new_ids and old_ids) and not new_ids & old_ids


def _only(matches: list[tuple[Entry, Mark]]) -> tuple[Entry, Mark] | None:
    return matches[0] if len(matches) == 1 else None
