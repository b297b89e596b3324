import json
from contextlib import closing
from datetime import timedelta

import pytest

from memsvc import clock
from memsvc.conversations.users import UserSettings
from memsvc.export.lines import export
from memsvc.importing.importer import Import
from memsvc.importing.reading import read_conversations
from memsvc.memory import Memory
from memsvc.settings import Settings
from memsvc.store.scope import UserRef
from tests.importing.samples import chat, lines

USER = "/v1/users/aiko"
CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}


def add(client, session, messages, **fields):
    body = {"messages": messages, **fields}
    reply = client.post(f"{USER}/sessions/{session}/messages", json=body).raise_for_status()
    return [message["id"] for message in reply.json()["messages"]]


def records(client, user=USER, **params):
    return list(map(json.loads, client.get(f"{user}/export", params=params).text.splitlines()))


def facts(client, user=USER):
    return client.get(f"{user}/facts").json()["facts"]


@pytest.fixture
def history(client, memory, user):
    """A user with some of everything. Gives the export."""
    ids = add(client, "旅行", chat("Gone soon.", "Yes.", "My budget is $500.", "Noted.\u2028\0"))
    client.delete(f"{USER}/sessions/旅行/messages/{ids[0]}").raise_for_status()
    detailed = {
        "id": "m",
        "name": "Aiko",
        "metadata": {"n": 1},
        "created_at": "2024-01-02T03:04:05+09:00",
    }
    tool_call = {"role": "assistant", "content": None, "tool_calls": [CALL]}
    add(client, "b", [chat("My order number is A-10293.")[0] | detailed])
    add(client, "b", [tool_call], format="openai", usage={"prompt_tokens": 9})
    add(client, "旅行", chat("Actually, my budget is $700.", "Fine.", *map(str, range(12))))
    client.post(f"{USER}/sessions/旅行/summaries").raise_for_status()
    memory.users.put(user, UserSettings(timezone="Asia/Tokyo"))
    add(client, "旅行", chat(*(f"More about day {n}." for n in range(12))))
    client.post(f"{USER}/sessions/旅行/summaries").raise_for_status()
    for value in ("tea", "coffee"):
        client.put(f"{USER}/facts/drink", json={"value": value}).raise_for_status()
    seat = {"value": "aisle", "session": "later", "expires_at": "2900-01-01T00:00:00Z"}
    client.put(f"{USER}/facts/seat", json=seat).raise_for_status()
    (order,) = (fact["key"] for fact in facts(client) if "A-10293" in fact["value"])
    client.delete(f"{USER}/facts/{order}").raise_for_status()
    return client.get(f"{USER}/export").content


def test_an_export_moves_to_another_store_whole(history, memory, user, save, tmp_path):
    kinds = {(line["type"], line.get("level")) for line in map(json.loads, history.splitlines())}
    assert len(kinds) == 6

    def move(content, store, owner):
        reading = read_conversations(save(content, "aiko.jsonl"))
        assert Import(store.database, store.conversations, owner, reading).run().skipped == []
        return b"".join(export(store.database, owner))

    # The other store is SQLite whatever this one is, so that PostgreSQL is tried both ways.
    with closing(Memory(Settings(data_dir=tmp_path / "other"))) as other:
        moved = move(history, other, user)
    assert moved == move(moved, memory, UserRef("default", "returned")) == history


def test_an_imported_user_reads_and_behaves_as_the_original(history, bring, client):
    bring(history, into=UserRef("default", "copy"))
    copy = "/v1/users/copy"
    assert facts(client, copy) == facts(client)
    for path in ("facts/drink/history", "sessions/b/messages"):
        assert client.get(f"{copy}/{path}").json() == client.get(f"{USER}/{path}").json()

    batch = {"messages": chat("My budget is $500.")}
    client.post(f"{copy}/sessions/旅行/messages", json=batch).raise_for_status()
    budgets = [fact for fact in facts(client, copy) if "budget" in fact["value"]]
    assert [fact["version"] for fact in budgets] == [2, 1]


def test_branches_and_private_sessions_move_with_the_user(bring, client):
    for name in ("diary", "empty"):
        client.put(f"{USER}/sessions/{name}", json={"private": True}).raise_for_status()
    add(client, "diary", chat("A secret."))
    for texts in (("Q", "first", "more"), ("Q", "second"), ("Edited",), ("Q", "second")):
        add(client, "tree", chat(*texts), history=True)
    exported = client.get(f"{USER}/export").content
    assert all(text.encode() in exported for text in ("first", "more", "Edited"))
    assert [each["message"]["content"] for each in records(client, only="messages")] == [
        *("A secret.", "Q", "second")
    ]

    copy = "/v1/users/copy"
    for _ in range(2):
        assert bring(exported, into=UserRef("default", "copy")).skipped == []
    assert sorted(client.get(f"{copy}/export").content.split(b"\n")) == sorted(
        exported.split(b"\n")
    )

    def shown():
        listed = client.get(f"{copy}/sessions/tree/messages").json()["messages"]
        return [each["content"] for each in listed]

    assert shown() == ["Q", "second"]
    back = {"messages": chat("Q", "first", "more"), "history": True}
    assert client.post(f"{copy}/sessions/tree/messages", json=back).json()["messages"] == []
    assert shown() == ["Q", "first", "more"]

    bring(client.get(f"{USER}/export?only=messages").content, into=UserRef("default", "bare"))
    assert client.get("/v1/users/bare/sessions").json()["sessions"][0]["private"]


