"""Finds the statements in a user's message."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from memsvc.embeddings.runtimes import Floats
from memsvc.facts.extract.voices import own_words, unquoted
from memsvc.profile.classifiers import Classifiers, Verdict
from memsvc.store.tables.statements import DOUBTFUL
from memsvc.text.credentials import has_credential
from memsvc.text.normalising import plain
from memsvc.text.sentences import Span

# In log-odds. A sentence that falls short of being a statement is still kept down to here: it may
# be all that a turn is about, or undo an earlier one.
_STATEMENT, _WORTH_KEEPING = 0.5, -2.0
# By its wording alone. The embedder's runs are nearly all of this job's cost.
_WORTH_EMBEDDING, _WORTH_JUDGING = -0.5, -3.5
_CLEAR, _A_CHANGE, _NO_CHANGE = 1.0, -1.0, -8.0
# That a sentence only asks for something, and that a clause does.
_ASKS, _CLAUSE_ASKS = -0.5, -1.0
_JOINED_BYTES = 110
# A sentence that is this much of its chunk takes the chunk's vector.
_SHARE_OF_CHUNK = 0.7
_MOST_SENTENCES, _MOST_CLAUSES = 200, 6
# A shorter quotation is a title or a name.
_QUOTED_BYTES = 24

_QUESTION_MARKS = ("?", "？")
# After a comma, a semicolon or a dash, or a space after kana.
_CLAUSE_END = re.compile(r"(?:(?<=[,;] )|(?<= [-–] )|(?<=[、，—])|(?<=[ぁ-ん]\s))(?!$)")
# A number or an address, with a word or two around it: "It's 555-0177."
_BARE_VALUE = re.compile(r".{0,12}?(?:\d[\d ()-]{5,}\d|[!-?A-~]+@[!-~]+).{0,8}")
_ROLE_PLAY = re.compile(
    r"\b(?:role[- ]?play|in character|let'?s pretend|pretend (?:that |to be )?(?:i|you|we)\b)"
    r"|ロールプレイ|なりきっ|ごっこ(?:を?し|や)|という設定|って設定",
    re.I,
)


class EmbeddedText(NamedTuple):
    text: str
    chunk_vectors: Mapping[Span, Floats]


class FoundSentence(NamedTuple):
    start: int
    stop: int
    kind: str
    verdict: Verdict


class _Candidate(NamedTuple):
    start: int
    stop: int
    wording: float
    told: str
    """Without the clauses that ask for something."""
    asks: bool
    """A question or a request is kept only if it is a statement too."""


def find_statements(
    messages: Sequence[EmbeddedText],
    classifiers: Classifiers,
    encode: Callable[[list[str]], Floats],
) -> list[list[FoundSentence]]:
    """For each message, its statements and the sentences that may be such."""
    chosen, texts, vectors = [], [], []
    for place, message in enumerate(messages):
        for each in _candidates(message.text, classifiers):
            judged = _without_quotations(each.told)
            is_whole = judged == message.text[each.start : each.stop]
            vector, share = _chunk_vector(message, each) if is_whole else (None, 0)
            if share < _SHARE_OF_CHUNK and each.wording > _WORTH_EMBEDDING:
                vector, share = None, 1
            # An unlikely sentence makes do with the vector of the words around it.
            if share and each.wording > _WORTH_JUDGING:
                chosen.append((place, each, share >= _SHARE_OF_CHUNK))
                texts.append(judged)
                vectors.append(vector)

    found: list[list[FoundSentence]] = [[] for _ in messages]
    if texts:
        new = iter(encode([t for t, vector in zip(texts, vectors, strict=True) if vector is None]))
        matrix = np.array([next(new) if vector is None else vector for vector in vectors])
        verdicts = classifiers.judge(texts, matrix)
        for (place, each, own_vector), verdict in zip(chosen, verdicts, strict=True):
            if each.asks and each.told == messages[place].text[each.start : each.stop]:
                verdict = verdict._replace(change=min(verdict.change, _NO_CHANGE))
            if kind := _kind(verdict, asks=each.asks, own_vector=own_vector):
                found[place].append(FoundSentence(each.start, each.stop, kind, verdict))
    return found


def reviewable_sentences(text: str, classifiers: Classifiers) -> list[Span]:
    """Those that the summary model may make statements of: the user's own, but for questions."""
    # A secret can stand apart from the words that give it away.
    if has_credential(text):
        return []
    candidates = _candidates(text, classifiers)
    return [
        (each.start, each.stop) for each in candidates if not each.told.endswith(_QUESTION_MARKS)
    ]


