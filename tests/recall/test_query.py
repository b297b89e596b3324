from datetime import UTC, datetime

import pytest

from memsvc.recall.chunking import MAX_BYTES
from memsvc.recall.query import reading
from memsvc.recall.query.turns import is_opening, is_pleasantry, weigh_turns

NOW = datetime(2024, 1, 18, tzinfo=UTC)


def read_query(text, now, speakers):
    return reading.read_query([text], now, speakers)


def lead_in(turns):
    return [turn for turn, _ in weigh_turns(turns)[1:]]


@pytest.mark.parametrize(
    ("text", "role"),
    [
        ("Where did I park?", "user"),
        ("Can you recommend a film for me?", "user"),
        ("Which hotel did you suggest for my trip?", "assistant"),
        ("Remind me of the recipe you gave me", "assistant"),
        ("私の誕生日はいつ？", "user"),
        ("前に教えてくれたお店はどこ？", "assistant"),
        ("あなたと私で決めた締め切りはいつだっけ？", None),
        ("order status", None),
    ],
)
def test_i_and_you_tell_whose_words_are_sought(text, role):
    assert read_query(text, NOW, []).role == role


def test_a_named_speaker_is_no_keyword():
    query = read_query("What is Al's salary?", NOW, ["al", "sal"])
    assert query.speakers == {"al"}
    assert list(query.terms) == ["salari"]
    assert read_query("田中さんの趣味", NOW, ["田中"]).speakers == {"田中"}


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("What are Fahim's hobbies?", {"fahim khan"}),
        ("Where does Mr Khan work?", {"fahim khan", "sara khan"}),
        ("Where does Sara Khan work?", {"sara khan"}),
        ("Any travel plans?", set()),
        ("田中さんの趣味は？", {"田中太郎"}),
        ("花子はどこに住んでる？", {"佐藤 花子"}),
        ("田の様子は？", set()),
    ],
)
def test_part_of_a_name_finds_the_speaker(text, named):
    speakers = ["fahim khan", "sara khan", "travel bot", "田中太郎", "佐藤 花子"]
    assert read_query(text, NOW, speakers).speakers == named


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("Can you list the order in which I brought up bikes, across our chats?", ["bike"]),
        ("Give me a full summary of my kitchen", ["kitchen"]),
        ("旅行をまとめてください", ["旅", "行", "旅行"]),
        ("Where is the order for my list?", ["order", "list"]),
        ("Have I raised hens?", ["rais", "hen"]),
        ("Summarize", ["summar"]),
    ],
)
def test_asking_for_an_overview_is_no_part_of_the_subject(text, terms):
    assert list(read_query(text, NOW, []).terms) == terms


def test_words_that_only_look_like_a_request_for_an_overview_are_embedded():
    assert read_query("まとめて買った本", NOW, []).to_embed == [("まとめて買った本", 1)]


def test_a_question_about_a_speaker_is_embedded_in_their_voice():
    assert read_query("Where is Ken's car?", NOW, ["ken"]).to_embed[0][0] == "Ken: Where is my car?"
    assert read_query("田中さんの趣味", NOW, ["田中"]).to_embed[0][0] == "田中: 私の趣味"


def test_addressing_the_assistant_by_name_still_seeks_the_users_words():
    query = read_query("Aria, where will I stay?", NOW, ["aria", "will"])
    assert (query.role, query.speakers, query.to_embed[0][0]) == ("user", {"aria"}, query.text)


def test_a_name_alone_is_still_searched_for():
    assert list(read_query("Ken", NOW, ["ken"]).terms) == ["ken"]


def test_a_long_paste_is_read_at_both_ends():
    query = read_query("Regarding invoices: " + "ログ " * 100_000 + "why zebra?", NOW, [])
    assert {"invoic", "zebra"} <= query.terms.keys()
    assert len(query.text.encode()) <= MAX_BYTES + 1


@pytest.mark.parametrize(
    "turn",
    [
        "Thanks!",
        "Thank you so much, that was really helpful.",
        "ok, got it",
        "Great, thanks for your help!",
        "Good morning",
        "👍",
        "Hi there, how are you?",
        "こんにちは！元気？",
        "",
        "ありがとうございます！",
        "ありがとう、助かりました。",
        "はい、わかりました",
        "了解です",
        "Thanks, that worked!",
        "Thanks, Claude!",
        "Thanks a million!",
        "Got it, thanks for the info",
        "教えてくれてありがとう",
        "いつもありがとー！",
        "ありがとう、やってみます",
        "参考になりました",
        "サンキュー",
    ],
)
def test_pleasantries_ask_for_nothing(turn):
    assert is_pleasantry(["It ships on Friday.", turn])


@pytest.mark.parametrize(
    "turn",
    [
        "Thanks! And my address?",
        "Thanks, now the invoice",
        "Thanks for that. Book Kyoto.",
        "ありがとう。次は京都の宿",
        "猫",
        "うどん",
        "why",
        "what was the fine",
        "how much was it",
        "was it good",
        "Thanks, cancelled.",
        "どうだった",
        "それは？",
    ],
)
def test_anything_more_is_no_pleasantry(turn):
    assert not is_pleasantry([turn])


def test_a_greeting_leaves_the_opening_turn_to_come():
    assert is_opening(["hi", "Hello! What can I do for you?", "Where shall I eat?"])
    assert not is_opening(["Plan my trip", "Where to?", "hi", "Hello!", "Kyoto"])


def test_yes_to_an_offer_asks_for_what_was_offered():
    turns = ["Shall I look up your last order?", "Yes please"]
    assert not is_pleasantry(turns)
    assert lead_in(turns) == turns[:1]


@pytest.mark.parametrize(
    "turn", ["and that one?", "How much was it?", "Why?", "それは？", "それっていくらだった？"]
)
def test_a_follow_up_takes_the_turns_before_it(turn):
    assert lead_in(["old", "my bike", "The red one?", turn]) == ["my bike", "The red one?"]


@pytest.mark.parametrize(
    "turn",
    [
        "What is my blood type?",
        "Is it true that my sister moved to Lisbon last year?",
        "私の血液型は？",
        "妹の誕生日はいつ？",
        "17×23は？",
        "光合成とは？",
    ],
)
def test_a_new_question_stands_alone(turn):
    assert lead_in(["my bike", "The red one?", turn]) == []
