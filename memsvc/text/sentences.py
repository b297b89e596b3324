"""Splits text into sentences."""

from collections.abc import Iterator

import regex

Span = tuple[int, int]

QUOTATION = r'"[^"\n]{1,400}"|“[^“”\n]{1,400}”|「[^「」\n]{1,400}」|『[^『』\n]{1,400}』'

# A quotation is matched whole, so that no sentence ends within it. A full stop ends none after an
# initial, an abbreviation or a list's number.
_BREAK = regex.compile(
    rf"{QUOTATION}|`[^`\n]{{1,300}}`|(?P<end>\n|[。！？]+|(?<![!?])[!?]++(?![!-~])"
    r"|[.．](?=\s)(?<!\b[A-Za-z]\.)(?<!\b(?:Mr|Ms|Dr|St|No|no|vs)\.)(?<![\s.]\.)(?<!^\d\.)"
    r"(?<!\b(?:Mrs|Inc|Ltd|Jan|Feb|Mar|Apr|Aug|Sep|Oct|Nov|Dec|ref|Ref|ext)\.)(?<!Sept\.))",
    regex.MULTILINE,
)


def split_sentences(
    text: str, start: int = 0, end: int | None = None, *, max_characters: int | None = None
) -> list[Span]:
    """The sentences of `text[start:end]`, without the white space around them.

    A line break ends a sentence. One that is longer than `max_characters` is cut at a pause.
    """
    end = len(text) if end is None else end
    # Letting other threads run during each short match would cost more than the match.
    breaks = _BREAK.finditer(text, start, end, concurrent=False)
    stops = [match.end() for match in breaks if match.lastgroup]
    spans = []
    for stop in [*stops, end]:
        for cut in _cuts(text, start, stop, max_characters or len(text)):
            piece = text[start:cut]
            if bare := piece.strip():
                first = cut - len(piece.lstrip())
                spans.append((first, first + len(bare)))
            start = cut
    return spans


def _cuts(text: str, start: int, stop: int, most: int) -> Iterator[int]:
    while stop - start > most:
        pauses = (
            text.rfind(pause, start + most // 2, start + most) + 1 for pause in (", ", "、", " ")
        )
        start = next(filter(None, pauses), start + most)
        yield start
    yield stop
