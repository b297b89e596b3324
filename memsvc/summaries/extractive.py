"""The summariser that needs no model. Apart from a line of topics, it only quotes sentences."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import filterfalse, islice
from typing import NamedTuple

from memsvc.facts.extract import patterns
from memsvc.facts.extract.messages import document_of, words_of
from memsvc.facts.extract.patterns import Wording, any_of
from memsvc.facts.extract.quoted_text import DocumentHint
from memsvc.facts.extract.voices import split
from memsvc.facts.hashes import hash_sentence
from memsvc.facts.versions import FactVersion
from memsvc.facts.withdrawn import Withdrawn
from memsvc.store.messages import StoredMessage
from memsvc.summaries.sections import TOPICS_LABEL, Sections, one_line
from memsvc.text.normalising import plain
from memsvc.text.terms import keywords

_CHARACTERS_READ = {"user": 3_000, "assistant": 1_000}
_LONGEST_LINE = 300
_LINES = 6
_TOPICS = 10
_OPENING_STATEMENTS = 12
_SOON_MESSAGES = 6
_SAID_LABEL = {"en": "The user said: ", "ja": "ユーザーの発言: "}
# Words that recur in amounts and rules, whatever the subject.
_NO_TOPICS = frozenset({"千円", "万円", "億円", "never", "always", "use"})

_WISH = Wording(
    [
        r"(?:i|we)(?:'d| would) like|(?:i|we) (?:really |just |also )?(?:want|need|plan|hope) to",
        r"(?:i|we) (?:need|want) (?:an?|some|help|you)\b|help (?:me|us)|(?:can|could) you",
        r"(?:i|we)(?:'m|'re| am| are) (?:trying|planning|looking|hoping|working on|building"
        r"|preparing|organi[sz]ing|migrating|writing)",
        r"(?:goal|aim|plan|task|objective) is|how (?:do|can|should) (?:i|we)\b",
        r"^(?:please )?(?:fix|add|write|create|implement|build|find|book|plan|make|explain)\b",
    ],
    [
        "(?<![みが])たい(?:です|ん|の|と|[。、]|$)|(?<!ないで)(?:ほしい|欲しい|ください)|お願い",
        "予定|つもり|目的|目標|計画|探して|手伝|相談",
    ],
)
_OUTCOME = Wording(
    [
        r"(?:(?:has|have) (?:now )?been|i've|i have) (?:successfully )?"
        + any_of(
            "fixed, added, created, updated, changed, removed, booked, implemented, sent, issued, "
            "cancell?ed, completed, processed, scheduled, refunded, deployed, merged"
        ),
    ],
    ["(?:完了|修正|追加|作成|変更|削除|予約|実装|更新|手配)(?:いた)?しました"],
)
_UNSETTLED = Wording(
    [
        any_of("tbd, undecided, open question, still (?:need to|open|unclear|waiting|don't know)"),
        any_of("(?:haven't|not) (?:yet )?decided, not sure (?:yet|whether|which), decide later"),
        any_of("to be (?:decided|confirmed|determined), (?:get|come) back to you"),
        r"(?:still (?:haven't|have not)|yet to) (?:figure|work|pick|cho|settle|sort|hear|book)",
    ],
    [
        "未定|保留|検討中|要確認|まだ(?:決|分か|わか)|後で決|あとで決|確認中|迷って",
        "(?:改めて|追って|後ほど)ご?(?:連絡|回答)",
    ],
)


class Sentence(NamedTuple):
    seq: int
    role: str
    text: str
    lower: str
    keywords: list[str]

    def is_statement(self) -> bool:
        """Whether it is the user's, and neither a question nor small talk."""
        return (
            self.role == "user"
            and len(self.keywords) > 1
            and not (patterns.is_question(self.lower) or patterns.CHATTER.search(self.lower))
        )


def summarise(
    messages: Sequence[StoredMessage],
    facts: Sequence[FactVersion],
    withdrawn: Withdrawn,
    language: str,
    *,
    opening: bool,
) -> Sections:
    """`facts` are those that the same stretch laid down, best first.

    The `opening` of a session also keeps the user's first statements, in whatever words. That is
    where users lay things down, and no rule knows every wording.
    """
    sentences = list(_sentences_not_withdrawn(messages, withdrawn))
    by_kind: dict[str, list[FactVersion]] = {"decision": [], "constraint": [], "value": []}
    for fact in facts:
        if len(fact.value) <= _LONGEST_LINE and (fact.kind != "code" or "\n" not in fact.value):
            by_kind.get(fact.kind, by_kind["value"]).append(fact)
    # In the order in which they were said, so that a correction follows what it corrects.
    pinned = {
        kind: [one_line(fact.value) for fact in sorted(best[:_LINES], key=lambda fact: fact.id)]
        for kind, best in by_kind.items()
    }
    outcomes = [
        each.text
        for each in reversed(sentences)
        if each.role == "assistant" and _OUTCOME.search(each.lower)
    ]
    open_questions = _open_questions(sentences, messages)[:_LINES]
    taken = "\n".join([*(one_line(fact.value) for fact in facts), *open_questions])
    sections = {
        "goal": _goal(
            sentences,
            [one_line(fact.value) for fact in by_kind["constraint"] + by_kind["decision"]],
            taken,
            language,
            _OPENING_STATEMENTS if opening else 0,
        ),
        "decisions": (pinned["decision"] + outcomes)[:_LINES],
        "constraints": pinned["constraint"],
        "open_questions": open_questions,
        "exact_values": pinned["value"],
    }
    return {name: list(dict.fromkeys(lines)) for name, lines in sections.items()}


