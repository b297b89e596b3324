"""Finds ids, amounts, dates and other values that must be kept to the letter."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from memsvc.text.dates import find_dates

_NUMBER = r"\d{1,15}+(?:[,.']\d{1,6}+){0,5}+"
_KANJI = "[〇一二三四五六七八九十百千万億]"
_NUMBER_JA = rf"(?:(?:{_NUMBER}|{_KANJI}){{1,8}}+)"
_SPELLED = (
    r"(?i:(?:(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|fifteen|twenty"
    r"|thirty|forty|fifty|sixty|seventy|eighty|ninety|hundred|thousand|million)[ -]){1,6})"
)
_SCALE = r"(?: ?(?:[kKmM]|bn|million|billion|thousand)\b|[万億])?"
_CURRENCY = "(?:USD|EUR|GBP|JPY|CAD|AUD|CHF|CNY|INR|KRW|SGD|HKD|NZD|SEK|BRL|MXN)"
_MONEY = r"(?i:dollars?|euros?|yen|rupees|yuan|francs|pesos|cents|pounds|grand)\b"
_UNIT = (
    r"(?:%|°[CF]?|(?i:percent|[kmgt]i?b|[mg]bps|[mg]hz|kwh?|mah|(?:[km]|mc)?g|[kcm]?m|ml|lbs?|oz"
    r"|ms|px|v|w|k|inch(?:es)?|feet|ft|(?:sq|square) \w+|(?:lit|met)(?:er|re)s|million|(?:word"
    r"|character|line|page|unit|item|seat|guest|user|request|token|attendee|room|ticket|piece"
    r"|licen[sc]e|adult|passenger|replica|employee|night|worker|node)s?|people|copies|retries)\b)"
)
_UNIT_JA = (
    "(?:パーセント|キロ|グラム|センチ|ミリ|メートル|文字|ページ|営業日|号室"
    "|[台名件部泊室席箱字℃万億])"
)
# Units that small talk is full of.
_SPAN = (
    r"(?i:(?:second|minute|hour|day|week|month|year)s?)\b"
    "|時間|週間|日間|[かヶカ]月|[個人枚本冊秒分行回度歳]"
)

# Where two could match at one place, the earlier wins.
_PATTERNS = {
    "link": [r"https?://[!#-&(-;=?-~]{3,300}(?<![.,;:!?)])"],
    "email": [r"(?<![.+-])[\w.+-]{1,64}+@[\w-]{1,63}(?:\.[\w-]{1,63}){1,5}"],
    "amount": [
        rf"(?:[A-Z]{{0,2}}[$€£¥₹₩]|{_CURRENCY}) ?{_NUMBER}{_SCALE}",
        rf"{_NUMBER}{_SCALE} ?(?:{_CURRENCY}\b|{_MONEY}|[€$])|{_SPELLED}{_MONEY}",
        rf"{_NUMBER_JA} ?(?:円|ドル|ユーロ|ウォン)",
    ],
    "phone": [
        r"\+\d{1,3}[ -]?\(?\d{1,4}\)?(?:[ -]?\d{2,4}){2,4}\b|\(\d{2,4}\) ?\d{3,4}-\d{4}\b",
        r"\d{2,4}-\d{2,4}-\d{4}(?![\w-])",
    ],
    "time": [
        r"[012]?\d(?::[0-5]\d)? ?(?i:[ap]m\b|[ap]\.m\.)|[012]?\d:[0-5]\d\b",
        r"[012]?\d時(?!間)(?:半|[0-5]?\d分)?",
    ],
    # What `find_dates` passes over, since it names no one period.
    "day": [r"(?!24/7)[0-3]?\d/[0-3]?\d(?:/\d\d)?(?![\d/])|Q[1-4]\b(?!-)|(?<=毎月)[0-3]?\d日"],
    "street": [
        r"\d{1,5}[A-Z]? (?:[A-Z]\w+ ){1,3}(?:St(?:reet)?|R(?:oa)?d|Ave(?:nue)?|Lane|Drive)\b",
        r"\d{1,2}丁目[\d番地号-]{0,12}",
    ],
    "quantity": [rf"{_NUMBER}[ -]?{_UNIT}(?!-)|{_NUMBER} ?{_UNIT_JA}"],
    "span": [rf"{_NUMBER}[ -]?(?:{_SPAN})"],
    "version": [r"v\d{1,4}(?:\.\d{1,4}){1,3}\b|\d{1,4}(?:\.\d{1,4}){2,3}\b(?::\d{2,5})?"],
    "path": [
        r"(?<![/:.])(?:~|\.{1,2})?(?:/[\w.-]{1,60}){2,12}(?<!\.)|[A-Z]:\\[!-~]{2,200}",
        r"[a-z][a-z\d]{1,12}://[!-~]{3,200}",
        r"[\w-]{2,40}+(?:[./][\w-]{1,40}){0,6}\.(?:com|org|net|io|jp|dev|internal|local|py|ts|js|json"
        r"|ya?ml|toml|csv|xlsx|pdf|sql|sh)\b",
    ],
    "id": [
        r"#\d{3,20}\b|〒 ?\d{3}-\d{4}|\d{1,4}-\d{1,4}-\d{1,4}\b",
        r"\d{3,6}(?:[- ]\d{4,8}){1,4}\b(?<!\b(?:19|20)\d\d-(?:19|20)\d\d)",
        # Letters and digits together, but not 1990s, 3rd or 5-year-old.
        r"(?=[\w/-]{0,80}\d)(?=[\w-]{0,80}[A-Za-z])(?!\d{1,4}(?:-?[a-z]{1,12}+){1,3}(?![\w-]))"
        r"[A-Za-z0-9]{1,80}+(?:[-_./][A-Za-z0-9]{1,64}+){0,12}",
        r"\d{5,30}\b",
    ],
    "number": [_NUMBER],
}
_HINT = re.compile(
    rf"[\d@/\\]|\w\.\w|day\b|曜|{_KANJI}[円月ド]|{_MONEY}|ber\b|uary|April|Ju|Aug|March"
)
# A name before a number, as in "LaserJet 4250", but not a sentence's first word.
_MAKE = re.compile(
    r"(?:(?<=[^\s.!?] )[A-Z]|(?<=[^ -~])[A-Z]|\b[A-Za-z][a-z]*[A-Z])[A-Za-z]+ $", re.A
)
_FIGURE = re.compile(r"(?!(?:19|20)\d\d$)(?:\d{3}|\d+[.,]\d)")
_SHORT_ID = re.compile(r"[^#].{0,3}|[A-Za-z][a-z]+-\d{1,2}|.*(?:\d0s|-old)")

_LABEL = (
    r"(?i:\b(?:id|number|no\.|code|reference|ref|pin|password|passcode|serial|sku|model|locator"
    r"|username|handle|codename|code name|hostname|host|server|bucket|branch|cluster|key|plate"
    r"|coupon|voucher|confirmation|repo|database|table|namespace|domain|network|passphrase"
    r"|slug|tag|alias|project|tenant|region|channel|queue|ssid|login|account|environment)(?!\w))"
    r"|番号|コード|ID|型番|品番|パスワード|合言葉|ユーザー名|コードネーム|ホスト名|ブランチ名?"
)
_IS = r"(?:'s| is| was)(?: now| actually| called| named)?| ?[:=#]| ?[はが]、?"
_NAMED = re.compile(
    rf"(?:{_LABEL}|reservation|booking)(?: name)?(?:(?:{_IS}|,)? ?[\"「']?"
    r"(?P<shaped>[A-Z]{4,20}(?:-[A-Z]{1,20}){0,4}\b|[A-Za-z]{1,30}(?:[-_./][A-Za-z]{1,30}){1,6})"
    rf"|(?:{_IS}) ?"
    r"(?P<word>[A-Z][A-Za-z]{2,30}|\"[^\"]{2,40}\"|「[^」]{2,40}」|[ァ-ー]{3,20}(?=です)))",
    re.ASCII,
)
_NUMBERED = re.compile(
    rf"(?:{_LABEL}|(?i:\b(?:order|ticket|invoice|account|case|room|port|gate|flight|seat|unit|apt"
    r"|apartment|version|build|issue|pr|extension|ext|suite|locker|policy|booking|zip|member)\b)"
    rf"|ポート|内線|口座|バージョン|チケット)(?:{_IS})? ?$",
    re.ASCII,
)
_JOINED = re.compile(r"\w[-_/=]$", re.ASCII)
_NOISE = re.compile(r"[\s,]|(?<=\d)(?:st|nd|rd|th)\b")


class ExactValue(NamedTuple):
    type: str
    start: int
    end: int
    text: str
    """Without the spacing and case that differ between two spellings of one value."""


def find_values(sentence: str) -> list[ExactValue]:
    """In order of appearance. `sentence` is `plain`."""
    spans = []
    if _HINT.search(sentence):
        spans = list(_dates(sentence))
        rest = sentence
        for start, end, _ in spans:
            rest = rest[:start] + "\0" * (end - start) + rest[end:]
        spans += map(_typed, _any_value().finditer(rest))
    for match in _NAMED.finditer(sentence):
        start, end = match.span(str(match.lastgroup))
        if not any(start < other_end and other < end for other, other_end, _ in spans):
            spans.append((start, end, "id"))
    return [
        ExactValue(type_, start, end, _NOISE.sub("", sentence[start:end].lower()))
        for start, end, type_ in sorted(spans)
    ]


def _dates(sentence: str) -> Iterator[tuple[int, int, str]]:
    """Those that name a day, a month or a weekday, and are not part of an id or a link."""
    for date in find_dates(sentence):
        joined = _JOINED.search(sentence, max(0, date.start - 2), date.start)
        if not joined and date.fields.keys() & {"day", "month", "weekday"}:
            is_day = date.fields.keys() & {"day", "year"}
            yield date.start, date.end, "date" if date.is_exact else "day" if is_day else "weekday"


@cache
def _any_value() -> re.Pattern[str]:
    edge = rf"(?:(?<!\w)|(?=[$€£¥〒]))(?=[!-~€£¥₹₩〒]|{_KANJI})"
    named = (f"(?P<{name}>{'|'.join(patterns)})" for name, patterns in _PATTERNS.items())
    return re.compile(f"{edge}(?:{'|'.join(named)})", re.ASCII)


def _typed(match: re.Match[str]) -> tuple[int, int, str]:
    """A bare number, or a code as short as PS5, is known by the words before it."""
    start, end = match.span()
    type_ = str(match.lastgroup)
    if type_ == "span" and _FIGURE.match(match[0]):
        return start, end, "figure"
    if type_ == "number" or (type_ == "id" and _SHORT_ID.fullmatch(match[0])):
        before = (match.string, max(0, start - 30), start)
        if _NUMBERED.search(*before):
            return start, end, "id"
        if type_ == "id":
            return start, end, "number" if match[0].islower() else "model"
        if _MAKE.search(*before):
            return start, end, "model"
        if _FIGURE.match(match[0]):
            return start, end, "figure"
    return start, end, type_
