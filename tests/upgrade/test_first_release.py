"""All that the first release stored still opens. `record.py` made the files, and they never change.

`expected.json` has that release's own replies. Today's may have more fields, but no fewer.
"""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import pytest
from fastapi.testclient import TestClient

from memsvc.api.app import create_app
from memsvc.memory import Memory
from memsvc.recall.chunks import cut_message
from tests.conversations.helpers import Session, chat
from tests.erasure.helpers import ok, on_disk
from tests.support.commands import invoke
from tests.support.processes import ADMIN_KEY, bearer

FILES = Path(__file__).parent / "first_release"
AIKO = "/v1/users/aiko"
ERASED = ("erased-message", "erased-session", "erased-user", "erased-fact")
THOUGHT = "Your booking number is ZQX-99417."


def unpacked(name):
    return gzip.decompress((FILES / f"{name}.gz").read_bytes())


EXPECTED = json.loads(unpacked("expected.json"))


@contextmanager
def opened(settings, key):
    with closing(Memory(settings)) as memory:
        yield memory, TestClient(create_app(memory), headers=bearer(key))


def like(found, expected):
    """`found`, without the fields that `expected` lacks."""
    if isinstance(found, dict) and isinstance(expected, dict):
        return {key: like(found[key], expected[key]) for key in expected if key in found}
    if isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        return list(map(like, found, expected))
    return found


def check_replies(client, *endings):
    for path, expected in EXPECTED["replies"].items():
        if path.endswith(endings):
            assert like(ok(client.get(path)), expected) == expected, path


def check_facts(client):
    """A promoted fact was listed twice, for its session and for the user. The latter counts."""
    listed = [(fact["key"], fact["session"]) for fact in ok(client.get(f"{AIKO}/facts"))["facts"]]
    facts = {fact["key"]: fact for fact in EXPECTED["facts"]}
    assert {key for key, _ in listed} == facts.keys()
    for key, fact in facts.items():
        assert (key, fact["session"]) in listed
        where = {"session": fact["session"]} if fact["session"] else {}
        fields = ("value", "kind", "origin", "source", "expires_at")
        expected = {field: fact[field] for field in fields}
        assert like(ok(client.get(f"{AIKO}/facts/{key}", params=where)), expected) == expected
        versions = ok(client.get(f"{AIKO}/facts/{key}/history", params=where))["versions"]
        values = list(dict.fromkeys(version["value"] for version in versions))
        assert values == [version["value"] for version in fact["versions"]]


def check_store(memory, client):
    check_replies(client, "messages", "summaries", "contexts", "policy", "retention", "keys")
    check_facts(client)
    for name, status in (("other_app", 200), ("revoked", 401)):
        reply = client.get(f"{AIKO}/sessions", headers=bearer(EXPECTED["keys"][name]))
        assert (reply.status_code, reply.json().get("sessions", [])) == (status, [])

    def send_again(session, id, text):
        message = {"id": id, "role": "user", "content": text}
        return client.post(f"{AIKO}/sessions/{session}/messages", json={"messages": [message]})

    assert ok(send_again("notes", "kept", "A note that stays."))["messages"][0]["seq"] == 2
    for session, id in (("notes", "early"), ("notes", "late"), ("diary", "entry")):
        assert send_again(session, id, "a late retry").status_code == 410

    memory.erasures.scrubber.scrub_now()
    assert on_disk(memory, *ERASED, "A note that stays.") == {"A note that stays."}
    receipts = ok(client.get("/v1/admin/erasures"))["erasures"]
    expected = [
        {field: receipt[field] for field in ("id", "kind", "counts", "deleted_at")}
        for receipt in EXPECTED["replies"]["/v1/admin/erasures"]["erasures"]
    ]
    assert like(receipts, expected) == expected
    assert {receipt["state"] for receipt in receipts} == {"scrubbed"}


def put_store(settings, then="SELECT 1"):
    """`then` is SQL that is run before the store is migrated."""
    settings.data_dir.mkdir()
    shutil.copy(FILES / "erasures.log", settings.data_dir)
    if settings.database_url:
        with psycopg.connect(settings.database_url.get_secret_value()) as connection:
            connection.execute(unpacked("postgres.sql"))
            connection.execute(f"RESET search_path; {then}")
    else:
        (settings.data_dir / "memsvc.db").write_bytes(unpacked("memsvc.db"))
        with closing(sqlite3.connect(settings.data_dir / "memsvc.db")) as connection:
            connection.executescript(then)


