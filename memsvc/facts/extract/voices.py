"""Splits a message into its writer's own sentences, pasted matter and code."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from memsvc.facts.extract.pastes import QUOTED, find_paste
from memsvc.facts.extract.quoted_text import DocumentHint, find_quoted
from memsvc.text.normalising import plain
from memsvc.text.sentences import split_sentences

Voice = Literal["own", "quoted", "pasted", "code"]

SENTENCE_CHARACTERS = 400
_PASTED_CHARACTERS_READ = 6_000
_SHORT_CHARACTERS = 3_000

_OPENING = re.compile(
    r"(?P<fence>`{3,}|~{3,})(?:(?P<language>[\w+#.-]{0,20})[ \t]*\r?\n)?"
    r'|(?P<quotes>""")|<(?P<tag>[A-Za-z][\w-]{1,30})(?:\s[^<>\n]{0,200})?>'
    r"|^(?P<quoted>[ \t]{0,3}>.*)",
    re.M,
)
_UNCLOSED_TAGS = 20
_NOT_CODE = frozenset({"text", "txt", "plain", "plaintext", "markdown", "md", "email", "quote"})
_PROSE_LINE = re.compile(r"^[A-Z][a-z]* (?:[\w,'’-]+ ){2,}[\w,'’-]+[.!?]|^[^#/\"'\n]*。", re.M)
_CODE_SIGN = re.compile(r"[{}=]|\w\(|;$| --?[a-z]", re.M)


class Passage(NamedTuple):
    start: int
    end: int
    voice: Voice


def split(text: str, *, may_paste: bool = True, document: DocumentHint = None) -> Iterable[Passage]:
    """The sentences and code blocks of `text`, which is `plain`. Long pastes are read in part."""
    if not may_paste or len(text) > _SHORT_CHARACTERS:
        return _spans(text, may_paste)
    spans = list(_spans(text, may_paste))
    # Where a paste or code is set apart, that is what the writer's remarks point at.
    if all(span.voice == "own" for span in spans):
        for place in find_quoted(text, [span[:2] for span in spans], document):
            spans[place] = spans[place]._replace(voice="quoted")
    return spans


def own_words(text: str) -> list[tuple[int, int]]:
    """Where the sentences lie that a user wrote themselves: no code, pastes or reported text."""
    return [(start, end) for start, end, voice in split(plain(text)) if voice == "own"]


def unquoted(sentence: str) -> str:
    """With what stands in quotation marks blanked out."""
    return QUOTED.sub(lambda match: "_" * len(match[0]), sentence)


def _spans(text: str, may_paste: bool) -> Iterator[Passage]:
    unread = _PASTED_CHARACTERS_READ
    introduced = False
    for start, end, voice in _blocks(text):
        if voice == "code":
            yield _code(text, start, end)
            continue
        stretches = [Passage(start, end, voice)]
        if voice == "own" and may_paste and (paste := find_paste(text, start, end, introduced)):
            first, last = paste
            stretches = [
                Passage(start, first, "own"),
                Passage(*paste, "pasted"),
                Passage(last, end, "own"),
            ]
            # A quoted line or a tag does not end a paste, unless it is all of it.
            introduced = last == end and (
                bool(text[first:end].strip()) or text.startswith(">", end)
            )
        for start, end, voice in stretches:
            if voice == "pasted":
                end = min(end, start + unread)
                unread -= end - start
            for bounds in split_sentences(text, start, end, max_characters=SENTENCE_CHARACTERS):
                yield Passage(*bounds, voice)


def _blocks(text: str) -> Iterator[Passage]:
    """What markup sets apart, and the stretches between."""
    done = position = unclosed = 0
    while match := _OPENING.search(text, position):
        position = end = after = match.end()
        if not match["quoted"]:
            closing = match["fence"] or match["quotes"] or f"</{match['tag']}>"
            # Each miss reads to the end of the text, so only a few are allowed.
            end = text.find(closing, position) if unclosed < _UNCLOSED_TAGS else -1
            if end < 0 and match["tag"]:
                unclosed += 1
                continue
            end, after = (len(text),) * 2 if end < 0 else (end, end + len(closing))
        is_code = match["fence"] and _is_code(match["language"], text[position:end])
        yield Passage(done, match.start(), "own")
        yield Passage(
            match.start() if match["quoted"] else position, end, "code" if is_code else "pasted"
        )
        done = position = after
    yield Passage(done, len(text), "own")


def _is_code(language: str | None, body: str) -> bool:
    if language:
        return language.lower() not in _NOT_CODE
    head = body[:1_000]
    return bool(_CODE_SIGN.search(head)) or not _PROSE_LINE.search(head)


def _code(text: str, start: int, end: int) -> Passage:
    """Without the blank lines around it. Its first line keeps its indentation."""
    code = text[start:end].lstrip("\r\n")
    return Passage(end - len(code), end - len(code) + len(code.rstrip()), "code")
