import json

import pytest

from memsvc.errors import Unavailable
from memsvc.store.scope import UserRef

SEARCH = "/v1/users/aiko/search"


def test_keywords_find_a_message_as_soon_as_it_is_written(client, say, settle, small_talk):
    settle()
    for query, text in [
        ("Where are the spare keys?", "The spare keys are under the flowerpot."),
        ("ひまわり畑ロード", "ひまわり畑ロードは来月まで工事中です。"),
        ("北京烤鸭", "我昨天吃了北京烤鸭。"),
        ("고양이", "우리 고양이는 세 살이에요"),
        ("ต้มยำกุ้ง", "ฉันชอบกินต้มยำกุ้งมาก"),
    ]:
        say("weather", {"role": "assistant", "content": text})
        reply = client.post(SEARCH, json={"query": query}).json()
        assert reply["results"][0]["text"] == text
    assert reply["pending"] == 5
    settle()
    assert client.post(SEARCH, json={"query": "keys"}).json()["pending"] == 0


def test_meaning_finds_a_paraphrase_in_either_language(say, find, settle, small_talk):
    say("a", "Peanuts make my throat swell up.")
    say("b", "祖母は糖尿病の治療を受けています。")
    settle()
    assert find("food allergies")[0] == "Peanuts make my throat swell up."
    assert find("おばあちゃんの病気")[0] == "祖母は糖尿病の治療を受けています。"


def test_an_answer_is_found_through_its_question(say, find, settle, small_talk):
    say("a", "Hello again.", "What colour did you paint the kitchen?", "Teal, in the end.")
    settle()
    assert "Teal, in the end." in find("What colour is my kitchen?", k=2)


def test_the_end_of_a_long_message_is_found_and_it_counts_once(client, say, settle, small_talk):
    text = "Rotate the tyres and check the brakes. " * 60 + "The garage's door code is zebra."
    say("car", "How do I look after a car?", text)
    settle()
    results = client.post(SEARCH, json={"query": "garage door code"}).json()["results"]
    assert results[0]["text"] == text
    assert text[slice(*results[0]["span"])].endswith("zebra.")
    assert len({result["id"] for result in results}) == len(results) == 10


def test_one_huge_paste_leaves_room_for_other_messages(say, find):
    say("log", "timeout on the gateway\n" * 13_000)
    say("chat", "The gateway was replaced.")
    assert len(find("gateway timeout")) == 2


def test_an_identifier_matches_exactly_in_either_width(say, find, settle):
    for number in range(10290, 10297):
        say(f"s{number}", f"Where is my order A-{number}? I need that order today.")
    say("x", {"role": "assistant", "content": "Ａ－１０２９８は発送済みです。"})
    settle()
    assert "A-10293" in find("ｏｒｄｅｒ Ａ－１０２９３")[0]
    assert find("Where is my order a-10298?")[0] == "Ａ－１０２９８は発送済みです。"


def test_a_date_in_the_query_picks_the_day_and_a_wrong_one_hides_nothing(
    say, find, settle, small_talk
):
    for day, dish in [("07-20", "ramen"), ("08-12", "curry"), ("08-22", "sushi")]:
        say(day, f"I had {dish} for dinner.", created_at=f"2023-{day}T11:00Z")
    settle()
    now = "2023-08-25T12:00+09:00"
    assert "sushi" in find("What did I have for dinner last Tuesday?", now=now)[0]
    assert "ramen" in find("What did I have for dinner in July?", now=now)[0]
    assert "curry" in find("8月12日の夕食は？", now=now)[0]
    assert "curry" in find("the curry that I had in January", now=now)[0]


def test_a_busy_wrong_day_does_not_crowd_out_the_best_match(say, find):
    say("a", "The gym locker code is 4417.", created_at="2023-08-01T11:00Z")
    say("b", *(f"The gym locker room {n}." for n in range(30)), created_at="2023-08-12T11:00Z")
    found = find("What was the gym locker code on 12 August 2023?")
    assert "The gym locker code is 4417." in found


def test_the_speaker_whom_a_query_means_comes_first(say, find, settle, small_talk):
    say("a", {"name": "Ken", "content": "My favourite sport is judo."})
    say("b", {"name": "Mio", "content": "My favourite sport is tennis.", "role": "assistant"})
    settle()
    assert "judo" in find("What is Ken's favourite sport?")[0]
    assert "tennis" in find("What is Mio's favourite sport?")[0]
    assert "judo" in find("私の好きなスポーツは？")[0]
    assert "tennis" in find("あなたの好きなスポーツは？")[0]


def test_a_tools_name_is_a_keyword_and_no_speaker(client, say, find):
    call = {"type": "function_call", "call_id": "c", "name": "weather", "arguments": "{}"}
    batch = {"format": "openai-responses", "messages": [call]}
    assert client.post("/v1/users/aiko/sessions/a/messages", json=batch).is_success
    say("b", "I dislike humid weather.")
    assert "I dislike humid weather." in find("weather preferences")


def test_what_only_the_assistant_said_beats_the_users_other_words(say, find, settle, small_talk):
    say("a", "I have just signed up.", "Welcome! Your locker is number 42.")
    settle()
    assert "42" in find("Which locker is mine?")[0]


def test_long_replies_do_not_bury_what_the_user_said(say, find, settle):
    advice = "Running a marathon takes training, so build up your marathon distance slowly. " * 14
    say("a", "By the way, I ran my first marathon in Osaka.", advice)
    for number in range(3):
        say(f"b{number}", "Any tips on stamina?", f"Plan {number}. {advice}")
    settle()
    assert "Osaka" in find("first marathon location")[0]