def without_label(line: str) -> str:
    return line.removeprefix(_SAID_LABEL["en"]).removeprefix(_SAID_LABEL["ja"])


def read_sentences(
    seq: int, role: str, words: str, document: DocumentHint = None
) -> Iterator[Sentence]:
    """The writer's own sentences from the start of a message."""
    words = words[: _CHARACTERS_READ.get(role, 0)]
    text = plain(words)
    for start, end, voice in split(text, may_paste=role == "user", document=document):
        if voice == "own" and end - start <= _LONGEST_LINE:
            lower = text[start:end].lower()
            line = one_line(words[start:end])
            yield Sentence(seq, role, line, lower, keywords(lower))


def _sentences_not_withdrawn(
    messages: Sequence[StoredMessage], withdrawn: Withdrawn
) -> Iterator[Sentence]:
    by_seq = {each.seq: each for each in messages}
    for each in messages:
        gone = [one_line(passage) for passage in withdrawn.passages_in(each)]
        document = document_of(each, by_seq.get(each.seq - 1))
        for sentence in read_sentences(each.seq, each.role, words_of(each), document):
            if hash_sentence(sentence.text) not in withdrawn.sentences and not any(
                sentence.text in passage for passage in gone
            ):
                yield sentence


def _goal(
    sentences: list[Sentence], rules: list[str], taken: str, language: str, statements: int
) -> list[str]:
    """The first wish, the topics, the first statements, and the wishes on the main topics."""
    own = [each for each in sentences if each.role == "user" and len(each.keywords) > 1]
    counts = Counter(word for each in sentences for word in set(each.keywords) if len(word) > 1)
    # A long word that recurs says more about the subject than a short one.
    weights = {word: math.log(count + 0.5) * min(_size(word), 9) for word, count in counts.items()}
    spoken = dict.fromkeys(word for each in own for word in each.keywords if counts[word] > 1)
    telling = filterfalse(patterns.CHATTER.search, sorted(spoken, key=lambda word: -weights[word]))
    topics = list(islice((word for word in telling if word not in _NO_TOPICS), _TOPICS))
    wishes = [each for each in own if _WISH.search(each.lower) and each.text not in rules]
    wishes = [each for each in wishes if not patterns.CHATTER.search(each.lower)] or wishes[:1]

    def worth(sentence: Sentence) -> float:
        words = sorted(set(sentence.keywords))
        return sum(weights.get(word, 0) for word in words) / math.sqrt(len(words) + 4)

    # Many open with their trouble ("My dishwasher stopped draining") and voice no wish.
    first = next(filter(Sentence.is_statement, own), None) if statements else None
    if first and first.text not in taken and wishes and wishes[0].seq > first.seq + _SOON_MESSAGES:
        wishes = [first, *wishes]
    chosen: list[Sentence] = []
    while wishes and len(chosen) < _LINES:
        chosen.append(max(wishes, key=worth) if chosen else wishes[0])
        wishes = [each for each in wishes if each.keywords != chosen[-1].keywords]
        weights |= dict.fromkeys(chosen[-1].keywords, 0)
    lines = [each.text for each in chosen]
    if topics:
        lines.insert(1, TOPICS_LABEL[language] + ", ".join(topics))
    said = {
        tuple(each.keywords): _SAID_LABEL[language] + each.text
        for each in islice(filter(Sentence.is_statement, own), 3 * statements)
        if each.text not in lines and each.text not in taken
    }
    return [*lines[:2], *islice(said.values(), statements), *lines[2:]]


def _open_questions(sentences: list[Sentence], messages: Sequence[StoredMessage]) -> list[str]:
    """What was called unsettled, and what the user asked that was put off or had no reply."""
    roles = {message.seq: message.role for message in messages}
    unsettled = [each for each in sentences if _UNSETTLED.search(each.lower)]
    put_off = {each.seq for each in unsettled if each.role == "assistant"}
    unanswered = [
        each
        for each in sentences
        if each.role == "user"
        and (each.seq + 1 in put_off or roles.get(each.seq + 1) == "user")
        and patterns.is_question(each.lower)
    ]
    # "I'll get back to you" says less than the question that it puts off.
    replies = {each.seq + 1 for each in unanswered} & put_off
    found = [each for each in unsettled if each.seq not in replies] + unanswered
    return [each.text for each in sorted(found, key=lambda each: -each.seq) if each.keywords]


def _size(word: str) -> int:
    return len(word.encode())
