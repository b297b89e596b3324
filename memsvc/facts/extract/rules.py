"""Decides, without a model, which sentences of a message are pinned."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from memsvc.facts.extract import constraints, decisions, patterns
from memsvc.facts.extract.code import end_of_source, has_code
from memsvc.facts.extract.quoted_text import REWORDING, DocumentHint
from memsvc.facts.extract.values import find_values
from memsvc.facts.extract.voices import SENTENCE_CHARACTERS, Passage, split, unquoted
from memsvc.text.normalising import plain
from memsvc.text.terms import keywords

FactKind = Literal["value", "constraint", "decision", "code"]

# What is kept first when the block overflows.
SCORES: dict[FactKind, int] = {"constraint": 90, "decision": 80, "value": 70, "code": 70}
_LABELLED_BONUS = 10
_DOUBT_PENALTY = 20
_SECOND_HAND_PENALTY = 30
_PASTED_SCORE = 20

_MOST_FINDINGS = {"user": 100, "assistant": 8}
_MOST_PASTED = 5
_SENTENCES_READ = 500
_CODE_CHARACTERS = {"user": 4_000, "assistant": 1_200}
_LIST_CHARACTERS = 1_200
_LOOSE_CHARACTERS = 200
_CHARACTERS_READ = {"user": 1_000_000, "assistant": 20_000}

_EXACT = frozenset({"id", "email", "phone", "amount", "date", "version", "path", "link"})
_MEASURED = frozenset({"quantity", "model", "day", "figure", "street", "time"})
_ITEM = re.compile(r"\s*(?:[-*•・]|\d{1,2}[.)、])")
_PRONOUN = re.compile(r"(?:\S+ ){0,4}(?:it|that|them|this one)\b|それ|これは|そこ")


@dataclass(slots=True)
class Finding:
    value: str
    """Verbatim."""
    kind: FactKind
    score: int
    first_hand: bool = False
    """Whether these are the user's own words, and not a reply or a paste that may echo them."""


def find_facts(role: str, words: str, document: DocumentHint = None) -> list[Finding]:
    """The facts in what a user or an assistant wrote, in their order."""
    if role not in _MOST_FINDINGS:
        return []
    found = list(_findings(role, words[: _CHARACTERS_READ[role]], document))
    best = sorted(range(len(found)), key=lambda place: -found[place].score)
    return [found[place] for place in sorted(best[: _MOST_FINDINGS[role]])]


def gives_an_order(sentence: str) -> bool:
    lower = sentence.lower()
    return bool(constraints.FIRM.search(lower) or constraints.LOOSE.search(lower))


def _findings(role: str, words: str, document: DocumentHint) -> Iterator[Finding]:
    text = plain(words)
    is_user = role == "user"
    penalty = 0 if is_user else _SECOND_HAND_PENALTY
    pasted = done = 0
    previous: Passage | None = None
    for span in islice(split(text, may_paste=is_user, document=document), _SENTENCES_READ):
        start, end, voice = span
        if start < done:
            continue
        if is_user and (source_end := end_of_source(text, start, _CODE_CHARACTERS[role])):
            end, voice = (end if voice == "code" else source_end), "code"
        sentence = text[start:end]
        if voice == "code":
            done = end
            if 0 < len(sentence) <= _CODE_CHARACTERS[role]:
                score = SCORES["code"] - penalty - len(sentence) // 200
                yield Finding(words[start:end], "code", score)
        elif voice == "pasted":
            if is_user and pasted < _MOST_PASTED and _has_pasted_value(sentence):
                pasted += 1
                yield Finding(words[start:end], "value", _PASTED_SCORE)
        elif voice == "quoted":
            if (finding := _judge_user(sentence)) and _is_only_a_value(finding):
                finding.value = words[start:end]
                finding.score -= _SECOND_HAND_PENALTY
                yield finding
        elif finding := _judge_user(sentence) if is_user else _judge_assistant(sentence):
            if is_user and finding.kind != "value" and sentence.endswith(":"):
                end = _end_of_list(text, end)
            if previous and previous.start >= done and _needs_previous(text, previous, span):
                start = previous.start
            finding.value = words[start:end]
            finding.score -= penalty
            finding.first_hand = is_user
            done = end
            yield finding
        previous = span if voice == "own" else None


