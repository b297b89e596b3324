"""Splits a message into its writer's own sentences, pasted matter and code."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from memsvc.facts.hearsay import Document, find_hearsay
from memsvc.facts.pastes import QUOTATION, QUOTED, find_paste

Voice = Literal["own", "hearsay", "pasted", "code"]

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

# A quotation is matched whole, so that no sentence ends within it.
_BREAK = re.compile(
    rf"{QUOTATION}|`[^`\n]{{1,300}}`|(?P<end>\n|。|[!?]+(?![!-~])"
    r"|\.(?=\s)(?<!\b[A-Za-z]\.)(?<!\b(?:Mr|Ms|Dr|St|No|no|vs)\.)(?<![\s.]\.)(?<!^\d\.)"
    r"(?<!\b(?:Mrs|Inc|Ltd|Jan|Feb|Mar|Apr|Aug|Sep|Oct|Nov|Dec|ref|Ref|ext)\.)(?<!Sept\.))",
    re.M,
)


class Span(NamedTuple):
    start: int
    end: int
    voice: Voice


def split(text: str, *, may_paste: bool = True, document: Document = None) -> Iterable[Span]:
    """The sentences and code blocks of `text`, which is `plain`. Long pastes are read in part."""
    if not may_paste or len(text) > _SHORT_CHARACTERS:
        return _spans(text, may_paste)
    spans = list(_spans(text, may_paste))
    # Where a paste or code is set apart, that is what the writer's remarks point at.
    if all(span.voice == "own" for span in spans):
        for place in find_hearsay(text, [span[:2] for span in spans], document):
            spans[place] = spans[place]._replace(voice="hearsay")
    return spans


def unquoted(sentence: str) -> str:
    """With what stands in quotation marks blanked out."""
    return QUOTED.sub(lambda match: "_" * len(match[0]), sentence)


def _spans(text: str, may_paste: bool) -> Iterator[Span]:
    unread = _PASTED_CHARACTERS_READ
    introduced = False
    for start, end, voice in _blocks(text):
        if voice == "code":
            yield _stripped(text, start, end, voice)
            continue
        stretches = [Span(start, end, voice)]
        if voice == "own" and may_paste and (paste := find_paste(text, start, end, introduced)):
            first, last = paste
            stretches = [Span(start, first, "own"), Span(*paste, "pasted"), Span(last, end, "own")]
            # A quoted line or a tag does not end a paste, unless it is all of it.
            introduced = last == end and (
                bool(text[first:end].strip()) or text.startswith(">", end)
            )
        for start, end, voice in stretches:
            if voice == "pasted":
                end = min(end, start + unread)
                unread -= end - start
            yield from _sentences(text, start, end, voice)


def _blocks(text: str) -> Iterator[Span]:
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
        yield Span(done, match.start(), "own")
        yield Span(
            match.start() if match["quoted"] else position, end, "code" if is_code else "pasted"
        )
        done = position = after
    yield Span(done, len(text), "own")


def _is_code(language: str | None, body: str) -> bool:
    if language:
        return language.lower() not in _NOT_CODE
    head = body[:1_000]
    return bool(_CODE_SIGN.search(head)) or not _PROSE_LINE.search(head)


def _sentences(text: str, start: int, end: int, voice: Voice) -> Iterator[Span]:
    stops = [match.end() for match in _BREAK.finditer(text, start, end) if match["end"]]
    for stop in [*stops, end]:
        while start < stop:
            cut = stop
            if stop - start > SENTENCE_CHARACTERS:
                half, whole = start + SENTENCE_CHARACTERS // 2, start + SENTENCE_CHARACTERS
                pauses = (text.rfind(pause, half, whole) + 1 for pause in (", ", "、", " "))
                cut = next(filter(None, pauses), whole)
            span = _stripped(text, start, cut, voice)
            if span.end > span.start:
                yield span
            start = cut


def _stripped(text: str, start: int, end: int, voice: Voice) -> Span:
    piece = text[start:end]
    # The first line of code keeps its indentation.
    lead = len(piece) - len(piece.lstrip("\r\n" if voice == "code" else None))
    return Span(start + lead, start + max(lead, len(piece.rstrip())), voice)