def test_its_store_opens_whole_and_goes_on_working(settings):
    put_store(settings)
    with opened(settings, EXPECTED["keys"]["admin"]) as (memory, client):
        # On PostgreSQL this table was being scrubbed when the store was stopped.
        ok(client.put(f"{AIKO}/facts/diet", json={"value": "Vegan.", "kind": "constraint"}))
        check_store(memory, client)

        while any(job.step() for job in memory.jobs):
            pass
        for query, id in (("beekeeping", "m0"), ("納期", "m1")):
            found = ok(client.post(f"{AIKO}/search", json={"query": query, "k": 3}))["results"]
            assert id in [result["id"] for result in found]
        turn = {"messages": [{"role": "user", "content": "And on day 9?"}]}
        request = str(ok(client.post(f"{AIKO}/sessions/trip/context", json=turn))["request"])
        for shown in ("## Goal", "temple 8", "Vegan.", "Inn 7", "Never call me after 6pm."):
            assert shown in request

        ok(client.delete("/v1/admin/users/aiko?wait=true"))
        assert not on_disk(memory, "temple", "A-10293", "Vegetarian.", "金沢")


@pytest.mark.parametrize("hidden_as", ["private", "expired"])
def test_a_history_does_not_copy_its_hidden_messages(settings, hidden_as):
    date = "2020-01-01 00:00:00.000000"
    put_store(settings, then=f"UPDATE messages SET created_at = '{date}' WHERE session_id = 1")
    with opened(settings, EXPECTED["keys"]["admin"]) as (_, client):
        if hidden_as == "private":
            ok(client.put(f"{AIKO}/sessions/anthropic", json={"private": True}))
        else:
            ok(
                client.put(
                    "/v1/admin/users/aiko/retention",
                    json={"message_days": 365, "legal_hold": False},
                )
            )
        said = chat("My order number is A-10293.", "It ships on Friday.", "Good to know.")
        copy = Session(client, "copy")
        copy.send(said)
        assert copy.listed() == ["Good to know."]


def put_store_with_thinking(settings, **fields):
    """As the first release stored a reply with tags: all of it as text, with a fact and a summary.

    It is reply m3 of the session `anthropic`, and the session `trip` was shown a snippet of it.
    """

    def blob(value):
        digits = (value.encode() if isinstance(value, str) else value).hex()
        return f"decode('{digits}', 'hex')" if settings.database_url else f"x'{digits}'"

    text = f"{THOUGHT}\n</think>\n金曜日です。<think>zebra</think> It ships on Friday."
    body = json.dumps({"id": "m3", "role": "assistant", "content": text, **fields})
    [chunk] = cut_message(text, "assistant", {})
    empty = ("goal", "decisions", "constraints", "open_questions")
    sections = {name: [] for name in empty} | {"exact_values": [THOUGHT]}
    changes = f"""
        UPDATE messages SET text = {blob(text)}, body = {blob(body)} WHERE id = 5;
        UPDATE chunks SET start = {text.index("ZQX")}, stop = {len(text)},
            terms = {blob(chunk.terms)}
        WHERE message_id = 5;
        INSERT INTO chunks (user_id, id, message_id, session_id, created_at, role, start, stop,
            traits, terms)
        SELECT user_id, 900, 5, session_id, created_at, role, 0, start - 1, traits, terms
        FROM chunks WHERE message_id = 5;
        UPDATE users SET version = 900;
        UPDATE facts SET session_id = 1, message_id = 5, seq = 4, value = {blob(THOUGHT)}
        WHERE id = 36;
        UPDATE summaries SET session_id = 1, first_seq = 4, last_seq = 7, text = {blob(THOUGHT)},
            sections = {blob(json.dumps(sections))};
    """
    put_store(settings, then=changes)


def finds_the_reply(client, query):
    found = ok(client.post(f"{AIKO}/search", json={"query": query, "k": 1}))["results"]
    return ("anthropic", "m3") in [(each["session"], each["id"]) for each in found]


def test_a_reply_that_stopped_with_a_refusal_is_no_longer_found(settings):
    put_store_with_thinking(settings, stop_reason="refusal")
    with opened(settings, EXPECTED["keys"]["admin"]) as (_, client):
        assert not finds_the_reply(client, "ships")
        assert "It ships on Friday." in client.get(f"{AIKO}/sessions/anthropic/messages").text


def test_thinking_that_it_stored_in_tags_is_no_longer_recalled(settings):
    put_store_with_thinking(settings)
    with opened(settings, EXPECTED["keys"]["admin"]) as (memory, client):
        # Until the reply is embedded anew, only its keywords can find it.
        assert [finds_the_reply(client, word) for word in ("ships", "zebra")] == [True, False]
        while any(job.step() for job in memory.jobs):
            pass
        query = {"query": "booking number ships Friday", "k": 100}
        found = ok(client.post(f"{AIKO}/search", json=query))["results"]
        said = "金曜日です。It ships on Friday."
        replies = [(each["text"], each["span"]) for each in found if "Friday" in each["text"]]
        assert replies == [(said, [0, len(said)])]
        turn = {"messages": [{"role": "user", "content": "What is my booking number?"}]}
        request = str(ok(client.post(f"{AIKO}/sessions/trip/context", json=turn))["request"])
        assert "ZQX" not in request and "zebra" not in request


