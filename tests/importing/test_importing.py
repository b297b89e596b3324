import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from memsvc.errors import Erased, InvalidInput
from memsvc.importing.importer import Import
from memsvc.importing.reading import read_conversations
from tests.importing.samples import chat, chatgpt, lines, node
from tests.support.commands import invoke

USER = "/v1/users/aiko"
ROWS = [f"user,ok,2024-03-15 09:0{minute}\n" for minute in (0, 0, 1, 2)]


def chats(*conversations):
    return lines(*({"messages": chat(*texts)} for texts in conversations))


def reasons(report):
    return {skip.reason: skip.count for skip in report.skipped}


def test_imported_messages_are_dated_and_filtered_by_their_own_day(bring, client):
    bring(lines(chatgpt("a", a=node("root", "user", "I keep bees", 0))))
    search = {"query": "bees", "until": "2023-11-15T00:00:00Z"}
    (found,) = client.post(f"{USER}/search", json=search).json()["results"]
    assert (found["session"], found["id"]) == ("gpt-1", "a")
    assert found["created_at"] == "2023-11-14T22:13:20Z"


def test_a_second_run_doubles_nothing_even_without_ids(bring, stored):
    content = chats(["hi", "yo", "ok", "ok", "ok"], ["hi", "yo", "bye"], ["hi", "yo", "bye"])
    assert (bring(content).messages, len(stored())) == (11, 3)
    before = stored()
    again = bring(content, "renamed.jsonl")
    assert (again.messages, again.already_stored, stored()) == (0, 11, before)


def test_made_up_ids_are_those_that_the_first_release_left_tombstones_for(save):
    said = {"session": "s", "role": "user", "content": "ok"}
    unnamed = {"messages": [{"role": "system", "content": "Be brief."}, *chat("hi", "やあ")]}
    path = save(lines(unnamed, said | {"created_at": "2024/3/15 9:30 JST"}, said))
    first, second = read_conversations(path)
    assert first.prefixes[-1] == ("chat-9f256759a469a26b", "imp-f1c6bd5007b21235")
    ids = [each.envelope.id for each in second.messages]
    assert ids == ["imp-8e8f0ed5e6e3d245", "imp-b1796a022b8ebac1"]


def test_a_newer_export_adds_only_what_is_new(bring, stored):
    bring(chats(["hi", "yo", "tea"], ["hi", "yo", "rice"]))
    report = bring(chats(["hi", "new"], ["hi", "yo", "rice", "more"], ["hi", "yo", "tea", "green"]))
    assert report.messages == 4
    assert list(stored().values()) == [
        ["hi", "yo", "tea", "green"],
        ["hi", "yo", "rice", "more"],
        ["hi", "new"],
    ]


def test_overlapping_tables_join(bring, stored):
    bring("role,text,date\n" + "".join(ROWS[:3]), "march.csv")
    assert bring("role,text,date\n" + "".join(ROWS[2:]), "april.csv").messages == 1
    assert stored() == {"2024-03-15": ["ok"] * 4}


def test_ids_that_repeat_or_cannot_be_ids_lose_nothing(bring, stored):
    bring("session,id,role,text\na/b,7,user,one\na/b,7,bot,two\na-b,..,user,three\n", "log.csv")
    assert list(stored().values()) == [["one", "two"], ["three"]]


def test_a_changed_message_is_reported_and_the_stored_one_stays(bring, stored):
    message = {"session": "s", "id": "1", "role": "user", "content": "old"}
    bring(lines(message))
    report = bring(lines(message | {"content": "new"}))
    assert reasons(report) == {"its id is already stored, with other text": 1}
    assert stored() == {"s": ["old"]}


def test_erased_messages_and_sessions_do_not_come_back(bring, stored, client):
    content = chats(["hi", "yo", "secret"], ["hi", "yo", "other"], ["hi", "third", "private"])
    bring(content)
    first, second, third = stored()
    last = client.get(f"{USER}/sessions/{third}/messages").json()["messages"][-1]
    client.delete(f"{USER}/sessions/{first}").raise_for_status()
    client.delete(f"{USER}/sessions/{third}/messages/{last['id']}").raise_for_status()
    assert reasons(bring(content)) == {"erased earlier": 4}
    assert stored() == {second: ["hi", "yo", "other"], third: ["hi", "third"]}


def test_an_erased_user_does_not_come_back(bring, admin):
    content = chats(["hi", "yo", "one"], ["hi", "yo", "two"])
    bring(content)
    admin.delete("/v1/admin/users/aiko").raise_for_status()
    assert reasons(bring(content)) == {"erased earlier": 6}
    assert admin.get("/v1/admin/users").json()["users"] == []


def run_until_first_batch(memory, user, path, interruption):
    """Runs an import, and `interruption` once the first batch is stored."""
    interruptions = [interruption]
    run = Import(memory.database, memory.conversations, user, read_conversations(path))
    return run.run(lambda *_: interruptions and interruptions.pop()())


@pytest.mark.parametrize("route", ["users/aiko", "app?confirm=default"])
def test_erasing_the_user_stops_their_import(memory, user, save, admin, route):
    path = save(chats([f"turn {n}" for n in range(210)]))
    with pytest.raises(Erased, match="has stopped"):
        run_until_first_batch(memory, user, path, partial(admin.delete, f"/v1/admin/{route}"))
    assert admin.get("/v1/admin/users").json()["users"] == []


