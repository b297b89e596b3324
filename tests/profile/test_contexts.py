import json
import re

import pytest

from memsvc.jobs import running
from memsvc.profile.job import ProfileJob
from memsvc.profile.service import Profiles
from tests.erasure.helpers import days_ago, ok
from tests.support.processes import eventually

ALLERGY = "I'm allergic to shellfish."


def test_the_core_opens_every_session_and_is_sent_once(aiko):
    aiko.says(30, f"{ALLERGY} What is a good film for tonight?")
    assert aiko.asks("hi")["parts"]["profile"][0]["text"] == ALLERGY
    aiko.add("new", {"role": "assistant", "content": "Hello!"})
    for question in ("What should I cook?", "What is 17 times 23?", "Is shellfish bad for me?"):
        assert aiko.request(question).count(ALLERGY) == 1
    context = aiko.asks("What is 17 times 23?")
    assert context["parts"]["snippets"] == []
    assert context["tokens"]["profile"] > 0
    assert ALLERGY not in json.dumps(context["request"].get("system"))


def test_what_is_said_elsewhere_meanwhile_leaves_the_prefix_as_it_is(aiko):
    aiko.says(30, "I live in Tulsa.")
    first = aiko.asks("hi")["request"]["messages"][0]["content"][0]
    aiko.add("new", {"role": "assistant", "content": "Hello!"})
    aiko.says(0, "I moved to Denver.", ALLERGY)
    context = aiko.asks("Who wrote Hamlet?")
    opening, *_, turn = context["request"]["messages"]
    assert opening["content"][0]["text"] == first["text"]
    assert context["rewrite"] is None
    assert "Denver" in str(turn)
    assert ALLERGY in str(turn)


@pytest.mark.parametrize(
    ("question", "chain"),
    [
        ("Anything fun nearby?", ["I live in Tulsa.", "We moved to Denver.", "We're in Reno now."]),
        (
            "What's my phone number?",
            ["My number is 555-0142.", "My number changed, it's 555-0177."],
        ),
        ("Suggest some music.", ["I adore opera.", "I've gone off opera, to be honest."]),
        ("連絡先を書いて", ["電話番号は090-0000-1111です", "番号変わりました"]),
    ],
)
def test_changes_follow_in_the_order_said_though_they_were_stored_first(aiko, question, chain):
    for days, text in enumerate(reversed(chain), 1):
        aiko.says(10 * days, text)
    request = aiko.request(question)
    places = [request.index(text) for text in chain]
    assert places == sorted(places)
    assert days_ago(10)[:10] in request
    latest, previous, *_ = aiko.profile()
    assert latest["id"] in previous["changed_by"]
    assert latest["changed_by"] == []


def test_an_old_statement_never_stands_alone_however_little_room_there_is(aiko):
    old, new = "I adore opera.", "Opera bores me now, and these days I only listen to folk."
    aiko.says(20, f"{old} Do you know when La Scala was built?")
    aiko.says(10, new)
    shown = [aiko.request("When was La Scala built?", snippet_tokens=n) for n in range(60, 260, 20)]
    assert all(new in request for request in shown if old in request)
    assert old not in shown[0]
    assert old in shown[-1]


def test_an_exact_value_brings_what_changed_it_in_another_session(aiko):
    aiko.says(20, "My number is 555-0142.", *(f"Count to {n}. " * 30 for n in range(12)))
    aiko.says(10, "My number changed, it's 555-0177.")
    context = aiko.asks("Thanks!", "day-20", budget_tokens=1_500, dry_run=True)
    assert "555-0142" in str(context["parts"]["facts"])
    assert "555-0177" in str(context["parts"]["profile"])


def test_similar_statements_both_stay(aiko):
    doses = ["My son's dose is 5 mg.", "My new dose is 50 mg."]
    aiko.says(20, doses[0])
    aiko.says(10, doses[1])
    assert all(dose in aiko.request("How much should I give him?") for dose in doses)


def test_metadata_and_private_sessions_keep_statements_apart(aiko, client):
    aiko.says(9, "Always use tabs in this project.", metadata={"project": "a"})
    aiko.says(8, "Never use semicolons in my code.", metadata={"project": "b"})
    ok(client.put(f"{aiko.root}/sessions/secret", json={"private": True}))
    aiko.says(7, "I have type 1 diabetes.", session="secret")
    request = aiko.request("Write a parser.", metadata={"project": "a"})
    assert ("tabs" in request, "semicolons" in request) == (True, False)
    assert "diabetes" not in aiko.request("What should I eat?") + str(aiko.profile())
    assert "tabs" not in aiko.request("Write a parser.", "secret")
    assert "tabs" not in aiko.request("Write a parser.", k=0)


