"""Finds the dates that a text names, and works out which days they mean.

A pattern spots parts of dates: "March 3", "last year", 金曜. Neighbouring parts that do not clash
are merged in any order, so "Tuesday last week" and 先週の火曜 need no rules of their own.
`find_dates` reads prose with it, and `find_day` the timestamp of a log.
"""

import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import Literal, NamedTuple, get_args

import regex
from dateutil.relativedelta import relativedelta

DateOrder = Literal["ymd", "dmy", "mdy"]
DATE_ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)

_YEARS_BEFORE_ERA = {"令和": 2018, "r": 2018, "平成": 1988, "h": 1988, "昭和": 1925}


def _numbered(*spellings: str, first: int = 0) -> dict[str, int]:
    """Each string has a language's words in order, with a slash between words that are equal."""
    return {
        word: number
        for spelling in spellings
        for number, words in enumerate(spelling.split(), first)
        for word in words.split("/")
    }


_MONTHS = _numbered(
    "january february march april may june july august september october november december",
    "jan feb mar apr may jun jul aug sep/sept oct nov dec",
    first=1,
)
_WEEKDAYS = _numbered(
    "monday tuesday wednesday thursday friday saturday sunday", "月曜 火曜 水曜 木曜 金曜 土曜 日曜"
)
_SEASONS = _numbered("spring summer autumn/fall winter", "春 夏 秋 冬", first=1)
_COUNTS = _numbered(
    "a/an/one two/couple three/few four five six seven eight nine ten eleven twelve", first=1
)
_DIRECTIONS = _numbered("last/past this next/coming", "昨/この前の この/今 次の/今度の", first=-1)
_UNITS = {"日": "day", "天": "day", "週間": "week", "周": "week", "月": "month", "年": "year"}
_RELATIVE_WORDS = {
    word.replace("_", " "): (unit, count)
    for unit, spellings in {
        "day": (
            "day_before_yesterday yesterday/last_night today/tonight/this_morning tomorrow"
            " day_after_tomorrow",
            "一昨日/おととい 昨日/きのう/昨夜/昨晩/ゆうべ 今日/今朝/今夜/今晩"
            " 明日/あした 明後日/あさって",
            "前天 昨天/어제/เมื่อวาน 今天/오늘/วันนี้ 明天/내일/พรุ่งนี้",
        ),
        "week": ("先々週 先週/上周/지난주/지난_주 今週/本周 来週/下周/다음_주 再来週",),
        "weekend": ("先々週末 先週末 今週末 来週末 再来週末",),
        "month": ("先々月 先月/上个月/지난달/지난_달 今月/这个月 来月/下个月/다음_달 再来月",),
        "year": ("一昨年/おととし 去年/昨年/작년 今年/올해 来年/明年/내년 再来年",),
    }.items()
    for word, count in _numbered(*spellings, first=-2).items()
} | {"半年前": ("month", -6), "半年後": ("month", 6)}