def test_what_it_derived_from_thinking_stays_until_an_erasure_takes_the_thinking(settings):
    put_store_with_thinking(settings)
    with opened(settings, EXPECTED["keys"]["admin"]) as (memory, client):
        session = f"{AIKO}/sessions/anthropic"
        paths = (f"{AIKO}/facts", f"{session}/summaries", f"{session}/messages")
        assert all(THOUGHT in client.get(path).text for path in paths)

        receipt = ok(client.delete(f"{session}/messages/m0?wait=true"))
        # Two are the reply's own. The others are those of `trip`, once it was shown the reply.
        assert receipt["counts"]["thinking_blocks"] == 6
        assert not any(THOUGHT in str(ok(client.get(path))) for path in paths)
        assert not on_disk(memory, "ZQX-99417", "zebra")
        assert "It ships on Friday." in client.get(f"{session}/messages").text


def test_what_an_import_brings_of_thinking_leaves_with_the_thinking(
    installation, settings, tmp_path
):
    lines = [json.loads(line) for line in (FILES / "export.jsonl").read_text().splitlines()]
    for line in lines:
        if (line.get("session"), line.get("id")) == ("anthropic", "m3"):
            line["message"]["content"] = f"{THOUGHT}\n</think>\nNoted."
        elif line.get("key") == "auto-35":
            source = {"session": "anthropic", "id": "m3"}
            line.update(value=THOUGHT, session="anthropic", source=source)
        elif line["type"] == "summary":
            line.update(session="anthropic", sources=["m3"], through="m3")
            line["sections"]["exact_values"] = [THOUGHT]
    (tmp_path / "export.jsonl").write_text("\n".join(map(json.dumps, lines)))
    done = invoke(installation, "import", tmp_path / "export.jsonl", "--user", "aiko")
    assert done.exit_code == 0, done.output
    with opened(settings, ADMIN_KEY) as (_, client):
        paths = (f"{AIKO}/facts", f"{AIKO}/sessions/anthropic/summaries")
        assert all(THOUGHT in client.get(path).text for path in paths)
        ok(client.delete(f"{AIKO}/sessions/anthropic/messages/m0"))
        assert not any(THOUGHT in str(ok(client.get(path))) for path in paths)


def test_a_promoted_fact_that_was_then_edited_in_its_session_becomes_two(settings):
    """Of two edits, the first left the wording as it was."""
    edit = """
        INSERT INTO facts (user_id, id, session_id, key, kind, origin, score, tokens, created_at,
            message_id, seq, dated_at, marks, value)
        SELECT user_id, {id}, session_id, key, kind, 'edit', score, tokens, created_at,
            message_id, seq, dated_at, marks, {value}
        FROM facts WHERE key = 'auto-22' AND origin = 'rules';
    """
    later = f"CAST('Never call me after 9pm.' AS {'bytea' if settings.database_url else 'blob'})"
    edits = edit.format(id=900, value="value") + edit.format(id=901, value=later)
    put_store(settings, then=f"{edits} UPDATE users SET version = 901;")

    with opened(settings, EXPECTED["keys"]["admin"]) as (_, client):

        def rules():
            listed = ok(client.get(f"{AIKO}/facts"))["facts"]
            return {f["key"]: (f["session"], f["value"]) for f in listed if "call me" in f["value"]}

        edited = {"auto-22-901": ("anthropic", "Never call me after 9pm.")}
        assert rules() == {"auto-22": (None, "Never call me after 6pm.")} | edited
        ok(client.delete(f"{AIKO}/facts/auto-22"))
        assert rules() == edited


def test_its_backup_restores_with_its_erasure_log(installation, settings, tmp_path):
    (tmp_path / "backup.db").write_bytes(unpacked("backup.db"))
    done = invoke(installation, "restore", tmp_path / "backup.db", "--log", FILES / "erasures.log")
    assert done.exit_code == 0, done.output
    with opened(settings, EXPECTED["keys"]["admin"]) as (memory, client):
        check_store(memory, client)


def test_its_export_imports_whole(installation, settings):
    done = invoke(installation, "import", FILES / "export.jsonl", "--user", "aiko")
    assert done.exit_code == 0, done.output
    with opened(settings, ADMIN_KEY) as (_, client):
        for path, expected in EXPECTED["replies"].items():
            if path.endswith("messages"):
                # An import numbers the messages anew, without the gaps of erased ones.
                messages = [without(each, "seq") for each in expected["messages"]]
                assert like(ok(client.get(path))["messages"], messages) == messages
            elif path.endswith("summaries"):
                texts = [{"text": each["text"]} for each in expected["summaries"]]
                assert like(ok(client.get(path))["summaries"], texts) == texts
        check_facts(client)


def without(fields, name):
    return {key: value for key, value in fields.items() if key != name}