def test_promoted_facts_move_whole(bring, client):
    add(client, "a", chat("My order number is A-10293."))
    client.put(f"{USER}/facts/seat", json={"value": "aisle", "session": "a"})
    for fact in facts(client):
        client.post(f"{USER}/facts/{fact['key']}/promote?session=a").raise_for_status()
    assert bring(client.get(f"{USER}/export").content, into=UserRef("default", "b")).skipped == []
    assert facts(client, "/v1/users/b") == facts(client)


def test_an_export_does_not_bring_an_erased_user_back(history, bring, admin):
    admin.put(f"{USER}/sessions/empty", json={"private": True}).raise_for_status()
    exported = admin.get(f"{USER}/export").content
    admin.delete("/v1/admin/users/aiko").raise_for_status()
    assert bring(exported).lost == 0
    assert admin.get("/v1/admin/users").json()["users"] == []


def test_an_export_does_not_bring_an_erased_sessions_facts_back(history, bring, client):
    client.delete(f"{USER}/sessions/later").raise_for_status()
    bring(history)
    assert "seat" not in {fact["key"] for fact in facts(client)}


def test_a_fact_pinned_after_an_erasure_is_imported_after_another(history, bring, client):
    client.delete(f"{USER}/sessions/later").raise_for_status()
    line = {"type": "fact", "session": "later", "key": "meal", "value": "fish", "origin": "app"}
    [old] = (each for each in map(json.loads, history.splitlines()) if each.get("key") == "seat")
    pinned = old | line | {"created_at": clock.now().isoformat()}
    add(client, "other", chat("Trains?"))
    client.delete(f"{USER}/sessions/other").raise_for_status()
    bring(history + lines(pinned).encode())
    assert {"meal", "seat"} & {fact["key"] for fact in facts(client)} == {"meal"}


def test_importing_it_again_changes_nothing(history, bring, client):
    report = bring(history)
    assert (report.messages, report.facts, report.summaries, report.skipped) == (0, 0, 0, [])
    assert client.get(f"{USER}/export").content == history


def test_an_old_export_undoes_no_later_change(history, bring, client):
    (budget,) = (fact["key"] for fact in facts(client) if "$700" in fact["value"])
    for key in (budget, "seat?session=later"):
        client.delete(f"{USER}/facts/{key}").raise_for_status()
    client.put(f"{USER}/facts/drink", json={"value": "water"}).raise_for_status()
    before = records(client)
    bring(history)
    assert records(client) == before


def test_facts_of_two_stores_do_not_mix(bring, client):
    add(client, "a", chat("My order number is A-10293."))
    ours = client.get(f"{USER}/export").text
    for _ in range(2):
        bring(ours.replace('"a"', '"b"').replace("A-10293", "B-55555"))
    assert len({fact["key"] for fact in facts(client)}) == len(facts(client)) == 2


def test_only_messages_narrows_it_and_a_stranger_gets_nothing(history, client):
    found = records(client, only="messages")
    assert {record["type"] for record in found} == {"message"}
    assert found[0].keys() == {"type", "session", "id", "created_at", "format", "message"}
    stranger = client.get("/v1/users/nobody/export")
    assert (stranger.status_code, stranger.content) == (200, b"")


def test_nothing_that_has_expired_is_exported(client, admin):
    old = {"created_at": (clock.now() - timedelta(days=40)).isoformat()}
    add(client, "a", [chat("My order number is A-10293.")[0] | old, *chat("Hello again")])
    client.post(f"{USER}/sessions/a/summaries").raise_for_status()
    assert {record["type"] for record in records(client)} == {"message", "fact", "summary"}
    admin.put("/v1/admin/policy", json={"retention": {"message_days": 30}}).raise_for_status()
    assert [record["message"]["content"] for record in records(client)] == ["Hello again"]


def test_a_paused_export_holds_no_snapshot(bring, memory, user, client):
    rows = ({"session": n // 505, "role": "user", "content": "ok"} for n in range(510))
    bring(lines(*rows))
    pages = export(memory.database, user, only_messages=True)
    first = next(pages)
    assert memory.database.backend.engine.pool.checkedout() == 0
    client.delete(f"{USER}/sessions/1").raise_for_status()
    assert len((first + b"".join(pages)).splitlines()) == 505


def test_thinking_about_an_expired_message_is_not_exported(client, admin):
    old = {"created_at": (clock.now() - timedelta(days=40)).isoformat()}
    answer = {"type": "text", "text": "Noted."}
    thinking = {"type": "thinking", "thinking": "So it is 4821.", "signature": "s"}
    reply = {"role": "assistant", "content": [thinking, answer]}
    add(client, "a", [chat("It is 4821.")[0] | old, reply])
    admin.put("/v1/admin/policy", json={"retention": {"message_days": 30}}).raise_for_status()
    assert [record["message"]["content"] for record in records(client)] == [[answer]]
