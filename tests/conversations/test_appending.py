"""Agents that send their own list of messages, with `history: "append"`."""

import pytest

from tests.conversations.helpers import Session, chat, numbered


def with_ids(messages):
    return [each | {"id": f"id of {each['content']}"} for each in messages]


def test_appending_takes_over_earlier_turns_only_for_an_empty_session(session):
    for examples in (chat("Example", "Like so"), chat("Another example", "Or so")):
        for _ in range(2):
            session.send([*examples, *chat("yes", "ok")], history="append")
    assert session.listed() == ["Example", "Like so", *["yes", "ok"] * 4]


def test_appending_stores_all_after_a_known_reply_once(session):
    known = with_ids(chat("Hi", "Hello"))
    session.send([*known, *chat("Trains?", "Fast.")], history="append")
    session.send([*known, *chat("Trains?", "Fast.", "Boats?", "Slow.", "Cars?")], history="append")
    assert session.listed() == ["Hi", "Hello", "Trains?", "Fast.", "Boats?", "Slow.", "Cars?"]


def test_appending_keeps_another_agents_turns_though_their_words_are_old(session):
    question, reply = with_ids(chat("yes", "Done."))
    session.send([question, reply], history="append")
    others = [{"role": "assistant", "content": "Checked."}, *chat("yes", "Done.", "Thanks")]
    session.send([reply, *others], history="append")
    assert session.listed() == ["yes", "Done.", "Checked.", "yes", "Done.", "Thanks"]


def test_only_a_context_asks_an_answered_turn_again(session):
    said = with_ids(chat("Name a colour.", "Red."))
    session.send(said, history="append")
    assert session.send(said[:1], history="append") == []
    for _ in range(2):
        session.request(said[:1], history="append")
    assert session.listed() == ["Name a colour.", "Red.", "Name a colour."]


@pytest.mark.parametrize("name", ["s", "copy"])
@pytest.mark.parametrize("label", [with_ids, list])
def test_appending_leaves_out_what_was_erased(session, client, name, label):
    said = label(numbered(5))
    session.send(said[:4])
    client.delete(session.url).raise_for_status()
    Session(client, name).send(said, history="append")
    assert Session(client, name).listed() == ["line 4"]


@pytest.mark.parametrize("history", [True, "append"])
@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize(("reply_id", "new_id"), [(None, None), ("reply", None), ("reply", "new")])
def test_an_erased_newest_turn_is_known_without_its_id(
    session, client, history, whole, reply_id, new_id
):
    said = chat("Plan my trip", "Where to?", "I have lupus.")
    said[1]["id"] = reply_id
    session.send(said, history=False)
    if whole:
        client.delete(session.url).raise_for_status()
    else:
        session.erase(2)
    said[2]["id"] = new_id
    assert session.ask(said, history=history).status_code == 410


def test_an_app_whose_ids_last_can_send_erased_words_under_a_new_one(session):
    said = with_ids(chat("Hi", "Hello", "My code is 4815.", "Noted."))
    session.send(said, history="append")
    session.erase(3)
    session.erase(2)
    assert session.ask(said[:3], history="append").status_code == 410
    session.request([*said[:2], said[2] | {"id": "retyped"}], history="append")
    assert session.listed() == ["Hi", "Hello", "My code is 4815."]


def test_an_earlier_question_can_be_asked_anew_after_its_session_was_erased(session, client):
    said = with_ids(chat("My code?", "It is 4815."))
    session.send(said, history="append")
    client.delete(session.url).raise_for_status()
    session.request([*said, said[0] | {"id": "again"}], history="append")
    assert session.listed() == ["My code?"]


def test_a_reply_to_a_stored_question_is_kept_though_both_were_erased_before(session, client):
    other = Session(client, "other")
    other.send(chat("Weather?", "Sunny."))
    client.delete(other.url).raise_for_status()
    for length in (1, 2):
        session.send(with_ids(chat("Weather?", "Sunny."))[:length], history="append")
    assert session.listed() == ["Weather?", "Sunny."]


def test_appending_does_not_bring_back_an_erased_users_only_exchange(session, admin):
    said = chat("I have lupus.", "I am sorry.")
    session.send(said, history="append")
    admin.delete("/v1/admin/users/aiko").raise_for_status()
    assert session.send(said, history="append") == []


def test_appending_takes_erased_words_that_are_said_anew(session, client):
    other = Session(client, "other")
    other.send(chat("Weather?", "Sunny.", "And tomorrow?"))
    client.delete(other.url).raise_for_status()
    session.send(chat("Hi", "Sunny."), history="append")
    session.request(chat("Hi", "Sunny.", "And tomorrow?"), history="append")
    session.send(chat("Weather?", "Rain."), history="append")
    assert session.listed() == ["Hi", "Sunny.", "And tomorrow?", "Weather?", "Rain."]


def test_an_expired_question_is_not_asked_again(session, admin):
    old, *rest = with_ids(numbered(3))
    session.send([old | {"created_at": "2020-01-01T00:00:00Z"}, *rest], history=False)
    admin.put("/v1/admin/users/aiko/retention", json={"message_days": 30}).raise_for_status()
    assert session.ask([old], history="append").status_code == 410
    assert session.listed() == ["line 1", "line 2"]


@pytest.mark.parametrize("history", [True, "append"])
@pytest.mark.parametrize("private", [True, False])
def test_private_turns_are_copied_only_to_a_private_session(session, client, history, private):
    said, copy = with_ids(numbered(7)), Session(client, "copy")
    Session(client, "open").send(said[:2])
    client.put(session.url, json={"private": True}).raise_for_status()
    client.put(copy.url, json={"private": private}).raise_for_status()
    session.send(said[:4])
    for length in (5, 7):
        copy.request(said[:length], history=history)
    assert copy.listed() == [f"line {n}" for n in range(7) if private or n not in (2, 3)]


def test_an_appended_edit_is_stored_once_and_stays_erased(session):
    question, reply = with_ids(chat("Hi", "Hello"))
    session.send([question, reply], history="append")
    edit = [question | {"content": "I have lupus."}]
    assert [len(session.send(edit, history="append")) for _ in range(2)] == [1, 0]
    session.erase(2)
    assert session.send(edit, history="append") == []


def test_appended_replies_may_share_an_id(session):
    texts = ["One", "Done.", "Two", "Done.", "Three", "Done.", "Four"]
    said = with_ids(chat(*texts))
    for part in (said[:5], said[:5], said):
        session.send(part, history="append")
    assert session.listed() == texts


def test_a_question_is_asked_again_though_its_answer_had_the_same_words(session):
    question, reply = chat("ping", "ping")
    session.send([question | {"id": "1"}, reply], history="append")
    session.request([question | {"id": "1"}], history="append")
    assert session.listed("role") == ["user", "assistant", "user"]