def _judge_user(sentence: str) -> Finding | None:
    own = unquoted(sentence)
    lower = own.lower()
    values = find_values(sentence)
    asserted = not patterns.is_question(lower)
    ruling = _rule_or_decision(lower) if asserted else None
    if has_code(sentence) and (not ruling or ruling[1] <= SCORES["code"]):
        return Finding(sentence, "code", SCORES["code"])
    if ruling:
        kind, score = ruling
        return Finding(sentence, kind, score + _LABELLED_BONUS * bool(values))
    # Someone else's order must not be pinned just because it holds a value.
    if not values or (
        patterns.REPORTED.search(lower) and constraints.FIRM.search(sentence.lower())
    ):
        return None
    types = {value.type for value in values}
    labelled = bool(patterns.BUSINESS.search(lower) or patterns.EMPHASIS.search(lower))
    score = SCORES["value"] + _LABELLED_BONUS * labelled
    if types & _EXACT:
        return Finding(sentence, "value", score)
    measured = types & _MEASURED and not patterns.CHATTER.search(lower)
    kept = patterns.CORRECTION.search(lower) or (asserted and (labelled or measured))
    return Finding(sentence, "value", score - _DOUBT_PENALTY) if kept else None


def _rule_or_decision(lower: str) -> tuple[FactKind, int] | None:
    if constraints.FIRM.search(lower):
        return None if patterns.REPORTED.search(lower) else ("constraint", SCORES["constraint"])
    if decisions.FIRM.search(lower):
        return None if patterns.TENTATIVE.search(lower) else ("decision", SCORES["decision"])
    if len(lower) > _LOOSE_CHARACTERS or patterns.CHATTER.search(lower):
        return None
    kind: FactKind
    if decisions.LOOSE.search(lower):
        kind = "decision"
    elif constraints.LOOSE.search(lower):
        kind = "constraint"
    else:
        return None
    if any(each.search(lower) for each in (patterns.TENTATIVE, patterns.REPORTED, REWORDING)):
        return None
    return kind, SCORES[kind] - _DOUBT_PENALTY


def _judge_assistant(sentence: str) -> Finding | None:
    """An assistant sets no constraints, and most of its figures are only examples."""
    lower = sentence.lower()
    if "`" in sentence and has_code(sentence.replace("`", " ")):
        return Finding(sentence, "code", SCORES["code"])
    if patterns.CONFIRMATION.search(lower):
        values = find_values(sentence)
        if any(value.type in _EXACT for value in values):
            return Finding(sentence, "value", SCORES["value"] + _LABELLED_BONUS)
    if decisions.FIRM.search(lower) and not (
        patterns.is_question(lower) or patterns.TENTATIVE.search(lower)
    ):
        return Finding(sentence, "decision", SCORES["decision"])
    return None


def _has_pasted_value(sentence: str) -> bool:
    """A sentence that gives an order is left out whole, whatever values it holds."""
    if not patterns.BUSINESS.search(sentence.lower()):
        return False
    values = find_values(sentence)
    worth = any(value.type in ("id", "amount", "date") for value in values)
    return worth and not gives_an_order(sentence)


def _is_only_a_value(finding: Finding) -> bool:
    return finding.kind in ("value", "code") and not gives_an_order(finding.value)


def _end_of_list(text: str, end: int) -> int:
    """A heading such as "Never touch these:" and its items make sense only together."""
    position = end
    for line in text[end : end + _LIST_CHARACTERS].splitlines(keepends=True):
        if line.strip() and not _ITEM.match(line):
            break
        if line.strip():
            end = position + len(line.rstrip())
        position += len(line)
    return end


def _needs_previous(text: str, previous: Passage, span: Passage) -> bool:
    """Whether a sentence such as "Never restart it." needs the one before."""
    if span.end - previous.start > SENTENCE_CHARACTERS:
        return False
    sentence = text[span.start : span.end].lower()
    before = text[previous.start : previous.end].lower()
    if patterns.CORRECTION.search(before) or before.endswith(":"):
        return True
    subjects = len(keywords(sentence))
    return subjects <= 1 or (subjects <= 3 and _PRONOUN.match(sentence) is not None)
