"""The words that say what a sentence is about."""

import re

_PLAIN = {point: point - 0xFEE0 for point in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u3000\u00a0’‘“”￥‐‑−–", "  ''\"\"¥----"
)
_FANCY = re.compile(f"[{re.escape(''.join(map(chr, _PLAIN)))}]")
_KANA = re.compile("[ぁ-ゖァ-ヺ]")
_WORD = re.compile(
    r"[一-鿿々]+|[ァ-ヺ][ァ-ヺー]+|[^\W\d_\u3000-\u9fff][^\W_\u3000-\u9fff]*(?:'\w+)?"
)
_ENDING = re.compile(r"(?<=...)(?:ing|ed|ies|es|(?<!s)s|e|y)$")
_EMPTY_WORDS = frozenset(
    """
    a about above after again ago all already also am an and any anything are aren't around as at
    be because been before being below both but by can can't cannot could did didn't do does
    doesn't doing don't down each even ever every everything few for from get gets getting go
    goes going gone good got great had has have haven't having he hello her here hey hi him his
    how i if in into is isn't it its just know let like lot lots made make makes many may maybe me
    might more most much must my need needs no not note now of off oh ok okay on once one only or
    our ours out over please pretty quite rather really remember right said say see she should so
    some something sounds still such sure take than thank thanks that the their them then there
    these they thing things think this those though through to too under until up us very want
    was wasn't way we well were what when where which while who why will with won't would wow yeah
    yes yet you your yours fyi btw
    """.split()  # noqa: SIM905
)


def plain(text: str) -> str:
    """With full-width forms and curly quotes as ASCII. Every character keeps its place."""
    return _FANCY.sub(lambda match: match[0].translate(_PLAIN), text)


def is_japanese(text: str) -> bool:
    return _KANA.search(text) is not None


def keywords(text: str) -> list[str]:
    """Content words in lower case. In Japanese these are the runs of kanji and of katakana."""
    found = (
        word.partition("'")[0] for word in _WORD.findall(text.lower()) if word not in _EMPTY_WORDS
    )
    return [word for word in found if word not in _EMPTY_WORDS]


def terms(text: str) -> set[str]:
    """Keywords cut down so that their forms meet: 注文番号 and 注文の番号, ships and shipped."""
    found: set[str] = set()
    for word in keywords(text):
        if "一" <= word[0] <= "鿿":
            found.update(word)
        else:
            found.add(_ENDING.sub("", word))
    return found
