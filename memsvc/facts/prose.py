"""Splits a message into its writer's own sentences, pasted matter and code."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

Voice = Literal["own", "pasted", "code"]

SENTENCE_CHARACTERS = 400
_PASTED_CHARACTERS_READ = 6_000
# In UTF-8 bytes, which measure English and Japanese about alike.
_TYPED_BYTES = 1_500
_BRIEF_BYTES = 12_000
_REMARK_BYTES = 600
_BYTES_PER_PERSONAL_WORD = 350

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

_DOCUMENT = (
    r"(?:e-?mail|mail|letter|article|doc|document|documentation|contract|agreement|polic(?:y|ies)"
    r"|terms|text|passage|excerpt|transcript|report|memo|manual|handbook|readme|page|post|notice"
    r"|message|log|output|error|review|essay|paper|story|draft|clause|lease|minutes|thread|label"
    r"|newsletter|announcement|guide|leaflet|reply|faq|file|paragraph|content|recipe)s?\b"
)
_DOCUMENT_JA = (
    "(?:メール|文章|文書|文面|本文|記事|資料|契約|規約|規程|規定|規則|約款|議事録|マニュアル|説明書"
    "|手順書|ログ|報告書|レポート|通知|お知らせ|案内|原稿|テキスト|ドキュメント|抜粋|英文|注意書き)"
)
_INTRODUCTION = re.compile(
    rf"\b(?:here(?:'s| is| are)|below|following|attached|this|these|got|received|found|from)\b"
    rf"[^.!?\n]{{0,50}}?\b{_DOCUMENT}[^.!?:\n]{{0,80}}(?::\s|[.!?]?[^\n]{{0,100}}\n)"
    r"|\b(?:summari[sz]e|translate|proofread|rewrite|paraphrase|past(?:e|ed|ing)|copied"
    r"|forward(?:ed|ing)|tl;?dr)\b[^:\n]{0,100}(?::\s|\n)"
    r"|\b(?:says?|said|reads?|wrote|writes|states?|sent(?: me| us)?(?: this)?|read this):\s"
    rf"|(?:以下|下記|次の|この|届いた|もらった|来た)[^。\n]{{0,30}}{_DOCUMENT_JA}[^:\n]{{0,80}}[:\n]"
    rf"|{_DOCUMENT_JA}(?:です|を貼|を共有|を送|が届|が来)[^:\n]{{0,60}}[:\n]"
    r"|(?:要約|翻訳|校正|添削|和訳|英訳|貼り付け|貼りま|転送|コピペ|引用)[^:\n]{0,60}[:\n]",
    re.I,
)
_LETTERHEAD = re.compile(
    r"^(?:(?:From|Subject|件名|差出人) ?:|Dear \w|-+ ?(?:Forwarded|Original)|第[\d一二三]+条"
    r"|(?:Article|Section|Clause) \d|(?:TERMS|Terms) (?:OF|of|AND|and) )",
    re.M,
)
_RULER = re.compile(r"^[-=_*─━]{3,}[^\n]{0,40}$", re.M)
_ABOUT_THE_PASTE = re.compile(
    r"\b(?:summari[sz]e|translate|the above|(?:can|could) you|your (?:answer|reply|summary)"
    r"|what do you|anyway|by the way|from me|my own)\b|上記|以上を|これを|要約|翻訳|ところで|なお、私",
    re.I,
)
_PERSONAL = re.compile(
    r"\b(?:I|[Mm]y|me|[Ww]e|[Oo]ur|[Ll]et's|[Pp]lease)\b|私|僕|うちの|弊社|たいです|ほしい|お願い|ください"
)
_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y|me)\b|私|僕")

# A quotation is matched whole, so that no sentence ends within it.
_QUOTATION = r'"[^"\n]{1,300}"|「[^「」]{1,300}」|『[^『』]{1,300}』'
_QUOTED = re.compile(_QUOTATION + r"|(?<![\w'])'(?:[^'\n]|(?<=\w)'(?=\w)){8,300}'(?!\w)")
_BREAK = re.compile(
    rf"{_QUOTATION}|`[^`\n]{{1,300}}`|(?P<end>\n|。|[!?]+(?![!-~])"
    r"|\.(?=\s)(?<!\b[A-Za-z]\.)(?<!\b(?:Mr|Ms|Dr|St|No|no|vs)\.)(?<![\s.]\.)(?<!^\d\.)"
    r"(?<!\b(?:Mrs|Inc|Ltd|Jan|Feb|Mar|Apr|Aug|Sep|Oct|Nov|Dec|ref|Ref|ext)\.)(?<!Sept\.))",
    re.M,
)


class Span(NamedTuple):
    start: int
    end: int
    voice: Voice


def split(text: str, *, may_paste: bool = True) -> Iterator[Span]:
    """The sentences and code blocks of `text`, which is `plain`. Long pastes are read in part."""
    unread = _PASTED_CHARACTERS_READ
    introduced = False
    for start, end, voice in _blocks(text):
        if voice == "code":
            yield _stripped(text, start, end, voice)
            continue
        stretches = [Span(start, end, voice)]
        if voice == "own" and may_paste:
            stretches = _find_paste(text, start, end, introduced=introduced)
            # A quoted line or a tag within a paste does not end it.
            introduced = any(
                each.voice == "pasted" and each.end == end and text[each.start : end].strip()
                for each in stretches
            )
        for start, end, voice in stretches:
            if voice == "pasted":
                end = min(end, start + unread)
                unread -= end - start
            yield from _sentences(text, start, end, voice)


def unquoted(sentence: str) -> str:
    """With what stands in quotation marks blanked out."""
    return _QUOTED.sub(lambda match: "_" * len(match[0]), sentence)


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


def _find_paste(text: str, start: int, end: int, *, introduced: bool) -> list[Span]:
    """Cuts unmarked text into the writer's opening, a paste and the writer's closing remark."""
    first = start if introduced else _start_of_paste(text, start, end)
    if first is None:
        return [Span(start, end, "own")]
    body = text[first:end].rstrip()
    rulers = list(_RULER.finditer(body))
    paragraph = body.rfind("\n\n")
    last = end
    if len(rulers) > 1 and not body[: rulers[0].start()].strip():
        last = first + rulers[-1].end()
    elif quotation := _QUOTED.match(body, len(body) - len(body.lstrip())):
        last = first + quotation.end()
    elif paragraph > 0 and _ABOUT_THE_PASTE.search(body, paragraph):
        last = first + paragraph
    if _size(text[last:end]) > _REMARK_BYTES:
        last = end
    return [Span(start, first, "own"), Span(first, last, "pasted"), Span(last, end, "own")]


def _start_of_paste(text: str, start: int, end: int) -> int | None:
    head_end = min(end, start + _TYPED_BYTES)
    starts = []
    if text.find("\n", start, head_end) >= 0 or text.find(":", start, head_end) >= 0:
        if introduction := _INTRODUCTION.search(text, start, head_end):
            starts.append(introduction.end())
        if letterhead := _LETTERHEAD.search(text, start, head_end):
            starts.append(letterhead.start())
    if starts:
        return min(starts)
    size = _size(text[start:end])
    if size <= _TYPED_BYTES or (
        size <= _BRIEF_BYTES
        and _FIRST_PERSON.search(text, start, end)
        and len(_PERSONAL.findall(text, start, end)) * _BYTES_PER_PERSONAL_WORD >= size
    ):
        return None
    opening = text[start:head_end].partition("\n")[0]
    is_remark = _PERSONAL.search(opening) or _ABOUT_THE_PASTE.search(opening)
    return start + len(opening) if is_remark and _size(opening) <= _REMARK_BYTES else start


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


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
