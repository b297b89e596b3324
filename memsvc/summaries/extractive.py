"""The summariser that needs no model. Every line but the topics is a sentence that was said."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from memsvc.facts import cues
from memsvc.facts.cues import Cue, any_of
from memsvc.facts.extraction import words_of
from memsvc.facts.prose import split
from memsvc.facts.terms import keywords, plain
from memsvc.facts.versions import Version
from memsvc.store.messages import StoredMessage
from memsvc.summaries.sections import Sections, one_line

_CHARACTERS_READ = {"user": 3_000, "assistant": 1_000}
_LONGEST_LINE = 300
_LINES = 6
_TOPICS = 10
_TOPICS_LABEL = {"en": "Topics: ", "ja": "話題: "}

_WISH = Cue(
    [
        r"(?:i|we)(?:'d| would) like|(?:i|we) (?:really |just |also )?(?:want|need|plan|hope) to",
        r"(?:i|we) (?:need|want) (?:an?|some|help|you)\b|help (?:me|us)|(?:can|could) you",
        r"(?:i|we)(?:'m|'re| am| are) (?:trying|planning|looking|hoping|working on|building"
        r"|preparing|organi[sz]ing|migrating|writing)",
        r"(?:goal|aim|plan|task|objective) is|how (?:do|can|should) (?:i|we)\b",
        r"^(?:please )?(?:fix|add|write|create|implement|build|find|book|plan|make|explain)\b",
    ],
    [
        "(?<![みが])たい(?:です|ん|の|と|[。、]|$)|ほしい|欲しい|ください|お願い",
        "予定|つもり|目的|目標|計画|探して|手伝|相談",
    ],
)
_OUTCOME = Cue(
    [
        r"(?:has|have) (?:now )?been (?:successfully )?\w+ed\b",
        r"i(?:'ve| have) (?:successfully )?"
        + any_of("fixed, added, created, updated, changed, removed, booked, implemented, sent"),
    ],
    ["(?:完了|修正|追加|作成|変更|削除|予約|実装|更新|手配)(?:いた)?しました"],
)
_UNSETTLED = Cue(
    [
        any_of("tbd, undecided, open question, still (?:need to|open|unclear|waiting|don't know)"),
        any_of("(?:haven't|not) (?:yet )?decided, not sure (?:yet|whether|which), decide later"),
        any_of("to be (?:decided|confirmed|determined), get back to you"),
    ],
    ["未定|保留|検討中|要確認|まだ(?:決|分か|わか)|後で決|あとで決|確認中|迷って"],
)


class _Sentence(NamedTuple):
    seq: int
    role: str
    text: str
    lower: str
    keywords: list[str]


def summarise(
    messages: Sequence[StoredMessage], facts: Sequence[Version], language: str
) -> Sections:
    """`facts` are those that the same stretch laid down, best first."""
    sentences = [sentence for message in messages for sentence in _sentences(message)]
    pinned: Sections = {"decision": [], "constraint": [], "value": []}
    for fact in facts:
        if len(fact.value) <= _LONGEST_LINE and (fact.kind != "code" or "\n" not in fact.value):
            pinned.get(fact.kind, pinned["value"]).append(one_line(fact.value))
    outcomes = [
        each.text
        for each in reversed(sentences)
        if each.role == "assistant" and _OUTCOME.search(each.lower)
    ]
    candidates = {
        "constraints": pinned["constraint"],
        "decisions": pinned["decision"] + outcomes,
        "open_questions": _open_questions(sentences, messages),
        "goal": _goal(sentences, language),
        "exact_values": pinned["value"],
    }
    sections: Sections = {}
    used: set[str] = set()
    for name, lines in candidates.items():
        sections[name] = [line for line in dict.fromkeys(lines) if line not in used][:_LINES]
        used.update(sections[name])
    return sections


def _sentences(message: StoredMessage) -> Iterator[_Sentence]:
    words = words_of(message)[: _CHARACTERS_READ.get(message.role, 0)]
    text = plain(words)
    for start, end, voice in split(text, may_paste=message.role == "user"):
        if voice == "own" and end - start <= _LONGEST_LINE:
            lower = text[start:end].lower()
            line = one_line(words[start:end])
            yield _Sentence(message.seq, message.role, line, lower, keywords(lower))


def _goal(sentences: list[_Sentence], language: str) -> list[str]:
    """The user's first wish, the topics, and then the wishes that cover most of the talk."""
    own = [each for each in sentences if each.role == "user" and len(each.keywords) > 1]
    counts = Counter(word for each in sentences for word in set(each.keywords) if len(word) > 1)
    # A long word that recurs says more about the subject than a short one.
    weights = {word: math.log(count + 0.5) * min(_size(word), 9) for word, count in counts.items()}
    spoken = dict.fromkeys(word for each in own for word in each.keywords if counts[word] > 1)
    topics = sorted(spoken, key=lambda word: (-weights[word], word))[:_TOPICS]
    wishes = [each for each in own if _WISH.search(each.lower)] or own[:1]

    def worth(sentence: _Sentence) -> float:
        words = sorted(set(sentence.keywords))
        return sum(weights.get(word, 0) for word in words) / math.sqrt(len(words) + 4)

    chosen: list[_Sentence] = []
    while wishes and len(chosen) < _LINES:
        chosen.append(max(wishes, key=worth) if chosen else wishes[0])
        wishes = [each for each in wishes if each.keywords != chosen[-1].keywords]
        weights |= dict.fromkeys(chosen[-1].keywords, 0)
    lines = [each.text for each in chosen]
    if topics:
        lines.insert(1, _TOPICS_LABEL[language] + ", ".join(topics))
    return lines


def _open_questions(sentences: list[_Sentence], messages: Sequence[StoredMessage]) -> list[str]:
    """What was called unsettled, and what the user asked and wrote on from with no reply."""
    roles = {message.seq: message.role for message in messages}
    return [
        each.text
        for each in reversed(sentences)
        if each.keywords
        and (
            _UNSETTLED.search(each.lower)
            or (each.role == roles.get(each.seq + 1) == "user" and cues.is_question(each.lower))
        )
    ]


def _size(word: str) -> int:
    return len(word.encode())
