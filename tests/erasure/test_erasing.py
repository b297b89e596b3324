from contextlib import closing

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import UniqueConstraint

from memsvc.erasure.derived import DERIVED, WITHOUT_TEXT
from memsvc.erasure.receipts import Counts
from memsvc.memory import Memory
from memsvc.store.tables import full_metadata
from memsvc.store.tables.base import Prose
from memsvc.store.tables.conversations import messages, sessions
from tests.erasure.helpers import Person, ok, on_disk, reply, said
from tests.support.processes import bearer

SECRET = "ZQ-48213"
ORDER = said("order", f"My order number is {SECRET}.")


def test_a_message_takes_its_chunks_facts_and_summaries_with_it(aiko, settle):
    aiko.add("chat", ORDER, said("kept", "We decided to ship it by sea."))
    assert SECRET in aiko.summarise("chat").text + aiko.client.get(f"{aiko.root}/facts").text
    settle()

    receipt = aiko.erase("sessions/chat/messages/order")

    assert receipt["state"] == "deleted"
    counts = receipt["counts"]
    assert [counts[kind] for kind in ("messages", "chunks", "vectors", "summaries")] == [1, 1, 1, 1]
    assert counts["facts"] >= 1
    assert SECRET not in aiko.everything()
    assert aiko.ids("chat") == ["kept"]
    rebuilt = aiko.summarise("chat").text
    assert "by sea" in rebuilt
    assert SECRET not in rebuilt


def test_a_summary_of_other_messages_stays(aiko):
    aiko.add("chat", said("first", "We decided to ship it by sea."))
    ok(aiko.summarise("chat"))
    aiko.add("chat", ORDER)
    assert aiko.erase("sessions/chat/messages/order")["counts"]["summaries"] == 0
    assert "by sea" in aiko.client.get(f"{aiko.root}/sessions/chat/summaries").text


def test_erased_messages_take_no_place_among_the_results(aiko):
    aiko.add("gone", *(said(f"g{n}", f"apple pie recipe {n}") for n in range(5)))
    aiko.add("kept", *(said(f"k{n}", f"an apple a day, number {n}") for n in range(3)))
    search = {"query": "apple pie recipe", "k": 3}
    ok(aiko.client.post(f"{aiko.root}/search", json=search))
    aiko.erase("sessions/gone")
    results = ok(aiko.client.post(f"{aiko.root}/search", json=search))["results"]
    assert {result["id"] for result in results} == {"k0", "k1", "k2"}


def test_later_thinking_goes_and_earlier_thinking_stays(aiko):
    later = reply("later", "Noted.", f"They said {SECRET}.")
    aiko.add("chat", said("hi", "Hi"), reply("earlier", "Hello.", "A greeting."), ORDER, later)

    assert aiko.erase("sessions/chat/messages/order")["counts"]["thinking_blocks"] == 1

    _, earlier, stripped = aiko.messages("chat")
    assert earlier["content"][0]["thinking"] == "A greeting."
    assert stripped["content"] == [{"type": "text", "text": "Noted."}]
    aiko.add("chat", later)
    assert SECRET not in aiko.everything()


ANSWER = {"role": "assistant", "content": "Noted."}
REASONING = {"type": "reasoning", "summary": [{"type": "summary_text", "text": SECRET}]}


@pytest.mark.parametrize(
    ("format", "message", "left"),
    [
        ("anthropic", ANSWER | {"content": [{"type": "compaction", "content": SECRET}]}, None),
        ("anthropic", ANSWER | {"content": [{"type": "redacted_thinking", "data": SECRET}]}, None),
        ("openai", ANSWER | {"reasoning_content": SECRET}, ANSWER),
        (
            "openai",
            {"choices": [{"message": ANSWER | {"reasoning": SECRET}}]},
            {"choices": [{"message": ANSWER}]},
        ),
        ("openai-responses", REASONING, None),
        ("openai-responses", {"type": "compaction", "encrypted_content": SECRET}, None),
        (
            "openai-responses",
            {"object": "response", "output": [REASONING, ANSWER]},
            {"output": [ANSWER]},
        ),
    ],
)
def test_each_form_of_thinking_is_stripped(aiko, format, message, left):
    aiko.add("chat", ORDER, said("kept", "Go on."))
    aiko.add("chat", message, format=format)
    aiko.erase("sessions/chat/messages/order")
    assert SECRET not in aiko.everything()
    remains = aiko.messages("chat")[1:]
    assert [{key: each[key] for key in left} for each in remains] == ([left] if left else [])


def test_what_only_looks_like_thinking_stays(aiko):
    call = {
        "type": "tool_use",
        "id": "t",
        "name": "f",
        "input": {"content": [{"type": "thinking"}]},
    }
    message = {"role": "assistant", "content": [call], "metadata": {"reasoning": "high"}}
    aiko.add("chat", ORDER, message)
    aiko.erase("sessions/chat/messages/order")
    assert message.items() <= aiko.messages("chat")[0].items()


