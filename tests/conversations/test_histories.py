"""Clients that send the whole conversation with every call."""

import random
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from memsvc.conversations.history import sent
from tests.conversations.helpers import USER, Session, chat, found, numbered


def test_only_what_is_new_is_stored_whatever_the_system_prompt(session):
    said = numbered(6)
    for length in (2, 4, 6, 6):
        session.send([{"role": "system", "content": f"It is {length} o'clock."}, *said[:length]])
    assert session.listed() == ["It is 2 o'clock.", *(each["content"] for each in said)]
    request = session.request([{"role": "system", "content": "Be brief."}, *numbered(7)])
    assert "Be brief." in request and "o'clock" not in request


@pytest.mark.parametrize("rounds", [3, 30])
def test_saying_yes_again_is_another_message(session, rounds):
    for length in range(1, 2 * rounds + 1):
        assert len(session.send(chat(*["yes", "ok"] * rounds)[:length])) == 1
    assert session.listed() == ["yes", "ok"] * rounds


def test_a_branch_is_out_of_sight_while_left_and_comes_back(session, client):
    first = chat("Hi", "Hello", "My locker code is ZK4471.", "Noted: ZK4471.")
    session.send(first)
    ids = session.listed("id")
    client.post(f"{session.url}/summaries").raise_for_status()
    second = chat("Hi", "Hello", "What is my locker code?")
    assert "ZK4471" not in session.request(second)
    for path in ("facts", "sessions/s/summaries", "sessions/s/messages"):
        assert "ZK4471" not in client.get(f"{USER}/{path}").text
    assert "ZK4471" not in str(found(client, "locker code ZK4471"))
    assert "ZK4471" not in Session(client, "other").request(chat("What is my locker code?"))

    assert session.request([*first, *chat("Thanks")]).count("ZK4471") == 2
    assert session.listed("id")[:4] == ids
    assert "ZK4471" in client.get(f"{USER}/facts").text
    assert "My locker code is ZK4471." in found(client, "ZK4471")


def test_the_first_message_can_be_edited_even_under_its_own_id(session):
    system = {"role": "system", "content": "Be brief."}
    for city in ("Kyoto", "Nara"):
        question, answer = chat(f"I am in {city}.", "Fine.")
        session.send([system, question | {"id": "0"}, answer | {"id": "1"}])
    assert session.listed() == ["Be brief.", "I am in Nara.", "Fine."]


def test_an_edit_far_back_is_noticed_though_the_rest_is_kept(session):
    said = numbered(60)
    session.send(said)
    said[2] = said[2] | {"content": "edited"}
    session.send(said)
    assert session.listed() == [each["content"] for each in said]


def test_regenerating_asks_the_same_and_keeps_one_reply_in_view(session):
    first = session.ask(chat("Name a colour.")).json()
    session.send(chat("Name a colour.", "Red."), context_id=first["context_id"])
    again = session.ask(chat("Name a colour.")).json()
    assert again["request"] == first["request"]
    for reply in ("Blue.", "Red."):
        session.send(chat("Name a colour.", reply), context_id=again["context_id"])
        assert session.listed() == ["Name a colour.", reply]


def test_a_dry_run_or_a_refused_call_leaves_the_branch_as_it_was(session):
    session.send(numbered(4))
    assert "line 2" not in session.request(chat("line 0", "line 1", "other"), dry_run=True)
    assert session.ask(chat("line 0", "line 1", "word " * 9000), budget_tokens=1000).is_error
    assert len(session.listed()) == 4


@pytest.mark.parametrize(
    "trim",
    [
        lambda said: said[-5:],
        lambda said: said[-2:],
        lambda said: said[:1] + said[-4:],
        lambda said: chat("Summary of the above: lines.") + said[-4:],
    ],
)
def test_old_turns_may_be_trimmed(session, trim):
    session.send(numbered(12))
    assert len(session.send(trim(numbered(13)))) == 1
    assert len(session.listed()) == 13


CALL = {"type": "function_call", "call_id": "c1", "name": "look", "arguments": '{"a": 1, "b": 2}'}
OUTPUT = {"type": "function_call_output", "call_id": "c1", "output": "Sunny"}
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2ln"}
QUESTION, ANSWER, NEXT = chat("Weather?", "It is **sunny**.\n", "Thanks")
WORDS = {"role": "assistant", "content": "Looking."}
PANEL = '<details type="reasoning" done="true">\n<summary>Thought</summary>\nHm.</details>\n'


@pytest.mark.parametrize(
    "resent",
    [
        [THOUGHT, WORDS, CALL, OUTPUT, ANSWER],
        [WORDS, CALL | {"arguments": '{"b":2,"a":1}'}, OUTPUT, ANSWER],
        [{"type": "item_reference", "id": "msg_1"}, CALL, OUTPUT, ANSWER],
        [ANSWER | {"content": [{"type": "output_text", "text": "It is sunny."}]}],
        [ANSWER | {"content": PANEL + "It is sunny."}],
        [ANSWER | {"content": "<think>Hm.</think>It is sunny."}],
    ],
)
def test_replies_may_come_back_in_another_form(session, resent):
    whole = {"object": "response", "output": [THOUGHT, WORDS, CALL]}
    session.send([QUESTION, whole, OUTPUT, ANSWER], format="openai-responses")
    assert len(session.send([QUESTION, *resent, NEXT], format="openai-responses")) == 1
    assert len(session.listed()) == 5


