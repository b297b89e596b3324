"""Hashes of what a fact says: enough to match a correction, and to keep a removed fact out."""

import re
import zlib
from typing import Any, NamedTuple

from memsvc.facts.cues import CHANGE, CHANGE_JA
from memsvc.facts.literals import Literal
from memsvc.facts.terms import plain, terms

# A value can be corrected only by one of its own family.
_FAMILIES = {
    **dict.fromkeys(("day", "weekday"), "date"),
    **dict.fromkeys(("model", "phone", "version"), "id"),
    **dict.fromkeys(("quantity", "span", "figure"), "number"),
}
_CLAUSE_BREAK = re.compile(r"[,;。、!?\n—(]|\.\s| - | and | but | because | since | so ")
# Words that say how a value changed, or what type it has, and not what it belongs to.
_INCIDENTAL = re.compile(
    rf"\b{CHANGE}|{CHANGE_JA}"
    r"|\b(?:actual\w*|correct\w*|sorry|oops|wait|meant?|mistake\w*|bad|typo|wrong|mis(?:spoke|read"
    r"|typed)|scratch|instead|new|longer|second thoughts?|went|back|forward|earlier|gave|told|real"
    r"|quick|small|number|id|date|amount|decid\w+|set|use|turns|plans?|apolog\w+|exactly|approved"
    r"|current\w*|final\w*|per|rather)\b"
    r"|間違|誤り|正し|失礼|新し|実は|代わり|番号|先ほど|先程|以前|お?伝え|言っ|お願い|下さい|申し訳"
    r"|金額|日付|予定|本当|確認|最終|私"
)
_SYNONYMS = (
    (re.compile(r"\bdue\b"), "deadline"),
    (re.compile("締め?切り?|〆切|期日"), "期限"),
)
_DENIED_BEFORE = re.compile(r"(?:\bnot|n't|instead of|rather than|\bno longer) (?:\w+ )?$")
_DENIED_AFTER = re.compile(
    r" ?(?:では?なく|じゃなく|は(?:間違|誤)|と(?:言|伝|お伝)|(?:was|is) (?:wrong|a typo))"
)


class Mark(NamedTuple):
    """One value within a fact."""

    family: str
    value: int
    start: int
    end: int
    label: list[int]
    """The terms that say what it is the value of."""
    slot: str
    """Shared with the values that it corrects. Empty if the sentence rejects this value."""


class Marks(NamedTuple):
    text: int
    terms: list[int]
    values: list[Mark]

    @classmethod
    def load(cls, stored: list[Any]) -> "Marks":
        return cls(stored[0], stored[1], [Mark(*each) for each in stored[2]])


def digest(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def digest_sentence(sentence: str) -> int:
    return digest(" ".join(plain(sentence).lower().split()))


def digest_terms(text: str) -> list[int]:
    text = _INCIDENTAL.sub(" ", text)
    for pattern, word in _SYNONYMS:
        text = pattern.sub(word, text)
    return sorted(map(digest, terms(text)))


def mark(value: str, literals: list[Literal], fact_id: int) -> Marks:
    original = plain(value)
    # Lower case that keeps every character in its place.
    text = original.encode().lower().decode()
    for literal in literals:
        text = text[: literal.start] + " " * (literal.end - literal.start) + text[literal.end :]
    denied = any(_is_denied(text, literal) for literal in literals)
    families = [_FAMILIES.get(literal.type, literal.type) for literal in literals]
    values = []
    for index, (literal, family) in enumerate(zip(literals, families, strict=True)):
        former = not denied and family in families[index + 1 :] and _is_former(text, literal)
        slot = "" if former or _is_denied(text, literal) else f"{fact_id}.{index}"
        label = _label(text, literal)
        values.append(Mark(family, digest(literal.text), literal.start, literal.end, label, slot))
    return Marks(digest_sentence(value), digest_terms(text), values)


def _label(text: str, literal: Literal) -> list[int]:
    """The terms of the value's own clause, or else of the nearest clause before that has any."""
    *earlier, before = _CLAUSE_BREAK.split(text[: literal.start])
    after = _CLAUSE_BREAK.split(text[literal.end :], maxsplit=1)[0]
    clauses = (f"{before} {after}", *reversed(earlier))
    return next(filter(None, map(digest_terms, clauses)), [])


def _is_denied(text: str, literal: Literal) -> bool:
    before = _DENIED_BEFORE.search(text, max(0, literal.start - 24), literal.start)
    return bool(before or _DENIED_AFTER.match(text, literal.end))


def _is_former(text: str, literal: Literal) -> bool:
    """As in "from March 3 to April 2"."""
    before = text.endswith(("from ", "was ", "said "), 0, literal.start)
    return before or text.startswith("から", literal.end)
