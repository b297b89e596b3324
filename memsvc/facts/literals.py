"""Finds ids, amounts, dates and other values that must be kept to the letter."""

import re
from typing import NamedTuple

_MONTH = (
    r"(?i:jan(?:uary)?|feb(?:ruary)?|march|apr(?:il)?|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?|(?-i:May|Mar))\b\.?"
)
_DAY = r"[0-3]?\d(?:st|nd|rd|th)?\b"
_YEAR = r"(?:,? (?:19|20)\d\d\b)"
_NUMBER = r"\d{1,15}(?:[,.]\d{1,6}){0,5}"
_KANJI = "[〇一二三四五六七八九十百千万億]"
_NUMBER_JA = rf"(?:(?:{_NUMBER}|{_KANJI}){{1,8}}+)"
_SPELLED = (
    r"(?i:(?:(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|fifteen|twenty"
    r"|thirty|forty|fifty|sixty|seventy|eighty|ninety|hundred|thousand|million)[ -]){1,6})"
)
_SCALE = r"(?: ?(?:[kKmM]|bn|million|billion|thousand)\b|[万億])?"
_CURRENCY = "(?:USD|EUR|GBP|JPY|CAD|AUD|CHF|CNY|INR|KRW|SGD|HKD|NZD|SEK|BRL|MXN)"
_MONEY_WORD = r"(?i:dollars?|euros?|yen|bucks|rupees|yuan|francs|cents|quid|pounds sterling)"
_UNIT = (
    r"(?:%|°[CF]?|(?i:percent|[kmgt]i?b|[mg]bps|[mg]hz|kwh?|mah|[km]?g|[kcm]?m|ml|lbs?|oz|ms|px|v|w"
    r"|pounds|inch(?:es)?|feet|miles|lit(?:er|re)s|degrees|(?:second|minute|hour|day|night|week"
    r"|month|year|word|character|line|page|unit|item|seat|guest|user|request|token|attendee"
    r"|room|ticket|piece|licen[sc]e|adult|passenger|replica)s?|people|copies|retries)\b)"
)
_UNIT_JA = (
    "(?:パーセント|キロ|グラム|センチ|ミリ|メートル|文字|ページ|時間|週間|日間|[かヶカ]月|営業日"
    "|[個台名人件枚本冊部泊室席箱秒分字行回度℃歳])"
)
_EDGE = r"(?<![A-Za-z0-9_])"

# Where two could match at one place, the earlier wins.
_PATTERNS = {
    "link": r"https?://[!#-&(-;=?-~]{3,300}(?<![.,;:!?)])",
    "email": r"(?<![.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,5}",
    "date": (
        r"(?:19|20)\d\d[-/.][01]?\d[-/.][0-3]?\d(?![\d-])(?:T[\d:]{5,8}Z?)?"
        r"|[0-3]?\d[-/.][0-3]?\d[-/.](?:19|20)\d\d\b|[0-3]?\d/[0-3]?\d/\d\d\b"
        rf"|{_MONTH} (?:the )?{_DAY}{_YEAR}?|{_DAY} (?:of )?{_MONTH}{_YEAR}?"
        rf"|(?:(?:令和|平成)?{_NUMBER_JA}年 ?)?{_NUMBER_JA}月 ?(?:{_NUMBER_JA}日|末)"
    ),
    "amount": (
        rf"(?:[A-Z]{{0,2}}[$€£¥₹₩]|{_CURRENCY}) ?{_NUMBER}{_SCALE}"
        rf"|{_NUMBER}{_SCALE} ?(?:{_CURRENCY}\b|{_MONEY_WORD}\b|[€$])|{_SPELLED}{_MONEY_WORD}"
        rf"|{_NUMBER_JA} ?(?:円|ドル|ユーロ|ウォン)"
    ),
    "phone": (
        r"\+\d{1,3}[ -]?\(?\d{1,4}\)?(?:[ -]?\d{2,4}){2,4}\b|\(\d{2,4}\) ?\d{3,4}-\d{4}\b"
        r"|\d{2,4}-\d{2,4}-\d{4}(?![\w-])"
    ),
    "time": (
        r"[012]?\d(?::[0-5]\d)? ?(?i:[ap]m\b|[ap]\.m\.)|[012]?\d:[0-5]\d\b"
        r"|[012]?\d時(?!間)(?:半|[0-5]?\d分)?"
    ),
    "day": (
        rf"(?i:(?:mon|tues|wednes|thurs|fri|satur|sun)day\b)|[月火水木金土日]曜|{_MONTH}{_YEAR}"
        r"|(?<=the )[0-3]?\d(?:st|nd|rd|th)\b|[01]?\d/[0-3]?\d(?![\d/])|Q[1-4]\b(?!-)"
        r"|(?:\d{4}年)?[01]?\d月|[0-3]?\d日(?![間目中])"
    ),
    "quantity": rf"{_NUMBER}[ -]?{_UNIT}(?!-)|{_NUMBER}[万千]? ?{_UNIT_JA}|{_NUMBER} ?(?:[kK]\b|[万億])",
    "version": r"v\d{1,4}(?:\.\d{1,4}){1,3}\b|\d{1,4}(?:\.\d{1,4}){2,3}\b(?::\d{2,5})?",
    "path": (
        r"(?<![/:.])(?:~|\.{1,2})?(?:/[\w.-]{1,60}){2,12}(?<!\.)|[A-Z]:\\[!-~]{2,200}"
        r"|(?:s3|gs|postgres(?:ql)?|redis|ssh)://[!-~]{3,200}"
    ),
    "id": (
        r"#\d{3,20}\b|〒 ?\d{3}-\d{4}|\d{3,6}(?:[- ]\d{4,8}){1,4}\b(?<!\b(?:19|20)\d\d-(?:19|20)\d\d)"
        r"|(?=[\w-]{0,80}\d)(?=[\w-]{0,80}[A-Za-z])(?!\d{1,4}(?:-?[a-z]{1,12}){1,3}(?![\w-]))"
        r"[A-Za-z0-9]{1,80}+(?:[-_./][A-Za-z0-9]{1,64}+){0,12}"
        r"|\d{5,30}\b"
    ),
    "model": r"(?:[A-Z][A-Za-z]{1,15}|i[A-Z][a-z]{1,8}) \d{1,4}(?:\.\d{1,3})?(?![\w%:/,-]?\w)",
    "number": _NUMBER,
}
_LITERAL = re.compile(
    rf"(?:{_EDGE}|(?=[$€£¥〒]))(?=[!-~€£¥₹₩〒令平月火水木金土日]|{_KANJI})(?:"
    + "|".join(f"(?P<{name}>{pattern})" for name, pattern in _PATTERNS.items() if name != "model")
    + ")",
    re.ASCII,
)
_MODEL = re.compile(_EDGE + _PATTERNS["model"], re.ASCII)
_HINT = re.compile(rf"[\d@/\\]|day\b|曜|{_KANJI}[円月ド]|dollar|euro|yen|bucks")