@pytest.mark.parametrize("place", range(4))
def test_an_erased_message_is_neither_stored_again_nor_forwarded(session, client, place):
    said = numbered(7, "private line")
    session.send(said[:4])
    session.erase(place)
    for length in (5, 7):
        assert f"line {place}" not in session.request(said[:length])
    assert len(session.listed()) == 6
    assert f"line {place}" not in Session(client, "copy").request(said)


def test_an_erased_question_is_not_answered_but_an_erased_yes_can_be_said_anew(session):
    said = chat("Ready?", "Are you?", "yes", "Sure?", "yes")
    session.send(said[:4])
    session.erase(2)
    assert session.ask(said[:3]).status_code == 410
    session.send(said)
    assert session.listed() == ["Ready?", "Are you?", "Sure?", "yes"]


@pytest.mark.parametrize("before", [(), ("Hi", "Hello")])
@pytest.mark.parametrize("between", [(), ("Trains?", "Fast.")])
def test_asking_an_erased_question_again_does_not_bring_back_its_reply(session, before, between):
    session.send(chat(*before, "My code?", "It is 4815."))
    session.erase(-1)
    session.erase(-1)
    said = [*before, "My code?", "It is 4815.", *between, "My code?"]
    for _ in range(2):
        assert "4815" not in session.request(chat(*said))
    session.send(chat(*said, "I do not know."))
    assert session.listed() == [*before, *between, "My code?", "I do not know."]


@pytest.mark.parametrize("again", ["My code?", "Trains?", "はい"])
@pytest.mark.parametrize("name", ["s", "copy"])
def test_a_user_may_repeat_themselves_after_their_session_was_erased(session, client, name, again):
    said = ["My code?", "It is 4815.", "Trains?", "At 4815."]
    for erased, texts in ((session, said), (Session(client, "other"), ["はい"])):
        erased.send(chat(*texts))
        client.delete(erased.url).raise_for_status()
    session = Session(client, name)
    for _ in range(2):
        assert "At 4815" not in session.request(chat(*said, again))
    session.send(chat(*said, again, "I do not know."))
    session.request(chat(*said, again, "I do not know.", "Why?"))
    assert session.listed() == [again, "I do not know.", "Why?"]


def test_an_erased_exchange_of_commonplaces_can_be_repeated(session):
    session.send(chat("yes", "ok"))
    session.erase(1)
    session.erase(0)
    for length in range(1, 6):
        session.send(chat(*["yes", "ok"] * 3)[:length])
    assert session.listed() == ["yes", "ok", "yes", "ok", "yes"]


@pytest.mark.parametrize("history", [True, "append"])
@pytest.mark.parametrize("before", [(), ("Hi", "Hello")])
def test_an_erased_exchange_is_new_elsewhere_only_with_a_new_reply(
    session, client, history, before
):
    other = Session(client, "other")
    if before:
        other.send(chat(*before))
    session.send(chat(*before, "I have lupus.", "I am sorry."))
    client.delete(session.url).raise_for_status()
    assert other.send(chat(*before, "I have lupus.", "I am sorry."), history=history) == []
    other.send(chat(*before, "I have lupus.", "Since when?"), history=history)
    assert other.listed() == [*before, "I have lupus.", "Since when?"]


def test_an_erased_turn_that_got_no_reply_stays_out_of_a_copy(session, client):
    said = chat("Plan my trip", "Where to?", "I have lupus.")
    session.send(said)
    session.erase(2)
    assert "lupus" not in Session(client, "copy").request([*said, *chat("Kyoto")])


def test_an_erased_first_message_is_known_by_its_id_and_words_together(session, client):
    [first] = chat("I have lupus.")
    session.send([first | {"id": "0"}])
    client.delete(session.url).raise_for_status()
    assert session.ask([first | {"id": "0"}]).status_code == 410
    assert "Kyoto" in session.request([first | {"id": "0", "content": "I am in Kyoto."}])


@pytest.mark.parametrize("path", ["/v1/users/aiko/sessions/s", "/v1/admin/users/aiko"])
def test_an_erased_conversation_does_not_come_back(session, admin, path):
    said = numbered(7)
    session.send(said[:4])
    admin.delete(path).raise_for_status()
    assert session.send(said[:2]) == session.send(said[:4]) == []
    for length in (5, 7):
        session.send(said[:length])
    assert session.listed() == ["line 4", "line 5", "line 6"]