def test_erasing_the_user_stops_an_import_that_is_still_reading(memory, user, save, admin):
    reading = read_conversations(
        save(chats(["hi"])), progress=lambda *_: admin.delete("/v1/admin/users/aiko")
    )
    with pytest.raises(Erased):
        Import(memory.database, memory.conversations, user, reading).run()


def test_erasing_a_session_drops_the_rest_of_it(memory, user, save, client, stored):
    long = {"id": "long", "messages": chat(*map(str, range(210)))}
    path = save(lines(long, {"id": "next", "messages": chat("hi")}))
    run_until_first_batch(memory, user, path, partial(client.delete, f"{USER}/sessions/long"))
    assert stored() == {"next": ["hi"]}


def test_logged_calls_that_resend_the_history_store_each_message_once(bring, stored):
    turns = chat("hi", "yo", "yes", "ok", "yes", "fine")
    calls = [{"request": {"messages": turns[:n]}, "response": turns[n]} for n in (1, 3, 5)]
    assert bring(lines(*calls)).messages == 6
    assert list(stored().values()) == [[turn["content"] for turn in turns]]


def test_options_name_a_column_and_an_offset(installation, save, client):
    run = partial(
        invoke,
        installation,
        "import",
        save("who,said,date\nme,hi,2024-03-15 09:00\n", "a.csv"),
        "--user=aiko",
    )
    assert [run(wrong).exit_code for wrong in ("--timezone=Tokyo", "--column=said")] == [2, 2]
    run("--column", "text=said", "--timezone=+09:00")
    (session,) = client.get(f"{USER}/sessions").json()["sessions"]
    assert session["started_at"] == "2024-03-15T00:00:00Z"


def test_the_exit_status_tells_a_fault_from_what_is_skipped_on_purpose(installation, save):
    fine = lines(*chat("hi", " "))
    assert invoke(installation, "import", save(fine, "a.jsonl"), "--user=aiko").exit_code == 0
    faulty = save(fine + '{"role": "user", "content": "lost",}\n', "b.jsonl")
    done = invoke(installation, "import", faulty, "--user=aiko", "--json")
    lost = [skip["examples"] for skip in json.loads(done.stdout)["skipped"] if skip["lost"]]
    assert (done.exit_code, lost) == (3, [["b.jsonl line 3"]])


def test_what_would_be_refused_or_expired_is_skipped_with_its_reason(bring, stored, admin):
    admin.put("/v1/admin/policy", json={"retention": {"message_days": 30}}).raise_for_status()
    fine = {"session": "s", "role": "user", "content": "fine"}
    old, late = fine | {"created_at": "2001-01-01"}, fine | {"created_at": "2900-01-01"}
    report = bring(lines(old, late, fine | {"session": "t"}, fine | {"session": "t", "content": 7}))
    places = {skip.reason.partition(":")[0]: skip.examples for skip in report.skipped}
    assert places == {
        "older than the retention period": ["chats.jsonl line 1"],
        "created_at": ["chats.jsonl line 2"],
        "content": ["chats.jsonl line 4"],
    }
    assert stored() == {"t": ["fine"]}


def test_a_dry_run_counts_and_stores_nothing(bring, admin):
    assert bring(chats(["hi", "yo"]), dry_run=True).messages == 2
    assert admin.get("/v1/admin/users").json()["users"] == []


def test_a_file_that_is_refused_stores_nothing(bring, stored):
    with pytest.raises(InvalidInput, match="not JSON"):
        bring(json.dumps([{"messages": chat(str(n))} for n in range(210)])[:-9], "cut.json")
    assert stored() == {}


def test_two_runs_at_once_store_each_message_once_and_in_order(memory, user, save, stored):
    texts = [f"turn {n}" for n in range(350)]
    path = save(chats(texts))
    runs = [
        Import(memory.database, memory.conversations, user, read_conversations(path)) for _ in "ab"
    ]
    with ThreadPoolExecutor() as pool:
        assert sum(report.messages for report in pool.map(Import.run, runs)) == 350
    assert list(stored().values()) == [texts]


def test_the_commands_work_beside_a_live_server(server, user_name, save, tmp_path):
    content = "日時,発言者,本文\n2024年3月15日 9:30,お客様,髙橋です\n2024年3月15日 9:31,ボット,\n"
    path = save(content.encode("cp932"), "log.csv")
    run = partial(invoke, server.installation)
    with pytest.raises(InvalidInput, match="--encoding shift_jis"):
        run("import", path, "--user", user_name)
    in_utf8 = save("role,text\nuser,あ\n".encode(), "utf8.csv")
    with pytest.raises(InvalidInput, match="leave --encoding out"):
        run("import", in_utf8, "--user", user_name, "--encoding=cp932")

    done = run("import", path, "--user", user_name, "--encoding=shift_jis", "--timezone=Asia/Tokyo")
    assert "Imported 1 message" in done.stdout
    assert "log.csv line 3" in done.stdout
    found = server.client.post(f"/v1/users/{user_name}/search", json={"query": "髙橋"}).json()
    assert [result["created_at"] for result in found["results"]] == ["2024-03-15T00:30:00Z"]

    # An export holds the profile, so the server must have read the message before the first.
    server.wait_for_jobs(user_name)
    run("export", "--user", user_name, "--output", tmp_path / "out.jsonl")
    served = server.client.get(f"/v1/users/{user_name}/export").content
    assert (tmp_path / "out.jsonl").read_bytes() == served != b""
    mistyped = run("export", "--user", f"{user_name}?")
    assert (mistyped.stdout, "nothing is stored" in mistyped.stderr) == ("", True)
