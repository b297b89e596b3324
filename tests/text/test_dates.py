from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memsvc.recall.query.times import read_times
from memsvc.text.normalising import fold

# A Thursday in Tokyo, while it is still Wednesday in UTC.
NOW = datetime.fromisoformat("2024-01-18T07:00+09:00")


def periods(query, ahead=True):
    times, _ = read_times(fold(query), NOW)
    found = times.past or times.ahead * ahead
    return [(f"{each.start:%Y-%m-%d}", (each.stop - each.start).days) for each in found]


@pytest.mark.parametrize(
    ("query", "start", "days"),
    [
        ("What did I eat last Tuesday?", "2024-01-16", 1),
        ("last Thursday", "2024-01-11", 1),
        ("my trip in March", "2023-03-01", 31),
        ("What happened on 3 June, 2022?", "2022-06-03", 1),
        ("on October 13th", "2023-10-13", 1),
        ("on 09.01.2024", "2024-01-09", 1),
        ("2023-05-04", "2023-05-04", 1),
        ("in 2022", "2022-01-01", 365),
        ("two weeks ago", "2024-01-01", 7),
        ("yesterday", "2024-01-17", 1),
        ("last weekend", "2024-01-13", 2),
        ("先週末", "2024-01-13", 2),
        ("on Tuesday last week", "2024-01-09", 1),
        ("last week on Sunday", "2024-01-14", 1),
        ("on January 12 last year", "2023-01-12", 1),
        ("in January of last year", "2023-01-01", 31),
        ("last January", "2023-01-01", 31),
        ("on the 3rd?", "2024-01-03", 1),
        ("on the 25th", "2023-12-25", 1),
        ("on the 3rd of last month", "2023-12-03", 1),
        ("on 8/12", "2023-08-12", 1),
        ("between March and May", "2023-03-01", 92),
        ("since November", "2023-11-01", 78),
        ("3月から5月まで", "2023-03-01", 92),
        ("July 10-16", "2023-07-10", 7),
        ("10 to 16 July 2022", "2022-07-10", 7),
        ("from July 28 to August 3, 2021", "2021-07-28", 7),
        ("2023-07-10/16", "2023-07-10", 7),
        ("2023-07-10/2023-07-16", "2023-07-10", 7),
        ("7/10-7/16", "2023-07-10", 7),
        ("7月10日から16日まで", "2023-07-10", 7),
        ("7月10日(月)〜16日(日)", "2023-07-10", 7),
        ("7月10～16日", "2023-07-10", 7),
        ("12月28日から1月3日", "2023-12-28", 7),
        ("先週の月曜から水曜", "2024-01-08", 3),
        ("next week", "2024-01-22", 7),
        ("来週の水曜", "2024-01-24", 1),
        ("in two days", "2024-01-20", 1),
        ("a couple of days ago", "2024-01-16", 1),
        ("3ヶ月後", "2024-04-01", 30),
        ("10日の夕食", "2024-01-10", 1),
        ("先月10日", "2023-12-10", 1),
        ("今月3日に話した", "2024-01-03", 1),
        ("ゆうべ", "2024-01-17", 1),
        ("先週話した本", "2024-01-08", 7),
        ("８月１２日の夕食", "2023-08-12", 1),
        ("八月十二日", "2023-08-12", 1),
        ("1月18日", "2024-01-18", 1),
        ("8/12の予定", "2023-08-12", 1),
        ("三日前", "2024-01-15", 1),
        ("おとといの昼", "2024-01-16", 1),
        ("先週の金曜に", "2024-01-12", 1),
        ("先週の月曜日", "2024-01-08", 1),
        ("去年の1月", "2023-01-01", 31),
        ("先月の15日", "2023-12-15", 1),
        ("2021年に行った所", "2021-01-01", 365),
        ("2022年の8月", "2022-08-01", 31),
        ("令和5年3月の旅行", "2023-03-01", 31),
        ("平成三十一年", "2019-01-01", 365),
        ("令和元年5月1日", "2019-05-01", 1),
        ("Where was I last summer?", "2023-06-01", 92),
        ("last winter", "2022-12-01", 90),
        ("What did I buy this winter?", "2023-12-01", 91),
        ("in the fall of 2021", "2021-09-01", 91),
        ("去年の夏に行った所", "2023-06-01", 92),
        ("2021年春", "2021-03-01", 92),
        ("我昨天吃了什么", "2024-01-17", 1),
        ("지난주에", "2024-01-08", 7),
    ],
)
def test_a_date_is_read_from_now(query, start, days):
    assert periods(query) == [(start, days)]


@pytest.mark.parametrize("form", ["{0}月{1}日", "{0}월 {1}일", "2023年{0}月{1}日", "2023/{0}/{1}"])
def test_every_month_is_read_as_a_month(form):
    for month in range(2, 13):
        for day in (1, 11, 28):
            assert periods(form.format(month, day)) == [(f"2023-{month:02}-{day:02}", 1)]
        assert periods(f"{month}月")[0][0] == f"2023-{month:02}-01"


def test_days_begin_at_the_offset_of_now():
    [period] = read_times("what did i eat today?", NOW)[0].past
    assert period.start == datetime.fromisoformat("2024-01-17T15:00Z")


def test_today_and_a_weekday_count_only_when_the_query_looks_back():
    for ahead in (
        "What shall I cook today?",
        "Book a table for Friday",
        "この夏の予定は？",
        "Any plans this summer?",
        "今日は何を食べたい？",
    ):
        assert periods(ahead, ahead=False) == []
    for back in ("What did I cook on Wednesday?", "水曜日に何を食べた？"):
        assert periods(back) == [("2024-01-17", 1)]


DATE_PARTS = (
    "0|1|12|31|99|2023|1900|年|月|日|の|前|冬|令和|先週|先月|金曜|十"
    "|/|.|-| |in |may |last |since |から|on the |th|월|ago"
)


@given(st.lists(st.sampled_from(DATE_PARTS.split("|")), max_size=8).map("".join))
def test_any_jumble_of_date_parts_gives_periods_or_none(query):
    assert all(days > 0 for _, days in periods(query))


def test_several_dates_are_all_found():
    assert periods("in March 2023 or yesterday") == [("2023-03-01", 31), ("2024-01-17", 1)]


@pytest.mark.parametrize(
    "query",
    [
        "May I march on?",
        "on the 3rd floor",
        "It cost 2000 yen",
        "order 2023-1004",
        "13月45日",
        "2023-19-45",
        "from 1.2.10 to 1.2.11",
        "3ヶ月かかる",
        "1日に3回、5日で終わる",
    ],
)
def test_what_only_looks_like_a_date_is_none(query):
    assert periods(query) == []


@pytest.mark.parametrize(
    "query", ["999 years ago", "999年前", "February 30", "0月0日", "十十十年前"]
)
def test_impossible_dates_do_not_fail(query):
    assert all(start >= "1900" for start, _ in periods(query))
