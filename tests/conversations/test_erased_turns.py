"""Histories that still hold what was erased: copied, trimmed, regenerated and repeated."""

import pytest

from tests.conversations.helpers import USER, Session, chat, numbered


def exported(client):
    return client.get(f"{USER}/export").raise_for_status().text


def answer(session, *texts):
    """The last of `texts` is the model's reply, stored as the gateway stores it."""
    context = session.ask(chat(*texts[:-1])).raise_for_status().json()
    session.send(chat(*texts), context_id=context["context_id"])


@pytest.mark.parametrize("history", [True, "append"])
@pytest.mark.parametrize("length", [2, 4])
@pytest.mark.parametrize("place", [-1, -2])
def test_an_erased_turn_stays_out_of_a_copy_that_goes_on(session, client, history, length, place):
    said, copy = numbered(length + 3), Session(client, "copy")
    session.send(said[:length])
    session.erase(place)
    erased = said[length + place]["content"]
    copy.send(said[:length], history=history)
    for more in (1, 3):
        assert erased not in copy.request(said[: length + more], history=history)
    assert erased not in exported(client)


def test_a_copy_that_ends_in_an_erased_reply_can_be_sent_again(session, client):
    session.send(numbered(4))
    session.erase(3)
    copy = Session(client, "copy")
    assert [len(copy.send(numbered(4))) for _ in range(2)] == [3, 0]


@pytest.mark.parametrize("copied", [0, 3, 6])
def test_an_erased_question_is_not_answered_in_a_copy(session, client, copied):
    session.send(numbered(6))
    session.erase(2)
    copy = Session(client, "copy")
    if copied:
        copy.send(numbered(copied))
    assert copy.ask(numbered(3)).status_code == 410
    assert "line 2" not in exported(client)


def test_an_erased_turn_stays_out_of_a_copy_that_catches_up(session, client):
    copy = Session(client, "copy")
    copy.send(numbered(2))
    session.send(numbered(4))
    session.erase(2)
    copy.send(numbered(5))
    assert copy.listed() == ["line 0", "line 1", "line 3", "line 4"]


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("before", [(), ("Hi", "Hello")])
def test_a_reply_that_came_after_its_question_was_erased_stays_out(session, client, before, whole):
    said = [*before, "I have gout.", "Gout is painful.", "Trains?"]
    context = session.ask(chat(*said[:-2])).json()
    if whole:
        client.delete(session.url).raise_for_status()
    else:
        session.erase(-1)
    session.send(chat(*said[:-1]), context_id=context["context_id"])
    assert "gout" not in (session.request(chat(*said)) + exported(client)).lower()
    assert session.listed() == [*(() if whole else before), "Trains?"]


def test_an_erased_question_is_not_answered_anywhere_in_a_long_chat(session):
    session.send(numbered(21))
    for place in (16, 14):
        session.erase(place)
        assert session.ask(numbered(place + 1)).status_code == 410


@pytest.mark.parametrize("order", [(3, 2), (2, 2)])
def test_the_replies_that_were_regenerated_away_go_with_their_question(session, client, order):
    asked = ("Hi", "Hello", "I have gout.")
    for reply in ("Gout hurts.", "Gout is common.", "Gout can be treated."):
        answer(session, *asked, reply)
    assert sum(session.erase(place)["counts"]["messages"] for place in order) == 4
    assert "gout" not in exported(client).lower()
    assert "gout" not in session.request(chat(*asked, "Gout hurts.", "Trains?")).lower()
    assert session.listed() == ["Hi", "Hello", "Trains?"]


def test_an_erased_question_can_be_asked_anew_however_often_it_was_regenerated(session):
    for reply in ("Red.", "Blue."):
        answer(session, "Name a colour.", reply)
    session.erase(1)
    session.erase(0)
    answer(session, "Name a colour.", "Blue.", "Name a colour.", "Green.")
    assert session.listed() == ["Name a colour.", "Green."]


def test_the_tool_steps_of_a_reply_that_was_regenerated_away_go_too(session, client):
    def steps(id, word):
        call = {"type": "tool_use", "id": id, "name": "look", "input": {"for": word}}
        return [call], [{"type": "tool_result", "tool_use_id": id, "content": word}]

    session.send(chat("I have gout.", *steps("c1", "gout"), "Gout hurts."))
    for reply in ("Gout is common.", "Rest it."):
        session.send(chat("I have gout.", *steps("c2", "toes"), reply))
    assert session.erase(0)["counts"]["messages"] == 5
    assert "gout" not in exported(client).lower()
    assert session.listed("role") == ["assistant", "user", "assistant"]


