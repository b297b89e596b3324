"""Finds someone else's words in a short message, from what its writer says around them.

These signs are weaker than those in `pastes`, so such a text sets no rules but keeps its values.
"""

from collections.abc import Sequence
from typing import Literal

from memsvc.facts.extract.patterns import Wording, any_of

DocumentHint = Literal["attached", "asked_for"] | None
"""What is known, from beyond a message's words, of a document that they may point at."""

_TAIL_CHARACTERS = 300

_POINTER = r"(?:this|that|these|the above)\b"
_POINTER_JA = "(?:これ|この|上記|上の|以上|以下|下記|次の)"
_ARRIVED_JA = "(?:(?<![出で])[来き]|届[いき])(?:まし)?た"
REWORDING = Wording(
    [
        rf"(?:translate|summari[sz]e|proofread|paraphrase|rephrase|reword|simplify) {_POINTER}",
        rf"(?:put|say|turn) {_POINTER} in(?:to)? ",
    ],
    [f"{_POINTER_JA}[^。]{{0,20}}(?:訳して|[翻和英]訳|語に(?:して|直)|要約|添削|校正|言い換え)"],
)
_PUZZLEMENT = Wording(
    [
        rf"what (?:does|do) (?:all )?{_POINTER} mean|explain {_POINTER}\W*$",
        rf"(?:is|does) {_POINTER} (?:\w+ ){{0,3}}"
        + any_of("legit, legitimate, real, genuine, fake, scam, spam, phishing, legal, true"),
        rf"(?:worr\w+ about|(?:reply|respond|say) to|make of|think (?:of|about)|trust) {_POINTER}",
    ],
    [
        "(?:これ|上記|上の|この(?:メール|メッセージ|文|通知))[^。]{0,20}"
        "(?:意味|どういうこと|本物|本当|詐欺|迷惑メール|怪し|信用|合法|違法|どう(?:思|返)|(?:何|なん)と返)"
    ],
)
# The report begins within the sentence, or with the next.
_ATTRIBUTION = Wording(
    [
        r"(?<!\bi )(?<!\bwe )(?:texted|e-?mailed|messaged|replied|responded|posted|wrote"
        r"|told(?= me| us))(?! you)(?: \w+){0,2}: "
    ],
    [f"から[^。:]{{0,15}}(?:{_ARRIVED_JA}|(?:返信|返事|連絡|通知)(?:が?あ[りっ](?:まし)?た?)?):"],
)
_ANNOUNCEMENT = Wording(
    [
        r"(?:says|said|reads|received|(?<!\bi )(?:wrote|sent)(?: me| us)?|got(?= this from)) "
        r"(?:this|the following|as follows)(?: from [^,]{1,40})?\W*$"
    ],
    [
        "(?:こう|こんな|このよう[にな]|[次下]のよう[にな])[^。]{0,15}"
        f"(?:{_ARRIVED_JA}|書(?:いてあ|かれ)[^。]{{1,5}}|[がも]ありました)[。:]?$"
    ],
)
_SALUTATION = Wording(
    [r"^(?:hi|hello|hey|dear) [\w .]{2,30},$"],
    ["^[^。、]{1,20}(?:(?<![仕同模多れ労])様|各位|御中)へ?$"],
)
_INVITATION = Wording(
    [
        r"(?:paste|forward|copy)\b[^.?!]{0,40}\b"
        + any_of(
            "e-?mail, letter, message, notice, text, wording, policy, clause, terms, contract"
        ),
        r"what (?:exactly )?(?:does|did) (?:it|the \w+) say",
    ],
    [
        "(?:メール|文面|文章|本文|通知|規約|契約|内容)[^。]{0,20}(?:貼って|貼り付け|転送して)|(?:何|なん)と書"
    ],
)
_ONESELF = Wording(
    [any_of("i, my, me, from now on, going forward")], ["私|僕|俺|わたし|今後|これから|以後"]
)


def invites_a_paste(words: str) -> bool:
    """Whether an assistant's message ends by asking to see a document."""
    return _INVITATION.search(words[-_TAIL_CHARACTERS:].lower()) is not None


def find_quoted(text: str, bounds: Sequence[tuple[int, int]], document: DocumentHint) -> range:
    """Which of the sentences of `text` are someone else's."""
    if document == "attached":
        return range(0)
    sentences = [text[start:end].lower() for start, end in bounds]
    count = len(sentences)
    for place, sentence in enumerate(sentences):
        # Whoever writes a letter of their own starts with the greeting.
        if _ATTRIBUTION.search(sentence) or (place and _SALUTATION.search(sentence)):
            return range(place, count)
        if _ANNOUNCEMENT.search(sentence) or (
            REWORDING.search(sentence) and _is_document(sentences[place + 1 :])
        ):
            return range(place + 1, count)
    if (
        count > 1
        and "\n" in text[bounds[-2][0] : bounds[-1][0]]
        and (REWORDING.search(sentences[-1]) or _PUZZLEMENT.search(sentences[-1]))
        and _is_document(sentences[:-1])
    ):
        return range(count - 1)
    return range(count if document == "asked_for" and _is_document(sentences) else 0)


def _is_document(sentences: Sequence[str]) -> bool:
    """A letter, or several sentences in which the writer does not appear."""
    return len(sentences) > 1 and (
        _SALUTATION.search(sentences[0]) is not None or not any(map(_ONESELF.search, sentences))
    )
