"""Reads the newest turn in its conversation.

`turns` alternate between the user and the assistant, and end with the user's.
"""

import re
from collections.abc import Sequence

from memsvc.recall.query import patterns
from memsvc.text.normalising import fold
from memsvc.text.terms import find_words

_READ_BYTES = 4_000
_UNSPACED_WORD = re.compile(r"[一-鿿]{1,2}|[ァ-ヶー]+|[가-힣]+|[\u0e00-\u0eff]{1,5}")


def is_pleasantry(turns: Sequence[str]) -> bool:
    """Whether the last turn only greets, thanks or agrees. "Yes" to a question asks for more."""
    folded = fold(patterns.ADDRESSED_NAME.sub(r"\1", ends(turns[-1], _READ_BYTES)))
    if not patterns.SMALL_TALK.fullmatch(folded):
        return False
    if patterns.ASSENT.search(folded):
        return len(turns) == 1 or "?" not in fold(turns[-2][-200:])
    return bool(patterns.PLEASANTRY.search(folded)) or not any(map(str.isalnum, folded))


def is_opening(turns: Sequence[str]) -> bool:
    """Whether the user had said nothing but greetings before the last turn."""
    return all(is_pleasantry([turn]) for turn in turns[-3::-2])


def weigh_turns(turns: Sequence[str]) -> list[tuple[str, float]]:
    """The turns to search with, each with its weight, the newest first.

    A follow-up ("and then?") is searched with the last turn that was no follow-up, which set the
    topic, and with the reply before it. The fewer words it has, the more those two weigh.
    """
    if len(turns) == 1 or not (dependence := _dependence(turns[-1])):
        return [(turns[-1], 1.0)]
    earlier = [turn for turn in turns[-3::-2] if not is_pleasantry([turn])]
    topic = next(
        (turn for turn in earlier if _dependence(turn) < 1), earlier[-1] if earlier else ""
    )
    reply = "" if is_pleasantry(turns[-2:-1]) else turns[-2]
    if count_words(turns[-1]):
        # "And the bicycle?" is more about the bicycle than about the topic so far.
        own = 1.25
    else:
        own = 0.25 if patterns.POINTS_BACK.search(fold(turns[-1][:200])) else 1.0
    weighted = [(turns[-1], own), (topic, dependence), (reply, dependence / 2)]
    return [(turn, weight) for turn, weight in weighted if turn]


def _dependence(turn: str) -> float:
    """How much the turn depends on those before it, from 0 to 1."""
    words = count_words(turn)
    folded = fold(ends(turn, _READ_BYTES)).strip()
    points_back = patterns.POINTS_BACK.search(folded)
    if words == 0 or (points_back and words <= 3):
        return 1.0
    # "What was the fine?" points back without a pronoun.
    return 0.5 * bool(
        words <= 5 and (points_back or (words == 1 and patterns.LOOKS_BACK.search(folded)))
    )


def count_words(turn: str) -> int:
    """How many of its words name a subject."""
    rest = patterns.FRAMING.sub(" ", patterns.ASSENT.sub(" ", fold(ends(turn, _READ_BYTES))))
    return len(find_words(rest)) + len(_UNSPACED_WORD.findall(rest))


def ends(text: str, max_bytes: int) -> str:
    """All of a short text. Of a long paste, the ends: that is where people say what they want."""
    data = text.encode(errors="replace")
    if len(data) > max_bytes:
        data = data[: max_bytes // 2] + b"\n" + data[-(max_bytes // 2) :]
    return data.decode(errors="ignore")