_YEAR = r"(?P<year>(?:19|20)\d\d)"
_MONTH = r"(?P<month>1[0-2]|0?[1-9])"
_DAY = r"(?:3[01]|[12]\d|0?[1-9])"
_KANJI = "[一二三四五六七八九十]{1,3}"
_MONTH_NAME = r"(?P<month>\L<months>)"
_ORDINAL = "(?:st|nd|rd|th)"
_TO = r"(?: ?[-~〜] ?| (?:to|through|until) (?:the )?)"
_DAYS = rf"(?P<day>{_DAY}){_ORDINAL}?(?:{_TO}(?P<last_day>{_DAY}){_ORDINAL}?)?"
_ENGLISH_UNIT = "(?P<unit>day|weekend|week|month|year)s?"
_ENGLISH_COUNT = r"(?:a )?(?P<count>\d{1,3}|\L<counts>)(?: of)?"
_ERA = r"(?<![a-z])(?P<era>\L<eras>) ?"
# Which of these numbers is the day is left to `_read_numbers`.
_THREE_NUMBERS = (
    rf"(?<!\d:)(?:{_ERA})?(?P<number>\d{{1,4}}|元) ?(?P<by>[-/.]) ?(?P<number>\d\d?)"
    r" ?(?P=by) ?(?P<number>\d{1,4})(?!:\d)"
)
# A part marked `weak` is as often something else: "May" is a verb, and 2000 is an amount.
_SPACED_PARTS = (
    rf"{_THREE_NUMBERS}(?:/(?P<last_day>{_DAY})|t[\d:]{{5,8}}z?)?",
    rf"(?<!/){_MONTH}/(?P<day>{_DAY})(?:-(?P<last_day>{_DAY}))?(?!/)(?P<weak>)",
    rf"{_DAYS} (?:of )?{_MONTH_NAME}",
    rf"{_MONTH_NAME}\.? (?:the )?{_DAYS}(?![:/]\d| \L<months>\b)",
    rf"(?:this )?(?P<direction>\L<directions>) (?:{_ENGLISH_UNIT}|{_MONTH_NAME}"
    r"|(?P<weekday>\L<weekdays>)|(?P<season>\L<seasons>))(?<! days?)",
    rf"{_ENGLISH_COUNT} {_ENGLISH_UNIT} (?:(?P<ago>ago)|from now)",
    rf"in {_ENGLISH_COUNT} {_ENGLISH_UNIT}",
    rf"(?:{_MONTH_NAME}|{_YEAR}(?![年년])|(?P<day>{_DAY}){_ORDINAL})(?P<weak>)",
)
_UNSPACED_PARTS = (
    rf"(?P<count>\d{{1,3}}|{_KANJI})[ヶかカケヵ个]?(?P<unit>\L<units>)(?:(?P<ago>前)|[後后])",
    rf"(?:{_YEAR}|{_ERA}(?P<year>\d\d?|元|{_KANJI})) ?[年년]",
    r"(?P<year>\d\d) ?年(?= ?\d\d? ?月 ?\d)",
    rf"(?:{_MONTH}|(?P<month>{_KANJI})) ?[月월](?!曜)末?",
    rf"(?P<day>{_DAY}|{_KANJI})(?:[-~〜](?P<last_day>{_DAY}))? ?[日일](?![間目中曜])"
    r"(?:\([月火水木金土日]\))?(?P<weak>)",
    r"(?P<direction>\L<directions>)(?:(?P<weekday>\L<weekdays>)日?|(?P<season>\L<seasons>))",
)
_PART = regex.compile(
    # Most positions are inside an English word or on punctuation, and this passes over them.
    r"(?=\b[a-z]|(?<=[\d_])[a-z]|\d|[^\0-~])(?:(?:(?P<word>\L<words>)|(?P<weekday>\L<weekdays>)日?"
    r"|(?P<season>\L<seasons>)(?![物服])(?P<weak>))(?:(?<![a-z])|(?![a-z]))"
    rf"|(?<!\d)(?:{'|'.join(_UNSPACED_PARTS)})(?![物服])"
    rf"|(?<![a-z\d]|\d\.)(?:{'|'.join(_SPACED_PARTS)})(?![a-z\d]))",
    regex.ASCII,
    months=_MONTHS,
    weekdays=_WEEKDAYS,
    seasons=_SEASONS,
    counts=_COUNTS,
    directions=_DIRECTIONS,
    units=_UNITS,
    eras=_YEARS_BEFORE_ERA,
    words=_RELATIVE_WORDS,
)
_JOINS_PARTS = regex.compile(r"の?|\.?,? (?:(?:of|in|on) )?(?:the )?")
_JOINS_RANGE = regex.compile(f"{_TO}|から|/")
_BEFORE_MONTH = regex.compile(
    r"(?r)\b(?:(?:in|during|of|since|early|late|between|from|until|by) |mid-)$"
)
_BEFORE_DAY = regex.compile(r"(?r)\b(?:on|by|from|since|until|between) (?:the )?$")
_AFTER_DAY = regex.compile(r"[のにはで(]|から|まで")
# 1日に3回 and 3日で count days.
_AFTER_JAPANESE_DAY = regex.compile(r"(?<!(?<!\d)[1一]日)(?:に(?![\d一二三何])|[はの]|から|まで)")
_NOUN = regex.compile(r"[ -](?!(?:of|at|and|is|to)\b)\w")
_ASCII_LOWER = {point: point + 32 for point in range(ord("A"), ord("Z") + 1)}
# What a relative part fixes: "last week" can take a weekday, but no month.
_FIXED_BY = {
    "year": {"year"},
    "month": {"year", "month"},
    "week": {"year", "month", "day"},
    "weekend": {"year", "month", "day"},
    "day": {"year", "month", "day", "weekday"},
}


class Period(NamedTuple):
    start: datetime
    stop: datetime
    """The first moment after it."""


