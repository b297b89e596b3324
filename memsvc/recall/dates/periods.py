"""The periods that a text's phrases stand for."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from memsvc.recall.dates import phrases
from memsvc.recall.dates.phrases import MONTH, YEAR
from memsvc.recall.dates.seasons import read_season
from memsvc.recall.wording import LOOKS_BACK

_MAX_PHRASES = 4
_MOMENT = timedelta(seconds=1)


@dataclass(frozen=True, slots=True)
class Period:
    start: datetime
    stop: datetime


def find_periods(folded: str, now: datetime) -> list[Period]:
    """The days, weeks, months, seasons and years that a text names, at the offset of `now`."""
    text = phrases.reword(folded)
    periods: list[Period] = []
    previous_end = None
    looks_back = LOOKS_BACK.search(text)
    for _, found in zip(range(_MAX_PHRASES), phrases.PHRASE.finditer(text), strict=False):
        phrase, before = found.group(), text[: found.start()]
        gap = "?" if previous_end is None else before[previous_end:]
        # 先週の火曜日, 去年の3月: the second phrase is read from the end of the first.
        narrows = bool(phrases.NARROWING.fullmatch(gap))
        if not (looks_back or narrows) and phrases.AS_OFTEN_AHEAD.fullmatch(phrase):
            continue
        if re.fullmatch(r"\d+日", phrase) and not narrows:
            continue
        base = periods[-1].stop - _MOMENT if narrows else now
        if before.endswith("last ") and re.fullmatch(MONTH, phrase):
            base = _whole("month", _midnight(now)).start - _MOMENT
        period = _resolve(phrase, str(found.lastgroup), base, inside=narrows)
        previous_end = found.end() if period else None
        if period is None:
            continue
        if phrases.UNTIL.fullmatch(gap) and periods[-1].start < period.stop:
            period = Period(periods.pop().start, period.stop)
        elif before.endswith("since ") or text.startswith("以降", found.end()):
            period = Period(period.start, max(period.stop, now))
        periods[len(periods) - narrows :] = [period]
    return periods


def _resolve(phrase: str, language: str, base: datetime, *, inside: bool) -> Period | None:
    """Steps in where dateparser does not know a phrase, or takes a number for a time ago."""
    if language == "season":
        return Period(*read_season(phrase, base))
    if phrase in ("last weekend", "先週末"):
        monday = _whole("week", _midnight(base)).start
        return Period(monday - timedelta(days=2), monday)
    if day := re.fullmatch(r"(\d\d?)(?:日|st|nd|rd|th)", phrase):
        month = base.month if inside or int(day[1]) <= base.day else (base.month - 2) % 12 + 1
        return _read(f"{month}月{day[1]}日", "ja", base)
    if re.fullmatch(f"{YEAR}年", phrase):
        return _read(phrase[:-1], "en", base)
    # A weekday is looked for before the base's day, and a date up to it.
    return _read(
        phrase, language, base + _MOMENT if inside and re.search("曜|day", phrase) else base
    )


def _read(phrase: str, language: str, base: datetime) -> Period | None:
    from dateparser.date import DateDataParser

    local = base.replace(tzinfo=None)
    settings = {"RELATIVE_BASE": local, "PREFER_DATES_FROM": "past", "TIMEZONE": "UTC"}
    if re.fullmatch(rf"\d\d?\.\d\d?\.{YEAR}", phrase):
        settings["DATE_ORDER"] = "DMY"  # as everywhere that dates are written with dots
    elif not re.search(YEAR, phrase):
        settings["DATE_ORDER"] = "MDY"  # or the 12 of 12月15日 would be taken for the year
    read = DateDataParser(languages=[language], settings=settings).get_date_data(phrase)
    if read.date_obj is None or not 1900 <= read.date_obj.year < 3000:
        return None
    return _whole(read.period, _midnight(read.date_obj.replace(tzinfo=base.tzinfo)))


def _midnight(moment: datetime) -> datetime:
    return moment.replace(hour=0, minute=0, second=0, microsecond=0)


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