@pytest.mark.parametrize("path", ["sessions/old/messages/order", "sessions/old"])
def test_thinking_goes_in_a_session_that_was_shown_the_message(aiko, path):
    aiko.add("old", ORDER)
    aiko.add("apart", said("q", "Hello"), reply("a", "Hi.", "Never saw it."))
    context = aiko.context("new", said("q", "What was my order number?"))
    assert SECRET in str(context["request"])
    aiko.add("new", reply("a", "Found it.", f"It is {SECRET}."), context_id=context["context_id"])
    aiko.context("new", said("next", "Thanks. Now about the weather."), k=0)

    counts = aiko.erase(path)["counts"]

    assert (counts["snippets"], counts["thinking_blocks"]) == (1, 1)
    assert SECRET not in aiko.everything()
    assert "Never saw it." in aiko.everything()


def test_a_fact_takes_its_history_and_the_thinking_that_saw_it(aiko):
    aiko.context("chat", said("q1", "Hello"))
    aiko.add("chat", reply("a1", "Hi.", "Before the fact."))
    aiko.pin("address", "Old Street 1")
    aiko.pin("address", "New Street 2")
    aiko.pin("address", "Hotel Sakura", session="trip")
    aiko.context("chat", said("q2", "Where do I live?"))
    aiko.add("chat", reply("a2", "I know.", "New Street 2, it says."))

    assert aiko.erase("facts/address")["counts"]["facts"] == 2

    everything = aiko.everything()
    assert "Street" not in everything
    assert "Before the fact." in everything
    assert "Hotel Sakura" in everything
    assert aiko.erase("facts/address", session="nowhere")["counts"]["facts"] == 0
    assert aiko.erase("facts/address", session="trip")["counts"]["facts"] == 1
    assert aiko.pin("address", "Third Street 3")["value"] == "Third Street 3"


@pytest.mark.parametrize("origin", ["app", "rules"])
@pytest.mark.parametrize("where", [{}, {"session": "chat"}])
def test_a_promoted_fact_goes_whole_with_the_thinking_that_saw_it(aiko, origin, where):
    if origin == "app":
        aiko.pin("order", SECRET, session="chat")
    else:
        aiko.add("chat", ORDER)
    [key] = [fact["key"] for fact in ok(aiko.client.get(f"{aiko.root}/facts"))["facts"]]
    ok(aiko.client.post(f"{aiko.root}/facts/{key}/promote?session=chat"))
    aiko.context("other", said("q", "Hello"), k=0)
    aiko.add("other", reply("a", "Hi.", SECRET))

    assert aiko.erase(f"facts/{key}", **where)["found"]

    assert ok(aiko.client.get(f"{aiko.root}/facts"))["facts"] == []
    assert SECRET not in str(aiko.messages("other"))


def test_a_fact_takes_the_values_that_left_its_history(aiko, memory):
    aiko.pin("order", SECRET)
    aiko.context("chat", said("q", "Hello"))
    aiko.add("chat", reply("a", "Hi.", SECRET))
    for number in range(25):
        aiko.pin("order", f"Order {number}")
    aiko.erase("facts/order", wait=True)
    assert not on_disk(memory, SECRET)


def test_an_edit_of_a_fact_can_be_made_conditional(aiko, admin):
    def put(header):
        return admin.put(f"{aiko.root}/facts/diet", json={"value": "Vegan"}, headers={header: "*"})

    tries = ("If-Match", "If-None-Match", "If-None-Match", "If-Match")
    assert [put(header).status_code for header in tries] == [412, 200, 412, 200]
    aiko.erase()
    assert put("If-Match").status_code == 412
    assert ok(admin.get("/v1/admin/users"))["users"] == []


def test_a_receipt_keeps_the_terms_of_its_time(settings, user):
    outside = {"count_model": "claude", "openai_url": "http://127.0.0.1/v1"}
    with closing(Memory(settings.model_copy(update=outside))) as before:
        receipt = before.erasures.erase_user(user)
    assert all(name in str(receipt.beyond_reach) for name in ("Anthropic", "OpenAI"))
    with closing(Memory(settings.model_copy(update={"scrub_deadline_seconds": 5}))) as after:
        assert after.erasures.receipts.get(user.app, receipt.id) == receipt


def test_after_erases_the_tail_and_leaves_a_receipt(aiko, admin, memory):
    aiko.add("chat", said("first", "Hello"), ORDER)
    aiko.add("chat", said("edited", "I have no order."), after="first")
    aiko.add("chat", after="edited")

    [receipt] = ok(admin.get("/v1/admin/erasures"))["erasures"]
    assert (receipt["kind"], receipt["counts"]["messages"]) == ("after", 1)
    assert aiko.post("chat", ORDER).status_code == 410
    memory.erasures.scrubber.scrub_now()
    assert not on_disk(memory, SECRET)


