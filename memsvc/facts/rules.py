"""Decides, without a model, which sentences of a message are pinned."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal as OneOf

from memsvc.facts import cues
from memsvc.facts.literals import Literal, find_literals
from memsvc.facts.prose import SENTENCE_CHARACTERS, Span, split, unquoted
from memsvc.facts.terms import keywords, plain

Kind = OneOf["value", "constraint", "decision", "code"]

# What is kept first when the block overflows.
SCORES: dict[Kind, int] = {"constraint": 90, "decision": 80, "value": 70, "code": 70}
_LABELLED_BONUS = 10
_ASSISTANT_PENALTY = 30
_PASTED_SCORE = 20

_MOST_FINDINGS = {"user": 100, "assistant": 8}
_MOST_PASTED = 5
_CODE_CHARACTERS = {"user": 4_000, "assistant": 1_200}
_LIST_CHARACTERS = 1_200
_REPLY_CHARACTERS_READ = 20_000

_EXACT = frozenset({"id", "email", "phone", "amount", "date", "version", "path", "link"})
_INLINE_CODE = re.compile(r"`[^`\n]{2,300}`")
_ITEM = re.compile(r"\s*(?:[-*•・]|\d{1,2}[.)、])")
_EMPHASIS = re.compile(
    r"\b(?:remember|note|important|record|keep in mind)\b|覚えて|メモ|重要|控えて"
)
_PRONOUN = re.compile(r"(?:please )?(?:\S+ ){0,4}(?:it|that|them|this one)\b|それ|これは|そこ")
_PRODUCT = re.compile(r"[A-Za-z]{2}.*\d{3}|\d{3}.*[A-Z]|[a-z][A-Z].* \d")


@dataclass(slots=True)
class Finding:
    value: str
    """Verbatim."""
    kind: Kind
    score: int
    literals: list[Literal]
    tentative: bool = False
    """Worth pinning only if it turns out to correct an earlier fact."""
    may_correct: bool = True


def find_facts(role: str, words: str) -> list[Finding]:
    """What `words`, which a user or an assistant wrote, lays down."""
    if role not in _MOST_FINDINGS:
        return []
    if role == "assistant":
        words = words[:_REPLY_CHARACTERS_READ]
    kept = list(_findings(role, words))
    if len(kept) > _MOST_FINDINGS[role]:
        best = sorted(kept, key=lambda finding: -finding.score)[: _MOST_FINDINGS[role]]
        kept = [finding for finding in kept if any(finding is each for each in best)]
    return kept


def _findings(role: str, words: str) -> Iterator[Finding]:
    text = plain(words)
    penalty = _ASSISTANT_PENALTY if role == "assistant" else 0
    judge = _judge_assistant if role == "assistant" else _judge_user
    pasted = done = 0
    previous: Span | None = None
    for span in split(text, may_paste=role == "user"):
        start, end, voice = span
        if start < done:
            continue
        sentence = text[start:end]
        if voice == "code":
            if 0 < len(sentence) <= _CODE_CHARACTERS[role] and sentence.strip():
                score = SCORES["code"] - penalty - len(sentence) // 200
                yield Finding(words[start:end], "code", score, [], may_correct=False)
        elif voice == "pasted":
            if role == "user" and pasted < _MOST_PASTED and (literals := _pasted_values(sentence)):
                pasted += 1
                value = words[start:end]
                yield Finding(value, "value", _PASTED_SCORE, literals, may_correct=False)
        elif finding := judge(sentence):
            if finding.kind != "value" and sentence.endswith(":"):
                end = _end_of_list(text, end)
            if previous and previous.start >= done and _leans_on(text, previous, span):
                start = previous.start
            if (start, end) != span[:2]:
                finding.literals = find_literals(text[start:end])
            finding.value = words[start:end]
            finding.score -= penalty
            finding.may_correct = role == "user"
            done = end
            yield finding
        previous = span if voice == "own" else None


def _judge_user(sentence: str) -> Finding | None:
    lower = unquoted(sentence).lower()
    literals = find_literals(sentence)
    kind: Kind
    if cues.CONSTRAINT.search(lower) and _is_asserted(lower):
        kind = "constraint"
    elif _is_decision(lower):
        kind = "decision"
    elif cues.COMMAND.search(sentence) or _INLINE_CODE.search(sentence):
        kind = "code"
    elif not literals or (cues.CONSTRAINT.search(sentence.lower()) and cues.REPORTED.search(lower)):
        return None
    else:
        labelled = bool(cues.BUSINESS.search(lower) or _EMPHASIS.search(lower))
        score = SCORES["value"] + _LABELLED_BONUS * labelled
        if any(_is_exact(literal, sentence) for literal in literals):
            return Finding(sentence, "value", score, literals)
        if labelled and not cues.QUESTION.search(lower):
            return Finding(sentence, "value", score - 2 * _LABELLED_BONUS, literals)
        return Finding(sentence, "value", SCORES["value"], literals, tentative=True)
    return Finding(sentence, kind, SCORES[kind], literals)


def _judge_assistant(sentence: str) -> Finding | None:
    """An assistant sets no constraints, and most of its figures are only examples."""
    lower = sentence.lower()
    if "`" in sentence and cues.COMMAND.search(sentence):
        return Finding(sentence, "code", SCORES["code"], [])
    if cues.CONFIRMATION.search(lower):
        literals = find_literals(sentence)
        if any(literal.type in _EXACT for literal in literals):
            return Finding(sentence, "value", SCORES["value"] + _LABELLED_BONUS, literals)
    if _is_decision(lower):
        return Finding(sentence, "decision", SCORES["decision"], find_literals(sentence))
    return None


def _is_asserted(lower: str) -> bool:
    return not (cues.QUESTION.search(lower) or cues.REPORTED.search(lower))


def _is_decision(lower: str) -> bool:
    return bool(cues.DECISION.search(lower)) and not (
        cues.QUESTION.search(lower) or cues.TENTATIVE.search(lower)
    )


def _is_exact(literal: Literal, sentence: str) -> bool:
    if literal.type == "model":
        return _PRODUCT.match(sentence, literal.start, literal.end) is not None
    return literal.type in _EXACT


def _pasted_values(sentence: str) -> list[Literal]:
    """A sentence that gives an order is left out whole, whatever values it holds."""
    literals = find_literals(sentence)
    lower = sentence.lower()
    if any(literal.type in ("id", "amount", "date") for literal in literals) and (
        cues.BUSINESS.search(lower) and not cues.CONSTRAINT.search(lower)
    ):
        return literals
    return []


def _end_of_list(text: str, end: int) -> int:
    """ "Never touch these:" and its items make sense only together."""
    position = end
    for line in text[end : end + _LIST_CHARACTERS].splitlines(keepends=True):
        if line.strip() and not _ITEM.match(line):
            break
        if line.strip():
            end = position + len(line.rstrip())
        position += len(line)
    return end


def _leans_on(text: str, previous: Span, span: Span) -> bool:
    """Whether a sentence such as "Never restart it." needs the one before."""
    if span.end - previous.start > SENTENCE_CHARACTERS:
        return False
    sentence = text[span.start : span.end].lower()
    before = text[previous.start : previous.end].lower()
    if cues.RETRACTION.search(before) or before.endswith(":"):
        return True
    subjects = len(keywords(sentence))
    return subjects <= 1 or (subjects <= 3 and _PRONOUN.match(sentence) is not None)
