"""How dates are worded. The patterns read folded text."""

import re
import unicodedata

MONTH = (
    "(?:january|february|march|april|may|june|july|august|september|october|november|december"
    r"|(?:jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\.?)"
)
_MONTH_NUMBER = "(?:1[0-2]|0?[1-9])"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
YEAR = r"(?:19|20)\d\d"
_WEEKDAY = "(?:mon|tues|wednes|thurs|fri|satur|sun)day"
_COUNT = r"(?:\d{1,3}|an?|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve)"
_NUMERIC = rf"{YEAR}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]{YEAR}"
_ENGLISH = (
    rf"(?:{_DAY} (?:of )?{MONTH}|{MONTH} {_DAY})(?:,? ?{YEAR})?|{MONTH},? (?:of )?{YEAR}"
    # Alone, "May" is a verb or a name, and 2000 is an amount.
    rf"|(?:(?<=\bin )|(?<=\bduring )|(?<=\bof )|(?<=\blast )|(?<=\bmid-)|(?<=\bearly )"
    rf"|(?<=\blate )|(?<=\bsince ))(?:{MONTH}|{YEAR})"
    r"|(?<=\bon )\d\d?/\d\d?(?!/)|(?<=\bon the )\d\d?(?:st|nd|rd|th)(?![ -]\w)"
    rf"|last weekend|(?:last )?{_WEEKDAY}|(?:last|this) (?:week|month|year)"
    rf"|{_COUNT} (?:day|week|month|year)s? ago"
    r"|day before yesterday|yesterday|today|last night"
)
_JAPANESE = (
    rf"(?<!\d)(?:{YEAR}年(?:{_MONTH_NUMBER}月(?:\d\d?日)?)?|{_MONTH_NUMBER}月(?:\d\d?日)?"
    r"|\d\d?/\d\d?(?=[のにはで(])"
    r"|(?:(?<=月の)|(?<=月))\d\d?日"
    r"|\d{1,3}(?:日|週間|[ヶかカケヵ]月|年)前)"
    r"|一昨日|昨日|今日|先々週|先週末?|今週|先々月|先月|今月|去年|昨年|今年|[月火水木金土日]曜日"
)
_CHINESE = r"前天|昨天|今天|上周|本周|上个月|这个月|(?<!\d)\d{1,3}(?:天|周|个月)前"
_KOREAN = (
    "어제|오늘|지난 ?[주달]|작년|올해"
    rf"|(?<!\d)(?:{YEAR}년 ?)?{_MONTH_NUMBER}월(?: ?\d\d?일)?"
)
_SEASON_NAME = "(?:spring|summer|autumn|fall|winter)"
# Alone, a season is as often a topic ("summer shoes") or another word altogether.
_SEASON = (
    rf"\b(?:(?:last|this) {_SEASON_NAME}|{_SEASON_NAME},? (?:of )?{YEAR})\b"
    "|(?:この|[昨今]|(?<=年の)|(?<=年))[春夏秋冬](?![物服])"
)
PHRASE = re.compile(
    rf"(?P<season>{_SEASON})|(?<![a-z0-9/.])(?P<en>{_NUMERIC}|{_ENGLISH})(?![a-z0-9])"
    rf"|(?P<ja>{_JAPANESE})|(?P<zh>{_CHINESE})|(?P<ko>{_KOREAN})|(?P<th>เมื่อวาน|วันนี้)"
)

NARROWING = re.compile("の?|,? (?:in|on|on the) ")
"""What stands between a period and a part of it."""
UNTIL = re.compile("から|[~〜]| until in ")

# "What shall I cook today?" does not ask for today's messages.
AS_OFTEN_AHEAD = re.compile(f"today|this .+|{_WEEKDAY}|この.|今.|.曜日|本周|这个月|오늘|올해|วันนี้")

# Everyday wordings that dateparser knows by another.
_REWORDINGS = {
    "おととい": "一昨日",
    "きのう": "昨日",
    "昨夜": "昨日",
    "昨晩": "昨日",
    "今朝": "今日",
    "一昨年": "2年前",
    "おととし": "2年前",
    "半年前": "6ヶ月前",
    "ゆうべ": "昨日",
    "this morning": "today",
    "a couple of ": "two ",
    "a few ": "three ",
    "past week": "last week",
    "past month": "last month",
}
_REWORDED = re.compile("|".join(_REWORDINGS))
# "Tuesday last week" is turned round, so that the wider period comes first, as in Japanese.
_WIDER_LAST = re.compile(
    rf"\b(?:[io]n )?({_WEEKDAY}|(?:{_DAY} (?:of )?)?{MONTH}(?: {_DAY})?|the {_DAY}),? (?:of )?"
    r"((?:last|this) (?:week|month|year))\b"
)
_RANGE = re.compile(rf"\b(?:between|from) ((?:{_DAY} )?{MONTH}(?: {_DAY})?) (?:and|to|until) ")
_KANJI_NUMBER = re.compile("[一二三四五六七八九十]{1,3}(?=[年月日週ヶかカ天周个])")
_YEARS_BEFORE_ERA = {"令和": 2018, "平成": 1988, "昭和": 1925}
_ERA_YEAR = re.compile(rf"({'|'.join(_YEARS_BEFORE_ERA)})(\d\d?|元)(?=年)")
_SHORT_WEEKDAY = re.compile("(?<=[月火水木金土日]曜)(?!日)")


def reword(text: str) -> str:
    text = _REWORDED.sub(lambda found: _REWORDINGS[found.group()], text)
    text = _WIDER_LAST.sub(_wider_first, _RANGE.sub(r"in \1 until in ", text))
    text = _ERA_YEAR.sub(_in_common_era, _KANJI_NUMBER.sub(_in_digits, text))
    return _SHORT_WEEKDAY.sub("日", text)


def _wider_first(found: re.Match[str]) -> str:
    return f"{found[2]} {'on' if found[1].startswith('the') else 'in'} {found[1]}"


def _in_common_era(found: re.Match[str]) -> str:
    return str(_YEARS_BEFORE_ERA[found[1]] + int(found[2].replace("元", "1")))


def _in_digits(found: re.Match[str]) -> str:
    value = 0
    for character in found.group():
        digit = int(unicodedata.numeric(character))
        value = (value or 1) * 10 if digit == 10 else value + digit
    return str(value)