@dataclass(frozen=True, slots=True)
class DatePhrase:
    """A date as it was worded, at `text[start:end]`."""

    start: int
    end: int
    fields: dict[str, int]
    """Some of year, season, month, day, last_day, weekday, and direction (-1 for "last")."""
    unit: str | None = None
    """In a relative date, what `fields["direction"]` counts."""
    weak: bool = False
    until: "DatePhrase | None" = None
    """The other end of a range."""
    since: bool = False

    @property
    def is_exact(self) -> bool:
        """Whether it names a month and a day, and so needs no knowledge of when it was said."""
        return "month" in self.fields and "day" in self.fields

    def period(self, now: datetime, *, ahead: bool = False) -> Period | None:
        """The days meant, in the zone of `now`, or None if the calendar has no such days.

        Where the words leave it open ("on Friday") it is the last such, or with `ahead` the next.
        """
        today = now.replace(hour=0, minute=0, second=0, microsecond=0)
        first = self._nearest(today, ahead)
        if self.until and "year" in self.until.fields:
            last = self.until._nearest(today, ahead)
            first = last and self._nearest(today if self.unit else last.start, ahead=False)
        elif self.until and first:
            last = self.until._nearest(today if self.until.unit else first.start, ahead=True)
        else:
            last = first
        if not (first and last):
            return None
        return Period(first.start, max(first.stop, last.stop, now if self.since else first.stop))

    def _nearest(self, today: datetime, ahead: bool) -> Period | None:
        direction = self.fields.get("direction", 0)
        if self.unit or "year" in self.fields:
            return self._around(today, self.unit or "year", direction if self.unit else 0)
        names = self.fields.keys()
        unit = "year" if names & {"month", "season"} else "month" if "day" in names else "week"
        options = [found for step in range(-4, 5) if (found := self._around(today, unit, step))]
        if direction < 0:
            return max((each for each in options if each.stop <= today), default=None)
        if direction > 0:
            return min((each for each in options if each.start > today), default=None)
        if ahead:
            return min((each for each in options if each.stop > today), default=None)
        return max((each for each in options if each.start <= today), default=None)

    def _around(self, today: datetime, unit: str, count: int) -> Period | None:
        """The period whose missing fields come from the day that is `count` units from today."""
        fields = self.fields
        with suppress(ValueError, OverflowError):
            day = today + _length(unit) * count
            monday = day - timedelta(days=day.weekday())
            first = day.replace(fields.get("year", day.year), fields.get("month", day.month), 1)
            if "day" in fields:
                days = max(fields.get("last_day", 0) - fields["day"], 0) + 1
                start, length = first.replace(day=fields["day"]), relativedelta(days=days)
            elif "season" in fields:
                start, length = first.replace(month=3 * fields["season"]), relativedelta(months=3)
            elif "month" in fields or unit == "month":
                start, length = first, _length("month")
            elif unit == "year":
                start, length = first.replace(month=1), _length("year")
            elif "weekday" in fields:
                start, length = monday + timedelta(days=fields["weekday"]), _length("day")
            elif unit == "weekend":
                start, length = monday + timedelta(days=5), relativedelta(days=2)
            else:
                start, length = monday if unit == "week" else day, _length(unit)
            return Period(start, start + length) if 1900 <= start.year < 3000 else None
        return None


def find_dates(text: str) -> list[DatePhrase]:
    """The dates and ranges in `text`, which is `plain` or folded, in order."""
    text = _lower(text)
    found: list[DatePhrase] = []
    previous = None
    for phrase in _merged_parts(text, _PART.finditer(text)):
        if previous and _is_range(text, previous, phrase):
            phrase = replace(previous, end=phrase.end, until=phrase, weak=False)
            if found and found[-1].start == phrase.start:
                found.pop()
        previous = None if phrase.until else phrase
        if not phrase.weak or _reads_as_date(text, phrase):
            since = text.endswith("since ", 0, phrase.start) or text.startswith("以降", phrase.end)
            found.append(replace(phrase, since=since))
    return found


def find_day(timestamp: str) -> tuple[int, int, dict[DateOrder, date]] | None:
    """Where it gives a year, month and day, and the day meant in each order that makes one."""
    text = _lower(timestamp)
    worded, numeric = [], None
    for part in _PART.finditer(text):
        if part["number"]:
            numeric = part
            break
        worded.append(part)
    for phrase in _merged_parts(text, worded):
        if phrase.fields.keys() - {"weekday"} == {"year", "month", "day"}:
            with suppress(ValueError):
                day = date(*(phrase.fields[name] for name in ("year", "month", "day")))
                return phrase.start, phrase.end, dict.fromkeys(DATE_ORDERS, day)
    return (numeric.start(), numeric.end("number"), _read_numbers(numeric)) if numeric else None


def _lower(text: str) -> str:
    """Only ASCII letters change, so that every character keeps its position."""
    return text.lower() if text.isascii() else text.translate(_ASCII_LOWER)


