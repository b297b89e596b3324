"""Reads a timestamp as logs and spreadsheets spell it. It never guesses the order of a date.

`dates.py` finds the day, and dateutil reads what is left: the time and the zone.
"""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from dateutil import parser

from memsvc.text.dates import DATE_ORDERS, DateOrder, find_day
from memsvc.text.normalising import normalise

Readings = dict[DateOrder, datetime]
"""The moment that a timestamp means, in each order of day, month and year that makes one."""

_MAX_CHARACTERS = 100
_NUMBER = re.compile(r"\d+(\.\d+)?")
_ONLY_FIGURES = re.compile(r"[-+\d/.: ]+")
# Both parsers would take 9.30 for a fraction of an hour or a second.
_DOTTED_TIME = re.compile(r"[ T]\d\d?(\.\d\d){1,2}\b")
_RESPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"[\u2010-\u2015\u2212]", "-"),
        (r"(?<=\d)(?=[A-Za-z])", " "),
        (r"\([^()]*\)|[月火水木金土日]曜日?", " "),
        (r"(\d+)時 ?(\d+)分 ?(\d+)秒", r"\1:\2:\3"),
        (r"(\d+)時 ?(\d+)分?", r"\1:\2"),
        (r"(\d+)時", r"\1:00"),
        (r"午前 ?([\d:]+)", r"\1 AM"),
        (r"午後 ?([\d:]+)", r"\1 PM"),
        # dateutil reads GMT+9 as POSIX does: nine hours behind.
        (r"(GMT|UTC) ?(?=[+-]\d)", " "),
    )
]
# Abbreviations with more than one meaning, such as CST and IST, are left out.
_ZONE_HOURS = {"JST": 9, "KST": 9, "CET": 1, "CEST": 2, "EST": -5, "EDT": -4, "PST": -8, "PDT": -7}
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001
_SOME_DAY, _OTHER_DAY = datetime(2000, 1, 1), datetime(2004, 3, 3)  # noqa: DTZ001


def read_timestamp(value: str | float) -> Readings:
    """Empty if `value` is no timestamp. The moments have a zone only if it gives one."""
    with suppress(ValueError, OverflowError, OSError):
        readings = _read(normalise("NFKC", str(value)[:_MAX_CHARACTERS]))
        return {order: moment for order, moment in readings.items() if 1900 <= moment.year < 3000}
    return {}


def _read(text: str) -> Readings:
    if _NUMBER.fullmatch(text):
        return dict.fromkeys(DATE_ORDERS, _from_number(text))
    if not _DOTTED_TIME.search(text):
        with suppress(ValueError):
            return dict.fromkeys(DATE_ORDERS, datetime.fromisoformat(text))
    for pattern, replacement in () if _ONLY_FIGURES.fullmatch(text) else _RESPELLINGS:
        text = pattern.sub(replacement, text)
    if not (found := find_day(text)):
        # dateutil fills a missing field from its default, so a second default shows that it did.
        moment = _parse(text)
        return dict.fromkeys(DATE_ORDERS, moment) if moment == _parse(text, _OTHER_DAY) else {}
    start, end, days = found
    moment = _parse(f"{text[:start]} {min(days.values(), default=date.min)} {text[end:]}")
    return {order: datetime.combine(day, moment.timetz()) for order, day in days.items()}


def _parse(text: str, default: datetime = _SOME_DAY) -> datetime:
    text = _DOTTED_TIME.sub(lambda time: time[0].replace(".", ":"), " ".join(text.split()))
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    return parser.parse(text, default=default, tzinfos=_zone)


def _from_number(text: str) -> datetime:
    """The count of digits tells the unit: no two of these overlap in the years of chat logs."""
    digits = len(text.partition(".")[0])
    if digits == 5:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(text) * 86_400))
    if digits in (8, 12, 14):
        return datetime.strptime(text.ljust(14, "0"), "%Y%m%d%H%M%S")  # noqa: DTZ007
    if digits in (10, 13, 16, 19):
        return datetime.fromtimestamp(float(text) / 10 ** (digits - 10), UTC)
    raise ValueError(text)


def _zone(name: str | None, offset_seconds: int | None) -> int | None:
    if offset_seconds is not None or name is None:
        if abs(offset_seconds or 0) >= 86_400:
            raise ValueError("no zone is a day away")
        return offset_seconds
    if name not in _ZONE_HOURS:
        raise ValueError(name)
    return _ZONE_HOURS[name] * 3600