_LABEL = (
    r"(?i:\b(?:id|number|no\.|code|reference|ref|pin|password|passcode|serial|sku|model|locator"
    r"|username|handle|codename|code name|hostname|host|server|bucket|branch|cluster|key|plate"
    r"|coupon|voucher|confirmation|repo|database|table|namespace|domain|address)\b)"
    r"|番号|コード|ID|型番|品番|パスワード|合言葉|ユーザー名|コードネーム|ホスト名|ブランチ名?"
)
_NAMED = re.compile(
    rf"(?:{_LABEL})(?: name)?(?:(?: is(?: now| called| named)?| ?[:=]| ?は、?|) ?[\"「']?"
    r"(?P<shaped>[A-Z]{4,20}(?:-[A-Z]{1,20}){0,4}\b|[A-Za-z]{1,30}(?:[-_./][A-Za-z]{1,30}){1,6})"
    r"|(?: is(?: now| called| named)? | ?[:=] ?| ?は、? ?)"
    r"(?P<word>[A-Z][A-Za-z]{2,30}|\"[^\"]{2,40}\"|「[^」]{2,40}」|[ァ-ー]{3,20}(?=です)))",
    re.ASCII,
)
_NUMBERED = re.compile(
    rf"(?:{_LABEL}|(?i:\b(?:order|ticket|invoice|account|case|room|port|gate|flight|seat|unit"
    r"|version|build|issue|pr|extension|ext|suite|locker|policy|booking|zip|postcode|member)\b)"
    r"|ポート|内線|口座|バージョン|チケット)(?: is| was| ?[:=#]| ?[はが]、?)? ?(?:now |actually )?$",
    re.ASCII,
)
_NOISE = re.compile(r"[\s,]|(?<=\d)(?:st|nd|rd|th)\b")


class Literal(NamedTuple):
    type: str
    start: int
    end: int
    text: str
    """Without the spacing and case that differ between two spellings of one value."""


def find_literals(sentence: str) -> list[Literal]:
    """In order of appearance. `sentence` is `plain`."""
    spans = []
    if _HINT.search(sentence):
        models = {match.end(): match.start() for match in _MODEL.finditer(sentence)}
        for match in _LITERAL.finditer(sentence):
            type_, (start, end) = str(match.lastgroup), match.span()
            if type_ == "number" and _NUMBERED.search(sentence, max(0, start - 30), start):
                type_ = "id"
            elif type_ == "number" and end in models:
                type_, start = "model", models[end]
            elif type_ == "id" and end - start < 5 and match[0][0] != "#":
                # As short as PS5 or mp3, it is an id only where it is called one.
                type_ = "id" if _NUMBERED.search(sentence, max(0, start - 30), start) else "model"
            spans.append((start, end, type_))
    for match in _NAMED.finditer(sentence):
        start, end = match.span(str(match.lastgroup))
        if not any(start < other_end and other < end for other, other_end, _ in spans):
            spans.append((start, end, "id"))
    return [
        Literal(type_, start, end, _NOISE.sub("", sentence[start:end].lower()))
        for start, end, type_ in sorted(spans)
    ]