def test_an_erased_user_can_come_back_but_their_messages_cannot(aiko, ben, admin):
    for person in (aiko, ben):
        person.add("chat", ORDER)
        person.pin("language", "Japanese")
    counts = aiko.erase()["counts"]
    assert (counts["users"], counts["sessions"], counts["messages"]) == (1, 1, 1)

    assert aiko.post("chat", said("new", "Hello"), ORDER).status_code == 410
    assert [user["id"] for user in ok(admin.get("/v1/admin/users"))["users"]] == ["ben"]
    aiko.add("chat", said("new", "Hello again"))
    assert aiko.ids("chat") == ["new"]
    assert "Japanese" not in aiko.everything()
    ben.add("chat", ORDER)
    assert SECRET in ben.everything()


def test_erasing_twice_is_harmless_and_an_unknown_message_is_an_error(aiko):
    aiko.add("chat", ORDER, said("kept", "Hello"))
    for expected in (1, 0):
        assert aiko.erase("sessions/chat/messages/order")["counts"]["messages"] == expected
    named = [{"session": "chat", "id": "kept"}, {"session": "chat", "id": "typo"}]
    response = aiko.client.post(f"{aiko.root}/erasures", json={"messages": named})
    assert (response.status_code, "typo" in response.text) == (404, True)
    assert aiko.ids("chat") == ["kept"]


@pytest.mark.parametrize(
    "path",
    [
        "/v1/users/aiko/sessions/chat?before=2020-01-01",
        "/v1/users/aiko/sessions/chat/messages/",
        "/v1/users/aiko/sessions/chat?wait=soon",
        "/v1/admin/users/aiko?session=chat",
        "/v1/admin/users/",
        "/v1/admin/app",
        "/v1/admin/app?confirm=other",
    ],
)
def test_a_delete_that_is_not_understood_deletes_nothing(aiko, admin, path):
    aiko.add("chat", ORDER)
    assert admin.delete(path).is_client_error
    assert aiko.ids("chat") == ["order"]


def test_a_whole_app_goes_and_another_stays(aiko, ben, admin, memory):
    other = TestClient(admin.app, headers=bearer(memory.keys.create("other", admin=True).key))
    for person in (aiko, ben, Person(other, "aiko")):
        person.add("chat", ORDER)

    receipt = ok(admin.delete("/v1/admin/app?confirm=default"))

    assert (receipt["kind"], receipt["counts"]["users"]) == ("app", 2)
    assert ok(admin.get("/v1/admin/users"))["users"] == []
    assert Person(other, "aiko").ids("chat") == ["order"]
    assert other.get(f"/v1/admin/erasures/{receipt['id']}").status_code == 404
    assert ok(other.get("/v1/admin/erasures?user=aiko"))["erasures"] == []


def test_receipts_are_paged_and_found_by_a_user_who_is_gone(aiko, ben, admin):
    aiko.add("chat", ORDER)
    made = [aiko.erase("sessions/chat"), ben.erase(), aiko.erase()]

    page = ok(admin.get("/v1/admin/erasures?user=aiko&limit=1"))
    rest = ok(admin.get(f"/v1/admin/erasures?user=aiko&limit=1&cursor={page['next']}"))

    assert (page["erasures"], rest) == ([made[2]], {"erasures": [made[0]], "next": None})
    assert ok(admin.get("/v1/admin/erasures?kind=session&state=deleted"))["erasures"] == made[:1]
    assert not any(word in str(made) for word in ("aiko", "chat", SECRET))


def test_a_token_erases_its_own_data_but_cannot_order_a_scrub(aiko, admin):
    aiko.add("chat", ORDER)
    token = bearer(ok(admin.post("/v1/users/aiko/tokens", json={}))["token"])
    assert admin.delete(f"{aiko.root}/sessions/chat?wait=true", headers=token).status_code == 403
    assert ok(admin.delete(f"{aiko.root}/sessions/chat", headers=token))["counts"]["messages"] == 1


def test_every_table_of_a_users_data_declares_how_it_leaves():
    of_users = {table for table in full_metadata().tables.values() if "user_id" in table.c}
    assert of_users == {sessions, messages, *WITHOUT_TEXT, *(kind.table for kind in DERIVED)}
    for table in WITHOUT_TEXT:
        assert not any(isinstance(column.type, Prose) for column in table.c), table
        assert {key.referred_table for key in table.foreign_key_constraints} & {sessions, messages}
    assert {name for kind in DERIVED for name in kind.counts} <= set(Counts.model_fields)


def test_every_row_of_a_user_cascades_along_an_index():
    """Without the index, each erased message would cost a scan of the user's rows."""
    for table in full_metadata().tables.values():
        if "user_id" not in table.c:
            continue
        unique = [each for each in table.constraints if isinstance(each, UniqueConstraint)]
        orders = [each.columns.keys() for each in (table.primary_key, *table.indexes, *unique)]
        assert "users" in {key.referred_table.name for key in table.foreign_key_constraints}
        for key in table.foreign_key_constraints:
            assert key.ondelete == "CASCADE"
            assert any(order[: len(key.columns)] == key.column_keys for order in orders), key
