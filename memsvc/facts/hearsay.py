"""Finds someone else's words in a short message, from what its writer says around them.

These signs are weaker than those in `pastes`, so they cost a text its orders but not its values.
"""

from collections.abc import Sequence

from memsvc.facts.cues import Cue, any_of

_TAIL_CHARACTERS = 300

_POINTER = r"(?:this|that|these|the above)\b"
_POINTER_JA = "(?:これ|この|上記|上の|以上|以下|下記|次の)"
REWORDING = Cue(
    [
        rf"(?:translate|summari[sz]e|proofread|paraphrase|rephrase|reword|simplify) {_POINTER}",
        rf"(?:put|say|turn) {_POINTER} in(?:to)? ",
    ],
    [f"{_POINTER_JA}[^。]{{0,20}}(?:訳して|[翻和英]訳|語に(?:して|直)|要約|添削|校正|言い換え)"],
)
_PUZZLEMENT = Cue(
    [
        rf"what (?:does|do) (?:all )?{_POINTER} mean|explain {_POINTER}\W*$",
        rf"(?:is|does) {_POINTER} (?:\w+ ){{0,3}}"
        + any_of("legit, legitimate, real, genuine, fake, scam, spam, phishing, legal, true"),
        rf"(?:worr\w+ about|(?:reply|respond|say) to|make of|think (?:of|about)|trust) {_POINTER}",
    ],
    [
        f"{_POINTER_JA}[^。]{{0,20}}"
        "(?:意味|どういうこと|本物|本当|詐欺|迷惑メール|怪し|信用|合法|違法|どう(?:思|返)|(?:何|なん)と返)"
    ],
)
# The report begins within the sentence, or with the next.
_ATTRIBUTION = Cue(
    [
        r"(?<!\bi )(?<!\bwe )(?:texted|e-?mailed|messaged|replied|responded|posted|wrote|told)"
        r"(?: \w+){0,2}: "
    ],
    ["から[^。:]{0,15}(?:[来き](?:まし)?た|届|返信|返事|連絡|通知)[^。:]{0,8}:"],
)
_ANNOUNCEMENT = Cue(
    [
        r"(?:says|said|reads|(?<!\bi )(?:wrote|sent)(?: me| us)?|got|received) "
        r"(?:this|the following|as follows)(?: from [^,]{1,40})?\W*$"
    ],
    [
        "(?:こう|こんな|このような|[次下]のよう[にな])[^。]{0,15}(?:書[いか]|[来き]ました|来た|届|貼り?紙|案内)"
    ],
)
_SALUTATION = Cue(
    [r"^(?:hi|hello|hey|dear) [\w .]{2,30},$"],
    ["^[^。、]{1,20}(?:様|さま|各位|御中|殿)へ?$"],
)
_INVITATION = Cue(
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
_ONESELF = Cue(
    [any_of("i, my, me, from now on, going forward")], ["私|僕|俺|わたし|今後|これから|以後"]
)


def invites_a_paste(words: str) -> bool:
    """Whether an assistant's message ends by asking to see a document."""
    return _INVITATION.search(words[-_TAIL_CHARACTERS:].lower()) is not None


def find_hearsay(sentences: Sequence[str], *, invited: bool) -> range:
    """Which of a message's sentences, in lower case, are someone else's."""
    count = len(sentences)
    for place, sentence in enumerate(sentences):
        if _ATTRIBUTION.search(sentence):
            return range(place, count)
        if _ANNOUNCEMENT.search(sentence):
            return range(place + 1, count)
        if REWORDING.search(sentence) and _is_document(sentences[place + 1 :]):
            return range(place + 1, count)
        # Whoever writes a letter of their own starts with the greeting.
        if place and _SALUTATION.search(sentence):
            return range(place, count)
    if _is_document(sentences[:-1]) and (
        REWORDING.search(sentences[-1]) or _PUZZLEMENT.search(sentences[-1])
    ):
        return range(count - 1)
    return range(count if invited and _is_document(sentences) else 0)


def _is_document(sentences: Sequence[str]) -> bool:
    """A letter, or several sentences in which the writer does not appear."""
    return len(sentences) > 1 and (
        _SALUTATION.search(sentences[0]) is not None or not any(map(_ONESELF.search, sentences))
    )