def test_erasing_a_question_spares_all_else_on_other_branches(session):
    later = chat("Hi", "Hello", "I have gout.", "Gout hurts.", "Trains?", "Fast.")
    edited = chat("Hi", "Hello", "Boats?", "Slow.")
    for said in (chat("Hi", "Hey"), later, edited, [*later[:3], *chat("", "Rest it.")[1:]]):
        session.send(said)
    assert session.erase(2)["counts"]["messages"] == 2
    assert session.listed() == ["Hi", "Hello", "Rest it."]
    assert session.erase(2)["counts"]["messages"] == 1
    assert session.send(chat("Hi", "Hey")) == session.send(edited) == session.send(later) == []
    assert session.listed() == ["Hi", "Hello", "Trains?", "Fast."]


def test_erasing_a_reply_spares_its_other_versions(session):
    for reply in ("Red.", "Blue."):
        answer(session, "Name a colour.", reply)
    session.erase(1)
    assert session.send(chat("Name a colour.", "Red.")) == []
    assert session.listed() == ["Name a colour.", "Red."]


@pytest.mark.parametrize(
    "trim",
    [
        lambda said: said[4:],
        lambda said: said[5:],
        lambda said: said[:1] + said[4:],
        lambda said: chat("Summary of the above: lines.") + said[4:],
    ],
)
def test_a_history_that_is_trimmed_to_erased_turns_goes_on_with_its_session(session, trim):
    session.send(numbered(6))
    session.erase(5)
    session.erase(4)
    assert "line 3" in session.request(trim(numbered(7)))
    session.send(trim(numbered(8)))
    assert session.listed() == [f"line {number}" for number in (0, 1, 2, 3, 6, 7)]


@pytest.mark.parametrize("exchange", [("My code?", "I do not know."), ("yes", "ok")])
@pytest.mark.parametrize("before", [(), ("Hi", "Hello")])
def test_an_erased_exchange_that_is_repeated_is_stored_once_each_time(session, before, exchange):
    answer(session, *before, *exchange)
    session.erase(-1)
    session.erase(-1)
    for times in (1, 2, 3):
        answer(session, *before, *exchange * (times + 1))
        assert session.listed() == [*before, *exchange * times]
    answer(session, *before, *exchange * 4, "Trains?", "Fast.")
    assert session.listed() == [*before, *exchange * 3, "Trains?", "Fast."]


def test_a_reply_that_repeats_an_erased_one_can_be_regenerated(session):
    exchange = ("My code?", "I do not know.")
    answer(session, *exchange)
    session.erase(1)
    session.erase(0)
    answer(session, *exchange, *exchange)
    answer(session, *exchange, "My code?", "Tell me.")
    assert session.listed() == ["My code?", "Tell me."]


def test_erasing_a_question_spares_the_reply_to_a_later_erased_one(session, client):
    session.send(chat("Hi", "Hello", "Trains?", "Fast."))
    session.erase(2)
    session.send(chat("Hi", "Hey"))
    assert session.erase(0)["counts"]["messages"] == 2
    assert "Fast." in exported(client)


def test_a_regenerated_reply_goes_though_its_tool_result_has_gone(session, client):
    call = {"type": "tool_use", "id": "c1", "name": "look", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": "Toes"}
    session.send(chat("I have gout.", [call], [result], "Gout hurts."))
    session.erase(2)
    session.send(chat("I have gout.", "Rest it."))
    session.erase(0)
    assert "gout" not in exported(client).lower()


def test_a_regenerated_reply_goes_though_the_thinking_before_it_has_gone(session, client):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x"}
    said = chat("Hi", "Hello", "I have gout.", "Gout hurts.")
    session.send([*said[:3], thought, said[3]], format="openai-responses")
    session.send(chat("Hi", "Hello", "I have gout.", "Rest it."), format="openai-responses")
    session.erase(0)
    session.erase(1)
    assert "gout" not in exported(client).lower()


@pytest.mark.parametrize(("place", "again"), [(0, "My code?"), (1, "Boats?")])
def test_erased_words_are_new_in_exchanges_that_are_written_together(session, client, place, again):
    reply = "I have noted that down."
    Session(client, "other").send(chat("Cars?", reply))
    said = chat("My code?", reply, "Trains?", "Fast.")
    session.send(said)
    session.erase(place)
    more = (again, reply if place else "Tell me.", "Planes?", reply)
    session.send(said + chat(*more))
    assert session.listed()[3:] == list(more)


@pytest.mark.parametrize("reply", ["OK", "承知しました。"])
def test_a_commonplace_reply_does_not_make_a_new_chat_a_copy(session, client, reply):
    session.send(chat("Wake me at nine.", reply))
    session.erase(0)
    assert len(Session(client, "next").send(chat("Wake me at nine.", reply))) == 2