@pytest.mark.parametrize(
    ("words", "status"), [("Yes, please", 200), ("はい", 200), ("4815", 410), ("Hi Anna", 410)]
)
def test_only_a_commonplace_can_be_said_again_where_it_was_erased(session, words, status):
    said = chat("Book a table", "For two?", words, "Done.")
    session.send(said)
    session.erase(3)
    session.erase(2)
    assert session.ask(said[:3]).status_code == status


def test_a_short_secret_stays_out_of_a_copy(session, client):
    said = chat("Ask for my PIN", "What is it?", "481516", "Noted.", "Go on")
    session.send(said[:4])
    session.erase(2)
    assert "481516" not in Session(client, "copy").request(said)


def test_a_user_who_was_erased_can_answer_the_greeting_in_the_same_words(session, admin):
    opening = chat("", "Welcome! How can I help?", "Track my order")[1:]
    session.send([*opening, {"role": "assistant", "content": "It ships today."}])
    admin.delete("/v1/admin/users/aiko").raise_for_status()
    assert "Track my order" in session.request(opening)
    session.send([*opening, *chat("", "Which one?", "The lamp")[1:]])
    assert session.listed() == ["Track my order", "Which one?", "The lamp"]


def test_an_expired_message_stays_out_of_a_copy(session, client, admin):
    said = numbered(5)
    session.send([said[0] | {"created_at": "2020-01-01T00:00:00Z"}, *said[1:4]])
    admin.put("/v1/admin/users/aiko/retention", json={"message_days": 30}).raise_for_status()
    copy = Session(client, "copy")
    assert "line 0" not in copy.request(said)
    assert len(copy.listed()) == 4


@pytest.mark.parametrize("name", ["s", "copy"])
def test_resent_thinking_does_not_bring_back_what_it_saw(session, client, name):
    client.put(f"{USER}/facts/locker", json={"value": "Wexmoor 12"}).raise_for_status()
    thought = {"type": "thinking", "thinking": "It is Wexmoor 12.", "signature": "s"}
    said = chat("Do you know my locker?", [thought, {"type": "text", "text": "I do."}], "Good")
    assert "Wexmoor" in session.request(said[:1])
    client.delete(f"{USER}/facts/locker").raise_for_status()
    Session(client, name).request(said)
    exported = client.get(f"{USER}/export").text
    assert "I do." in exported and "Wexmoor" not in exported


def test_a_copy_that_lost_its_thinking_is_not_stored_twice(session, client):
    client.delete(f"{USER}/facts/locker").raise_for_status()
    said = numbered(21)
    said[1:1] = [THOUGHT, THOUGHT | {"id": "rs_2"}]
    assert len(session.send(said[:-1], format="openai-responses")) == 20
    assert len(session.send(said, format="openai-responses")) == 1


def test_a_session_is_found_by_its_history(client, memory, user):
    def find(*texts):
        return memory.conversations.find_session(user, "anthropic", chat(*texts))

    def answer(name, *texts):
        session = Session(client, name)
        context = session.ask(chat(*texts[:-1])).json()
        session.send(chat(*texts), context_id=context["context_id"])

    answer("long", "Hi", "Hello")
    answer("long", "Hi", "Hello", "Trains?", "Fast.")
    answer("short", "Hi", "Hello")
    Session(client, "unanswered").send(chat("Anyone?"))
    Session(client, "primed").send(chat("Example", "Like so", "Boats?", "Slow."))
    assert find("Hi", "Hello", "Trains?", "Fast.", "More") == "long"
    assert find("Trains?", "Fast.", "More") == "long"
    assert find("Hi", "Hello", "Planes?") == "short"
    assert find("Anyone?") == "unanswered"
    assert find("Hi") is find("Example", "Like so", "Cars?") is find("Hi", "Other", "Hm") is None


def test_a_long_history_is_read_only_near_its_end(session, monkeypatch):
    session.send(numbered(400))
    read, indexes = sent.read_at, []
    monkeypatch.setattr(sent, "read_at", lambda *at: indexes.append(at[1]) or read(*at))
    for length in range(401, 441, 2):
        indexes.clear()
        session.send(numbered(length))
        assert len(indexes) < 30
    assert len(session.listed()) == 439


def test_the_session_always_shows_what_the_client_last_sent(session):
    chance, numbers, known, stored = random.Random(7), count(), [[]], 0
    for _ in range(120):
        base = chance.choice(known[-8:])
        base = base[: chance.randint(max(0, len(base) - 3), len(base))]
        more = (chance.choice(["yes", "no", f"text {next(numbers)}"]) for _ in range(3))
        known.append([*base, *more][: len(base) + chance.randint(not base, 3)] or ["yes"])
        known[-1][0] = "opening"
        stored += len(session.send(chat(*known[-1])))
        assert session.listed() == known[-1]
    assert stored == len({tuple(each[: n + 1]) for each in known for n in range(len(each))})


def test_the_same_history_sent_twice_at_once_is_stored_once(session):
    with ThreadPoolExecutor(4) as pool:
        for length in (2, 4, 6):
            assert sum(map(len, pool.map(session.send, [numbered(length)] * 4))) == 2
    assert len(session.listed()) == 6
