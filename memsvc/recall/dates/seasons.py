"""Seasons, which dateparser does not know: three whole months each, north of the equator."""

import re
from datetime import datetime

from memsvc.recall.dates.phrases import YEAR

_FIRST_MONTHS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
_FIRST_MONTHS |= {"春": 3, "夏": 6, "秋": 9, "冬": 12}
_NAME = re.compile("|".join(_FIRST_MONTHS))


def read_season(phrase: str, base: datetime) -> tuple[datetime, datetime]:
    """The start and stop of the one in the year named, or else of the latest before `base`."""
    month = _FIRST_MONTHS[_NAME.findall(phrase)[0]]

    def of(year: int) -> tuple[datetime, datetime]:
        start = datetime(year, month, 1, tzinfo=base.tzinfo)
        return start, start.replace(year=year + month // 12, month=month % 12 + 3)

    if named := re.search(YEAR, phrase):
        return of(int(named.group()))
    over = phrase.startswith(("last", "昨"))
    latest = (of(base.year - back) for back in range(3))
    return next((start, stop) for start, stop in latest if (stop if over else start) <= base)