def _merged_parts(text: str, parts: Iterable[regex.Match[str]]) -> Iterator[DatePhrase]:
    phrase = None
    for part in filter(None, map(_read_part, parts)):
        if phrase and _JOINS_PARTS.fullmatch(text, phrase.end, part.start) and _fit(phrase, part):
            fields, unit = phrase.fields | part.fields, phrase.unit or part.unit
            phrase = DatePhrase(phrase.start, part.end, fields, unit)
        else:
            if phrase:
                yield phrase
            phrase = part
    if phrase:
        yield phrase


def _read_part(match: regex.Match[str]) -> DatePhrase | None:
    words = {name: word for name, word in match.groupdict().items() if word}
    tables = {"month": _MONTHS, "weekday": _WEEKDAYS, "season": _SEASONS, "direction": _DIRECTIONS}
    fields = {
        name: tables[name][word] if word in tables.get(name, ()) else _number(word)
        for name, word in words.items()
        if name in (*tables, "year", "day", "last_day")
    }
    unit = _UNITS.get(match["unit"], match["unit"])
    if "number" in words:
        days = _read_numbers(match)
        day = days.get("dmy") if match["by"] == "." else days.get("mdy", days.get("dmy"))
        # With a short year, 1.2.24 in prose is more often a version.
        if day is None or str(day.year) not in match.captures("number"):
            return None
        fields |= {"year": day.year, "month": day.month, "day": day.day}
    elif "era" in words:
        fields["year"] += _YEARS_BEFORE_ERA[words["era"]]
    elif len(words.get("year", "")) == 2:
        fields["year"] += 2000
    if "count" in words:
        fields["direction"] = _number(words["count"]) * (-1 if "ago" in words else 1)
    if "word" in words:
        unit, fields["direction"] = _RELATIVE_WORDS[words["word"]]
    return DatePhrase(*match.span(), fields, unit, weak=match["weak"] is not None)


def _read_numbers(match: regex.Match[str]) -> dict[DateOrder, date]:
    """The day that a date such as 3/4/25 means, in each order that makes one."""
    numbers = match.captures("number")
    if match["era"]:
        numbers[0] = str(_YEARS_BEFORE_ERA[match["era"]] + _number(numbers[0]))
    if len(numbers[0]) == 4:  # This leaves no doubt, whatever the order of other dates.
        day = _day_from(numbers, "ymd")
        return dict.fromkeys(DATE_ORDERS, day) if day else {}
    return {order: day for order in DATE_ORDERS if (day := _day_from(numbers, order))}


def _day_from(numbers: list[str], order: DateOrder) -> date | None:
    year, month, day = (numbers[order.index(letter)] for letter in "ymd")
    with suppress(ValueError):
        found = date(int(year) + 2000 * (len(year) == 2), int(month), int(day))
        return found if 1900 <= found.year < 2100 else None
    return None


def _fit(one: DatePhrase, other: DatePhrase) -> bool:
    """Whether two parts make one date: neither repeats the other, and they leave no gap."""
    first, second = (
        (part.fields.keys() | _FIXED_BY.get(part.unit or "", set())) for part in (one, other)
    )
    both = first | second
    if "season" in both:
        return not first & second and both <= {"season", "year", "direction"} and "year" in both
    if "weekday" in both and "day" not in both:
        return False
    return not first & second and ("month" in both or "year" not in both)


def _is_range(text: str, first: DatePhrase, last: DatePhrase) -> bool:
    if text.endswith("between ", 0, first.start) and text[first.end : last.start] == " and ":
        return True
    certain = not (first.weak and last.weak) or first.is_exact or _reads_as_date(text, first)
    return certain and bool(_JOINS_RANGE.fullmatch(text, first.end, last.start))


def _reads_as_date(text: str, part: DatePhrase) -> bool:
    """Whether the words around a weak part make a date of it: "in May", but not "the 3rd floor"."""
    before = (text, max(part.start - 20, 0), part.start)
    if part.is_exact:
        return bool(_BEFORE_DAY.search(*before) or _AFTER_DAY.match(text, part.end))
    if text[part.end - 1] in "日)":
        return bool(_AFTER_JAPANESE_DAY.match(text, part.end))
    if "day" in part.fields:
        return bool(_BEFORE_DAY.search(*before)) and not _NOUN.match(text, part.end)
    return "season" not in part.fields and bool(_BEFORE_MONTH.search(*before))


def _length(unit: str) -> relativedelta:
    days = {"day": 1, "week": 7, "weekend": 7}.get(unit, 0)
    return relativedelta(days=days, months=int(unit == "month"), years=int(unit == "year"))


def _number(word: str) -> int:
    if word.isascii():
        return _COUNTS.get(word) or int(word)
    value = 0
    for character in word.replace("元", "一"):
        digit = int(unicodedata.numeric(character))
        value = (value or 1) * 10 if digit == 10 else value + digit
    return value