@pytest.mark.parametrize("rule", ["Always give me prices in euros.", "値段は必ずユーロで書いて。"])
def test_amid_long_replies_a_standing_instruction_is_favoured(client, say, settle, rule):
    advice = "A good chair supports the lower back, and its height can be adjusted. " * 14
    say("a", rule, advice, "Which chair suits a tall person?", "I would always try it. " + advice)
    settle()
    asked = {"query": "What should I pay for a desk chair?", "explain": True}
    results = client.post(SEARCH, json=asked).json()["results"]
    assert [each["text"] for each in results if "always_or_never" in each["signals"]] == [rule]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"session": "a"}, {"tea 1", "tea 2"}),
        ({"session": "nowhere"}, set()),
        ({"role": "assistant"}, {"tea 2"}),
        ({"since": "2023-02-01T09:00+09:00"}, {"tea 3"}),
        ({"until": "2023-01-01T00:00Z"}, {"tea 1", "tea 2"}),
        ({"metadata": {"shop": "京都", "rank": 1.0}}, {"tea 3"}),
        ({"metadata": {"shop": "京都"}, "role": "user"}, {"tea 1", "tea 3"}),
        ({"metadata": {"rank": True}}, set()),
    ],
)
def test_filters_narrow_the_results(say, find, filters, expected):
    say("a", "tea 1", "tea 2", created_at="2023-01-01T00:00Z", metadata={"shop": "京都"})
    say("b", "tea 3", created_at="2023-02-01T00:00Z", metadata={"shop": "京都", "rank": 1})
    assert set(find("tea", **filters)) == expected


def test_a_filter_applies_before_the_best_are_chosen(say, find):
    say("many", *(f"green tea {number}" for number in range(300)))
    say("one", "Some tea, and a good many other things besides.")
    assert len(find("green tea", session="one")) == 1
    assert len(find("green tea", k=200)) == 200


def test_other_users_and_apps_find_nothing(memory, client, say, find):
    with memory.database.backend.transaction() as connection:
        memory.database.add_app(connection, "other")
    say("chat", "My passport is in the drawer.", metadata={"user_id": "ben"})
    for stranger in (UserRef("default", "ben"), UserRef("other", "aiko")):
        assert find("passport", of=stranger) == []
        say("chat", "I lost a passport.", to=stranger)
        assert find("passport", of=stranger, session="chat") == ["I lost a passport."]
    assert find("passport") == ["My passport is in the drawer."]


def test_only_a_reply_that_repeats_what_was_just_said_counts_as_an_echo(
    client, say, settle, small_talk
):
    told, repeated = "I adopted a grey kitten.", "So you adopted a grey kitten."
    say("a", told, repeated)
    say("b", "I adopted a grey kitten!")
    settle()
    results = client.post(SEARCH, json={"query": "kitten", "explain": True}).json()["results"]
    echoes = {result["text"]: result["signals"].get("echo", 0) for result in results}
    assert echoes[repeated] < echoes[told] == echoes["I adopted a grey kitten!"] == 0


def test_explained_signals_add_up_with_and_without_the_reranker(client, say, settle, small_talk):
    say("a", "私の血液型はAB型です。")
    settle()
    for rerank in (False, True):
        asked = {"query": "What is my blood type?", "k": 3, "rerank": rerank, "explain": True}
        results = client.post(SEARCH, json=asked).json()["results"]
        scores = [result["score"] for result in results]
        assert results[0]["text"] == "私の血液型はAB型です。"
        assert scores == sorted(scores, reverse=True)
        assert scores == pytest.approx([sum(result["signals"].values()) for result in results])
        assert ("reranker" in results[0]["signals"]) == rerank


def test_keywords_carry_on_when_the_encoder_fails(memory, find, settle, small_talk, monkeypatch):
    settle()

    def fail(*_):
        raise Unavailable("The embedding model failed.")

    monkeypatch.setattr(memory.embeddings, "embed_query", fail)
    assert "umbrella" in find("umbrella")[0]


@pytest.mark.parametrize(
    "query", ["?!", "the", "😀", "\x00", "' OR 1=1 --", "rain " * 60_000], ids=len
)
def test_odd_queries_are_answered(client, settle, small_talk, query):
    assert client.post(SEARCH, json={"query": query}).status_code == 200
    settle()
    assert client.post(SEARCH, json={"query": query}).json()["results"]


def test_bad_requests_name_the_field(client):
    for field, fields in [
        ("query", {"query": " "}),
        ("k", {"k": 0}),
        ("role", {"role": "robot"}),
        ("until", {"since": "2023-02-01", "until": "2023-01-01"}),
        ("top_k", {"top_k": 3}),
    ]:
        response = client.post(SEARCH, json={"query": "tea"} | fields)
        assert response.status_code == 422
        assert response.json()["errors"][0]["field"] == field


def test_the_command_prints_a_table_or_json(installation, say):
    say("a", "The [bold]spare[/bold] keys are in the shed.", metadata={"room": 3})
    table = installation.run("search", "spare keys", "--user", "aiko")
    assert "[bold]spare[/bold]" in table.stdout
    listed = installation.run("search", "keys", "--user=aiko", '--metadata={"room": 3}', "--json")
    assert [result["session"] for result in json.loads(listed.stdout)["results"]] == ["a"]


def test_a_private_session_and_a_left_branch_are_skipped(client, say, find):
    say("open", "I like green tea.")
    say("secret", "I like black tea.")
    assert len(find("tea")) == 2
    client.put("/v1/users/aiko/sessions/secret", json={"private": True}).raise_for_status()
    edited = {"history": True, "messages": [{"role": "user", "content": "I like white tea."}]}
    client.post("/v1/users/aiko/sessions/open/messages", json=edited).raise_for_status()
    assert find("green tea", k=1) == find("tea") == ["I like white tea."]
    assert find("tea", session="secret") == ["I like black tea."]
