from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from memsvc.errors import InvalidInput

CLEAN = """session,role,content,created_at
s1,user,"請求書①を, ""至急""
お願いします",2024-03-15 09:30:00
s1,assistant,髙橋が承ります,2024-03-15 09:31:00
"""
EXPECTED = [
    ("s1", "user", '請求書①を, "至急"\nお願いします', datetime(2024, 3, 15, 9, 30, tzinfo=UTC)),
    ("s1", "assistant", "髙橋が承ります", datetime(2024, 3, 15, 9, 31, tzinfo=UTC)),
]
HEADER = CLEAN.splitlines()[0]


def separated(separator):
    return CLEAN.replace(", ", "\0").replace(",", separator).replace("\0", ", ")


def dated(*dates):
    return "role,text,date\n" + "".join(f'user,hi,"{date}"\n' for date in dates)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        separated(";"),
        separated("\t"),
        separated(", "),
        "sep=;\n" + separated(";"),
        "Chat log, March\n\n" + CLEAN + ",,,\n\n",
        CLEAN.replace("s1,assistant", f"\n{HEADER}\ns1,Assistant "),
        CLEAN.replace(HEADER, "Conversation ID,SENDER,Message,Timestamp (UTC)"),
        CLEAN.replace(HEADER, "会話ＩＤ,発言者,本文,送信日時")
        .replace("user", "お客様")
        .replace("assistant", "オペレーター"),
        CLEAN.replace("created_at", "date,time").replace("-15 ", "-15,"),
    ],
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(read, save, content):
    assert read(save(content, "log.csv")) == (EXPECTED, {})


@pytest.mark.parametrize(("written", "named"), [("cp932", "Shift_JIS"), ("utf-16", "utf-16")])
def test_another_encoding_must_be_named(read, save, written, named):
    path = save(CLEAN.encode(written), "log.csv")
    with pytest.raises(InvalidInput, match=f"--encoding {named.lower()}"):
        read(path)
    assert read(path, named) == (EXPECTED, {})


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-03-15T23:30:00+09:00",
        "2024/3/15 14:30",
        "2024年3月15日(金) 14時30分",
        "２０２４年３月１５日　午後２：３０",
        "令和6年3月15日 14:30",
        "R6.3.15 14:30",
        "24年3月15日 14時30分",
        "Fri Mar 15 14:30:00 2024",
        "3/15/2024 2:30 PM",
        "3/15/24 14:30",
        "15.03.2024 14.30",
        "March 15, 2024 at 2:30pm",
        "15-Mar-2024 14:30",
        "Fri Mar 15 2024 23:30:00 GMT+0900 (日本標準時)",
        "2024/03/15 23:30 JST",
        "20240315143000",
        "1710513000",
        "1710513000000",
        "45366.6041666667",
    ],
)
def test_dates_are_read_as_people_spell_them(read, save, spelling):
    rows, _ = read(save(dated(spelling), "log.csv"))
    assert [row[3] for row in rows] == [datetime(2024, 3, 15, 14, 30, tzinfo=UTC)]


@pytest.mark.parametrize(
    "spelling",
    [
        "soon",
        "14:30",
        "3/15",
        "1/2/3",
        "2024-02-30",
        "2024-03-15 9:00 +9999",
        "2024-03-15 9:00 CST",
    ],
)
def test_a_date_that_cannot_be_read_is_not_made_up(read, save, spelling):
    assert read(save(dated(spelling), "log.csv")) == ([], {"unreadable date": 1})


def test_an_ambiguous_date_names_its_line_and_the_option(read, save):
    path = save(dated("01/01/2024", "01/02/2024"), "log.csv")
    with pytest.raises(InvalidInput, match=r"line 3: the date 01/02/2024 .*--date-order dmy"):
        read(path)
    assert read(path, date_order="dmy")[0][1][3].month == 2
    assert read(path, date_order="mdy")[0][1][3].month == 1


def test_a_later_date_settles_the_order(read, save):
    rows, _ = read(save(dated("01/02/2024", "13/02/2024"), "log.csv"))
    assert [row[0] for row in rows] == ["2024-02-01", "2024-02-13"]
    with pytest.raises(InvalidInput, match=r"line 3: .* in another order"):
        read(save(dated("13/02/2024", "02/13/2024"), "log.csv"))


def test_the_timezone_applies_to_dates_that_name_none(read, save):
    path = save(dated("2024-03-15 09:00", "2024-03-15T09:00Z"), "log.csv")
    rows, _ = read(path, timezone=ZoneInfo("Asia/Tokyo"))
    assert [row[3].astimezone(UTC).hour for row in rows] == [0, 9]


def test_a_table_sorted_newest_first_is_turned_round(read, save):
    content = "role,text,date\nuser,c,2024/3/1 9:01\nbot,b,2024/3/1 9:00\nuser,a,2024/3/1 9:00\n"
    assert [row[2] for row in read(save(content, "log.csv"))[0]] == ["a", "b", "c"]


def test_a_row_may_hold_a_question_and_its_answer(read, save):
    rows, _ = read(save("質問,回答,日付\nc,d,2024/3/2\na,b,2024/3/1\n", "log.csv"))
    assert ["".join(row[1:3]) for row in rows] == ["usera", "assistantb", "userc", "assistantd"]


def test_unknown_headings_and_speakers_name_their_options(read, save):
    path = save("who,said\nMika,Hello\nHaru,Welcome\n", "log.csv")
    with pytest.raises(InvalidInput, match="--column text=HEADING"):
        read(path)
    with pytest.raises(InvalidInput, match=r"line 2: .*'Mika', 'Haru'.*--assistant"):
        read(path, columns={"text": "said"})
    rows, _ = read(path, columns={"text": "said"}, assistants=["haru"])
    assert [row[1] for row in rows] == ["user", "assistant"]


def test_other_users_rows_stay_out(read, save):
    rows = "1,aiko,user,mine\n1,,bot,to me\n1,ben,user,his\n1,bot-7,bot,to him\n2,ben,user,too\n"
    path = save("session,user_id,role,text\n" + rows, "log.csv")
    found, skips = read(path, user="aiko")
    assert ([row[2] for row in found], skips) == (["mine", "to me"], {"another user's message": 3})
    with pytest.raises(InvalidInput, match="--owner"):
        read(path, user="carol")
    assert len(read(path, user="carol", owner="ben")[0]) == 3
    assert len(read(path, user="carol", owner="*")[0]) == 5


@pytest.mark.parametrize(
    "content",
    [
        "user,assistant\nQ,A\n",
        "user,message\nMika,Q\nbot,A\n",
        "user,message,response\naiko,Q,A\nben,X,Y\n",
        "user,role,content\naiko,user,Q\naiko,ai,A\nben,user,X\n",
    ],
)
def test_a_user_column_is_read_by_its_company(read, save, content):
    rows, _ = read(save(content, "log.csv"), user="aiko")
    assert [row[1:3] for row in rows] == [("user", "Q"), ("assistant", "A")]


def test_an_unquoted_separator_does_not_cut_a_message(read, save):
    rows, skips = read(save("role,text\nuser,yes, but not today\n", "log.csv"))
    assert (rows, list(skips.values())) == ([], [1])


def test_an_open_quote_does_not_swallow_the_rest(read, save):
    with pytest.raises(InvalidInput, match="line 3: a quoted cell"):
        read(save('role,text\nuser,a\nbot,"b\nuser,c\n', "log.csv"))