def test_a_statement_on_a_branch_that_was_left_is_not_used(aiko):
    aiko.says(3, "I live in Tulsa.", session="edited")
    aiko.add("edited", {"role": "user", "content": "I live in Tampa."}, history=True)
    aiko.settle()
    assert aiko.texts() == ["I live in Tampa."]
    assert "Tulsa" not in aiko.request("Anything fun nearby?")


def test_each_step_of_a_tool_loop_is_shown_the_same(aiko):
    aiko.says(9, ALLERGY, "I'm very fond of Georgian food.")
    tools = [{"name": "find", "input_schema": {"type": "object"}}]
    first = aiko.asks("Find me a restaurant.", tools=tools)
    call = {"type": "tool_use", "id": "t1", "name": "find", "input": {}}
    aiko.add("new", {"role": "assistant", "content": [call]}, context_id=first["context_id"])
    aiko.says(0, "I am vegan.")
    result = {"type": "tool_result", "tool_use_id": "t1", "content": "Three places."}
    second = aiko.context("new", {"role": "user", "content": [result]}, tools=tools)
    assert len(first["parts"]["profile"]) == 2
    assert second["parts"]["profile"] == first["parts"]["profile"]


def test_recall_gives_the_profile_within_its_budget(aiko, client):
    aiko.says(9, ALLERGY, *(f"I really love the band Number {n}." for n in range(30)))
    for budget in (200, 2_400):
        body = {"query": "What should I listen to?", "budget_tokens": budget}
        recalled = ok(client.post(f"{aiko.root}/recall", json=body))
        assert recalled["tokens"]["total"] <= budget
        assert recalled["text"].count(ALLERGY) == 1
    assert len(recalled["parts"]["profile"]) == 31


def test_a_new_session_knows_what_was_said_a_moment_ago(aiko, memory, monkeypatch):
    monkeypatch.setattr("memsvc.profile.service._WAIT_SECONDS", 60)
    aiko.says(9, "Hello there.")
    with running([memory.embeddings.job, memory.profiles.job]):
        eventually(lambda: memory.profiles.job.is_running)
        aiko.add("earlier", {"role": "user", "content": ALLERGY})
        assert [each["text"] for each in aiko.asks("hi")["parts"]["profile"]] == [ALLERGY]


@pytest.mark.parametrize("route", ["sessions/new/context", "recall"])
def test_a_statement_that_is_found_just_after_the_snapshot_is_not_missed(
    aiko, client, settle, monkeypatch, route
):
    view = Profiles.view

    def view_and_then_settle(*arguments):
        seen = view(*arguments)
        settle()
        return seen

    aiko.add("earlier", {"role": "user", "content": ALLERGY})
    monkeypatch.setattr(ProfileJob, "is_running", True)
    monkeypatch.setattr(Profiles, "view", view_and_then_settle)
    parts = ok(client.post(f"{aiko.root}/{route}", json={"query": "hi"}))["parts"]
    assert [each["text"] for each in parts["profile"]] == [ALLERGY]


def test_a_move_is_linked_and_leaves_no_bare_reply_behind(aiko):
    aiko.says(90, "I live in Osaka, so there's no shortage of other places.")
    aiko.says(7, "Finally unpacked. I moved to Sapporo last week.")
    new, old = aiko.profile()
    assert old["changed_by"] == [new["id"]]
    parts = aiko.asks("Where should I go out in Sapporo?")["parts"]
    assert len(parts["profile"]) == 2
    assert [each for each in parts["snippets"] if each["role"] == "assistant"] == []


@pytest.mark.parametrize(
    ("old", "new", "question"),
    [
        (
            "I'm vegetarian and my son Theo is allergic to sesame.",
            "I eat fish now.",
            "Any ideas for dinner tonight?",
        ),
        (
            "火曜の夜はテニスに行ってる",
            "肩を痛めて、運動は医者に止められました",
            "火曜の夜は何しよう",
        ),
        ("I love a strong espresso.", "I'm not allowed caffeine any more.", "What shall I drink?"),
        ("毎朝コーヒーを飲んでいます", "胃が痛くなるからやめた", "朝の飲み物、何がいいかな"),
    ],
)
def test_a_change_in_the_core_is_not_followed_by_what_it_changed(aiko, old, new, question):
    aiko.says(20, old)
    aiko.says(10, new)
    request = aiko.request(question)
    assert request.rindex(old) < request.index(new) < request.index("<current_date>")


