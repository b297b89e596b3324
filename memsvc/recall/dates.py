"""Finds the days that a query speaks of. A pattern spots the phrases and dateparser reads them."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import datetime, timedelta

from memsvc.recall.seasons import SEASON, read_season
from memsvc.recall.wording import LOOKS_BACK

_MAX_PHRASES = 4

_MONTH = (
    "(?:january|february|march|april|may|june|july|august|september|october|november|december"
    r"|(?:jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\.?)"
)
_MONTH_NUMBER = "(?:1[0-2]|0?[1-9])"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_YEAR = r"(?:19|20)\d\d"
_WEEKDAY = "(?:mon|tues|wednes|thurs|fri|satur|sun)day"
_COUNT = r"(?:\d{1,3}|an?|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve)"
_NUMERIC = rf"{_YEAR}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]{_YEAR}"
_ENGLISH = (
    rf"(?:{_DAY} (?:of )?{_MONTH}|{_MONTH} {_DAY})(?:,? ?{_YEAR})?|{_MONTH},? (?:of )?{_YEAR}"
    # Alone, "May" is a verb or a name, and 2000 is an amount.
    rf"|(?:(?<=\bin )|(?<=\bduring )|(?<=\bof )|(?<=\blast )|(?<=\bmid-)|(?<=\bearly )"
    rf"|(?<=\blate ))(?:{_MONTH}|{_YEAR})"
    rf"|(?:last )?{_WEEKDAY}|(?:last|this) (?:week|month|year)"
    rf"|{_COUNT} (?:day|week|month|year)s? ago"
    r"|day before yesterday|yesterday|today|last night"
)
_JAPANESE = (
    rf"(?<!\d)(?:{_YEAR}年(?:{_MONTH_NUMBER}月(?:\d\d?日)?)?|{_MONTH_NUMBER}月(?:\d\d?日)?"
    r"|\d\d?/\d\d?(?=[のにはで(])"
    r"|(?<=月の)\d\d?日"
    r"|\d{1,3}(?:日|週間|[ヶかカケヵ]月|年)前)"
    r"|一昨日|昨日|今日|先々週|先週|今週|先々月|先月|今月|去年|昨年|今年|[月火水木金土日]曜日"
)
_CHINESE = r"前天|昨天|今天|上周|本周|上个月|这个月|(?<!\d)\d{1,3}(?:天|周|个月)前"
_KOREAN = (
    "어제|오늘|지난 ?[주달]|작년|올해"
    rf"|(?<!\d)(?:{_YEAR}년 ?)?{_MONTH_NUMBER}월(?: ?\d\d?일)?"
)
_PHRASE = re.compile(
    rf"(?P<season>{SEASON})|(?<![a-z0-9/.])(?P<en>{_NUMERIC}|{_ENGLISH})(?![a-z0-9])"
    rf"|(?P<ja>{_JAPANESE})|(?P<zh>{_CHINESE})|(?P<ko>{_KOREAN})|(?P<th>เมื่อวาน|วันนี้)"
)

# "What shall I cook today?" does not ask for today's messages.
_AS_OFTEN_AHEAD = re.compile(f"today|this .+|{_WEEKDAY}|この.|今.|.曜日|本周|这个月|오늘|올해|วันนี้")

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
    "先週末": "日曜日",
    "this morning": "today",
    "last weekend": "last sunday",
    "a couple of ": "two ",
    "a few ": "three ",
    "past week": "last week",
    "past month": "last month",
}
_REWORDED = re.compile("|".join(_REWORDINGS))
_KANJI_NUMBER = re.compile("[一二三四五六七八九十]{1,3}(?=[年月日週ヶかカ天周个])")
_YEARS_BEFORE_ERA = {"令和": 2018, "平成": 1988, "昭和": 1925}
_ERA_YEAR = re.compile(rf"({'|'.join(_YEARS_BEFORE_ERA)})(\d\d?|元)(?=年)")
_SHORT_WEEKDAY = re.compile("(?<=[月火水木金土日]曜)(?!日)")


@dataclass(frozen=True, slots=True)
class Period:
    start: datetime
    stop: datetime


def find_periods(folded: str, now: datetime) -> list[Period]:
    """The days, weeks, months, seasons and years that a text names, at the offset of `now`."""
    text = _reword(folded)
    periods: list[Period] = []
    previous_end = None
    looks_back = LOOKS_BACK.search(text)
    for _, found in zip(range(_MAX_PHRASES), _PHRASE.finditer(text), strict=False):
        # 先週の火曜日, 去年の3月: the second phrase is read from the end of the first.
        narrows = previous_end is not None and text[previous_end : found.start()] in ("", "の")
        base = periods[-1].stop if narrows else now
        phrase = found.group()
        if not (looks_back or narrows) and _AS_OFTEN_AHEAD.fullmatch(phrase):
            continue
        if re.fullmatch(r"\d+日", phrase):  # 先月の15日. Alone, it would be read as 15 days ago.
            phrase = f"{periods[-1].start.month}月{phrase}" if narrows else ""
        language = str(found.lastgroup)
        if re.fullmatch(f"{_YEAR}年", phrase):  # Or it would be read as that many years ago.
            phrase, language = phrase[:-1], "en"
        period = _read(phrase, language, base, inside=narrows)
        previous_end = found.end() if period else None
        if period:
            periods[len(periods) - narrows :] = [period]
    return periods


def _reword(text: str) -> str:
    text = _REWORDED.sub(lambda found: _REWORDINGS[found.group()], text)
    text = _ERA_YEAR.sub(_in_common_era, _KANJI_NUMBER.sub(_in_digits, text))
    return _SHORT_WEEKDAY.sub("日", text)


def _in_common_era(found: re.Match[str]) -> str:
    return str(_YEARS_BEFORE_ERA[found[1]] + int(found[2].replace("元", "1")))


def _in_digits(found: re.Match[str]) -> str:
    value = 0
    for character in found.group():
        digit = int(unicodedata.numeric(character))
        value = (value or 1) * 10 if digit == 10 else value + digit
    return str(value)


def _read(phrase: str, language: str, base: datetime, *, inside: bool) -> Period | None:
    if language == "season":
        return Period(*read_season(phrase, base))

    from dateparser.date import DateDataParser

    local = base.replace(tzinfo=None)
    if inside and "曜" not in phrase:  # a weekday is looked for before the base, a date up to it
        local -= timedelta(seconds=1)
    settings = {"RELATIVE_BASE": local, "PREFER_DATES_FROM": "past", "TIMEZONE": "UTC"}
    if re.fullmatch(rf"\d\d?\.\d\d?\.{_YEAR}", phrase):
        settings["DATE_ORDER"] = "DMY"  # as everywhere that dates are written with dots
    elif not re.search(_YEAR, phrase):
        settings["DATE_ORDER"] = "MDY"  # or the 12 of 12月15日 would be taken for the year
    read = DateDataParser(languages=[language], settings=settings).get_date_data(phrase)
    if read.date_obj is None or not 1900 <= read.date_obj.year < 3000:
        return None
    day = datetime(read.date_obj.year, read.date_obj.month, read.date_obj.day, tzinfo=base.tzinfo)
    return _whole(read.period, day)


def _whole(unit: str, day: datetime) -> Period:
    """The calendar year, month, week or day in which `day` lies."""
    if unit == "year":
        start = day.replace(month=1, day=1)
        return Period(start, start.replace(year=start.year + 1))
    if unit == "month":
        start = day.replace(day=1)
        return Period(start, (start + timedelta(days=31)).replace(day=1))
    if unit == "week":
        start = day - timedelta(days=day.weekday())
        return Period(start, start + timedelta(weeks=1))
    return Period(day, day + timedelta(days=1))