def _kind(verdict: Verdict, *, asks: bool, own_vector: bool) -> str | None:
    """None if the sentence is not worth keeping."""
    # A change is often terse, and so looks less lasting than it is.
    is_change = verdict.change > _A_CHANGE
    if own_vector and verdict.lasting + is_change > _STATEMENT:
        return verdict.kind
    return DOUBTFUL if not asks and (is_change or verdict.lasting > _WORTH_KEEPING) else None


def _candidates(text: str, classifiers: Classifiers) -> Iterator[_Candidate]:
    """The user's own sentences. A short one that says little alone joins its neighbour."""
    last = None
    for start, stop in own_words(text)[:_MOST_SENTENCES]:
        if _ROLE_PLAY.search(text, start, stop):
            break
        this = _read(text, start, stop, classifiers)
        if last and _belong_together(text, last, this):
            wording = max(this.wording, last.wording)
            this = _Candidate(last.start, stop, wording, text[last.start : stop], asks=False)
        elif last and not has_credential(text[last.start : last.stop]):
            yield last
        last = this
    if last and not has_credential(text[last.start : last.stop]):
        yield last


def _belong_together(text: str, first: _Candidate, second: _Candidate) -> bool:
    gives_value = first.wording > 0 and _BARE_VALUE.fullmatch(text, second.start, second.stop)
    return (
        bool(gives_value or _WORTH_KEEPING < min(first.wording, second.wording) < _CLEAR)
        and len(text[first.start : second.stop].encode()) <= _JOINED_BYTES
        and not text[first.stop : second.start].strip(" \u3000")
        and not (first.asks or second.asks)
    )


def _read(text: str, start: int, stop: int, classifiers: Classifiers) -> _Candidate:
    """People often tell and ask in one sentence, as in "I'm vegan, what can I cook?"."""
    sentence = text[start:stop]
    [[wording, asking]] = classifiers.skim([sentence]).tolist()
    if len(clauses := _CLAUSE_END.split(sentence, _MOST_CLAUSES)) > 1:
        odds = zip(clauses, classifiers.skim(clauses)[:, 1], strict=True)
        telling = [c for c, asks in odds if asks < _CLAUSE_ASKS and not c.endswith(_QUESTION_MARKS)]
        if 0 < len(telling) < len(clauses):
            told = "".join(telling).rstrip(",;、，-–— \u3000")
            if (alone := classifiers.skim([told]).item(0)) > max(wording, _WORTH_EMBEDDING):
                return _Candidate(start, stop, alone, told, sentence.endswith(_QUESTION_MARKS))
    asks = asking > _ASKS or sentence.endswith(_QUESTION_MARKS)
    return _Candidate(start, stop, wording, sentence, asks)


def _without_quotations(text: str) -> str:
    """What the user quotes must not decide what kind of sentence they wrote."""
    flat = plain(text)
    blanked = unquoted(flat)
    quoted = "".join(was for was, now in zip(flat, blanked, strict=True) if was != now)
    return re.sub("_+", "_", blanked) if len(quoted.encode()) > _QUOTED_BYTES else text


def _chunk_vector(message: EmbeddedText, sentence: _Candidate) -> tuple[Floats | None, float]:
    """That of the chunk around the sentence, and how much of the chunk the sentence is."""
    for (first, last), vector in message.chunk_vectors.items():
        if first <= sentence.start and sentence.stop <= last:
            return vector, (sentence.stop - sentence.start) / (last - first)
    return None, 0