def test_a_change_that_is_no_statement_follows_what_it_changed(aiko):
    old, new = "I drive a blue Corolla.", "Sold it yesterday, finally."
    aiko.says(20, old)
    aiko.says(10, new)
    request = aiko.request("How often should I get my car serviced?")
    assert aiko.texts() == [old]
    assert request.index(old) < request.index(new)
    assert request.count(new) == 1


@pytest.mark.parametrize(
    ("old", "echo", "changes", "question"),
    [
        (
            "名古屋に住んでいて、保育士をしています。",
            "名古屋で保育士をされているんですね。子どもたちと過ごすのは、素敵なお仕事ですね。",
            ["先月、福岡に引っ越しました。", "転職して、今は図書館で働いています。"],
            "私は名古屋で保育士だっけ？",
        ),
        (
            "I'm a nanny in Leeds.",
            "Being a nanny in Leeds sounds like a lovely job, and it must keep you busy!",
            ["I moved to Bristol.", "I changed jobs, I'm a librarian now."],
            "Am I a nanny in Leeds?",
        ),
    ],
)
def test_a_reply_that_only_echoes_an_outdated_statement_is_left_out(
    aiko, old, echo, changes, question
):
    aiko.says(90, old)
    aiko.add("later", {"role": "assistant", "content": echo, "created_at": days_ago(80)})
    aiko.settle()
    assert echo in aiko.request(question)
    for days, change in zip((20, 10), changes, strict=True):
        aiko.says(days, change)
    assert echo not in aiko.request(question)


@pytest.mark.parametrize("asked", ["What's the max dose?", "Look up the max dose for me."])
def test_a_short_answer_is_no_echo_and_brings_the_change(aiko, asked):
    answer, change = "The maximum sertraline dose is 200 mg.", "My sertraline went up to 100 mg."
    aiko.says(90, "I take 50 mg of sertraline.")
    turns = (("user", asked), ("assistant", answer))
    aiko.add("later", *({"role": r, "content": t, "created_at": days_ago(80)} for r, t in turns))
    aiko.says(10, change)
    request = aiko.request("What is the maximum dose of sertraline again?")
    assert answer in request and change in request


def test_a_reply_that_builds_on_an_outdated_statement_brings_the_change(aiko):
    advice = "Since you adore opera, try the Arena in Verona, where tickets start at thirty euros."
    change = "I've gone off opera, to be honest."
    aiko.says(90, "I adore opera.")
    aiko.add("later", {"role": "assistant", "content": advice, "created_at": days_ago(80)})
    aiko.says(10, change)
    aiko.says(5, *(f"I really love the city of {name}." for name in ("Rome", "Milan", "Pisa")))
    question = "What did you say tickets at the Arena in Verona cost?"
    shown = [aiko.request(question, snippet_tokens=n) for n in range(160, 320, 20)]
    assert advice in shown[-1]
    assert all(change in request for request in shown if advice in request)


def test_plain_questions_and_requests_are_never_shown_as_the_profile(aiko):
    told = ["I take metformin for diabetes.", "I have a dog named Rex."]
    asked = ["What medication am I on?", "Can I walk him tomorrow?", "Suggest a gift for my uncle."]
    asked += ["私、何の薬飲んでたっけ", "明日散歩に行ってもいい？", "叔父へのプレゼントを考えて"]
    for days, text in enumerate([*told, *asked]):
        aiko.says(20 - days, text)
    for question in ("Any ideas for dinner tonight?", "What pills do I take?", "贈り物どうしよう"):
        blocks = re.findall("<user_profile>.*?</user_profile>", aiko.request(question))
        assert [text for text in (*told, *asked) if text in "".join(blocks)] == told


@pytest.mark.parametrize(
    ("taste", "turn"),
    [
        ("I love jazz bars.", "What should I do tonight?"),
        ("チーズは苦手なんだよね。", "今夜のおつまみ何がいい？"),
    ],
)
def test_a_turn_that_names_little_but_a_time_still_gets_tastes(aiko, taste, turn):
    aiko.says(30, taste)
    assert taste in aiko.request(turn)
