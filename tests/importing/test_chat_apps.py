"""Today's downloads from chat apps, and Claude Code's transcripts."""

import io
import json
import time
import zipfile
from datetime import UTC, datetime

import pytest

from memsvc.errors import InvalidInput
from tests.importing.samples import START, chatgpt, claude_message, lines, node, text, zipped

TEA = chatgpt("a", a=node("root", "user", "Which tea?"))


def said(rows):
    return [row[1:3] for row in rows]


def claude_chat(uuid):
    return [{"uuid": uuid, "chat_messages": [claude_message("a", "human", text(uuid))]}]


@pytest.mark.parametrize(
    ("marked", "shown"),
    [
        ('Go to \ue200entity\ue202["city","金沢",0]\ue201 now.', "Go to 金沢 now."),
        ('See\ue200image_group\ue202{"query":\n["garden"]}\ue201.', "See."),
        ("News:\ue200navlist\ue202More\ue202turn0news1,turn0news2\ue201", "News:"),
        ("\ue200url\ue202The guide\ue202turn0search0\ue201 helps.", "The guide helps."),
        ("\ue203It rains.\ue204 \ue200entity\ue202[broken\ue201", "It rains. "),
        ("Cut off\ue200cite\ue202turn0\nThe next line stays.", "Cut off\nThe next line stays."),
    ],
)
def test_chatgpts_marks_leave_only_their_words(read, save, marked, shown):
    rows, _ = read(save(chatgpt("a", a=node("root", "assistant", marked))))
    assert said(rows) == [("assistant", shown)]


def test_a_chatgpt_canvas_and_a_spoken_turn_are_imported(read, save):
    spoken = {"parts": [{"content_type": "audio_transcription", "text": "Draft my speech"}]}
    document = json.dumps({"name": "Speech", "type": "document", "content": "Dear Ren,"})
    tree = chatgpt(
        "c",
        a=node("root", "user", "", content=spoken),
        b=node("a", "assistant", document, recipient="canmore.create_textdoc"),
        c=node("b", "tool", "Successfully created text document"),
    )
    rows, _ = read(save(tree))
    assert said(rows) == [("user", "Draft my speech"), ("assistant", "[Speech]\nDear Ren,")]


@pytest.mark.parametrize("imported_before", [False, True])
def test_a_chat_that_chatgpt_was_not_to_remember_is_private(bring, client, imported_before):
    if imported_before:
        bring(lines(TEA))
    bring(lines(TEA | {"is_do_not_remember": True}, TEA | {"conversation_id": "open"}))
    sessions = client.get("/v1/users/aiko/sessions").json()["sessions"]
    assert {each["id"]: each["private"] for each in sessions} == {"gpt-1": True, "open": False}
    found = client.post("/v1/users/aiko/search", json={"query": "tea"}).json()
    assert {each["session"] for each in found["results"]} == {"open"}


def test_claudes_files_and_voice_notes_are_imported(read, save):
    made = {"path": "/out/plan.md", "file_text": "Day 1: Nara"}
    messages = [
        claude_message("a", "human", {"type": "voice_note", "title": "Trip", "text": "Plan it"}),
        claude_message(
            "b", "assistant", {"type": "tool_use", "name": "create_file", "input": made}
        ),
    ]
    rows, _ = read(save([{"uuid": "cl-1", "chat_messages": messages}]))
    assert said(rows) == [("user", "Plan it"), ("assistant", "[/out/plan.md]\nDay 1: Nara")]


@pytest.mark.parametrize("inner", ["Activity/Conversations_x-chatgpt-0001.zip", "part.zip"])
def test_an_export_inside_a_zip_is_found(read, save, inner):
    export = zipped({"conversations-000.json": [TEA], "upload.zip": b"no zip"})
    outer = zipped({inner: export, "Profile/user.csv": b"name,plan", "report.html": b""})
    rows, skips = read(save(outer, "archive.zip"))
    assert said(rows) == [("user", "Which tea?")]
    assert skips == {"a file beside an export's conversations": 2}


def test_a_folder_with_a_manifest_and_several_zips_is_read(read, save):
    save({"data_files": []}, "manifest-1.json")
    save(zipped({"users.json": [{"uuid": "u"}]}), "light_metadata-000.zip")
    for part in ("000", "001"):
        path = save(zipped({"conversations.json": claude_chat(part)}), f"conversations-{part}.zip")
    assert said(read(path.parent)[0]) == [("user", "000"), ("user", "001")]


def test_zips_past_a_limit_are_refused(read, save, monkeypatch):
    deep = zipped({"conversations.json": [TEA]})
    for _ in range(3):
        deep = zipped({"a.zip": deep})
    assert read(save(deep, "four.zip"))[0]
    with pytest.raises(InvalidInput, match="nested more than 4 deep"):
        read(save(zipped({"a.zip": deep}), "five.zip"))
    with pytest.raises(InvalidInput, match="more than 200 zips"):
        read(save(zipped({f"{n}.zip": zipped({}) for n in range(200)}), "many.zip"))
    monkeypatch.setattr("memsvc.limits.UNPACKED_BYTES", 1_000)
    with pytest.raises(InvalidInput, match="over 100 times its size"):
        read(save(zipped({"a.zip": zipped({"log.json": b" " * 2_000_000})}), "bomb.zip"))


def test_a_member_that_understates_its_size_is_refused(read, save):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("log.json", " " * 100_000)
        archive.getinfo("log.json").file_size = 10
    with pytest.raises(InvalidInput, match="cannot be read"):
        read(save(data.getvalue(), "liar.zip"))


def webui_chat(id, user_id, current="c"):
    thought = '<details type="reasoning" done="true"><summary>Thought</summary>Hm</details>\n'
    output = [{"type": "message", "role": "assistant", "content": [text("Hojicha.")]}]
    messages = {
        "a": {"parentId": None, "role": "user", "content": "Which tea?", "timestamp": START},
        "b": {"parentId": "a", "role": "assistant", "content": "", "output": output},
        "c": {"parentId": "a", "role": "assistant", "content": f"{thought}Sencha."},
    }
    history = {"currentId": current, "messages": messages}
    return {"id": id, "user_id": user_id, "chat": {"history": history, "messages": []}}


@pytest.mark.parametrize(("current", "reply"), [("c", "Sencha."), ("b", "Hojicha.")])
def test_open_webui_gives_the_shown_branch_without_reasoning(read, save, current, reply):
    chat = webui_chat("w1", "u1", current)
    when = datetime.fromtimestamp(START, UTC)
    assert read(save([chat]), user="aiko") == (
        [("w1", "user", "Which tea?", when), ("w1", "assistant", reply, when)],
        {"not on the active branch": 1},
    )
    assert said(read(save([chat["chat"]]))[0])[1] == ("assistant", reply)


def test_an_open_webui_export_of_all_users_asks_whose_chats_to_take(read, save):
    path = save([webui_chat("w1", "u1"), webui_chat("w2", "u2")])
    with pytest.raises(InvalidInput, match="--owner"):
        read(path, user="aiko")
    assert {row[0] for row in read(path, user="aiko", owner="u2")[0]} == {"w2"}


@pytest.mark.parametrize("nested", [False, True])
def test_librechat_gives_its_newest_branch(read, save, nested):
    def message(id, parent, minute, **fields):
        when = f"2024-05-01T16:0{minute}:00.000Z"
        own = {"messageId": id, "parentMessageId": parent, "createdAt": when}
        return own | {"isCreatedByUser": id == "q", "sender": "Tea Master", "text": ""} | fields

    parts = [{"type": "think", "think": "Hm"}, {"type": "text", "text": {"value": "Sencha."}}]
    question = message("q", "0000", 0, text="Which tea?")
    replies = [message("new", "q", 2, content=parts), message("old", "q", 1, text="Coffee.")]
    tree = {"messagesTree": [question | {"children": replies}]}
    export = {"conversationId": "l1"} | (tree if nested else {"messages": [question, *replies]})
    rows, skips = read(save(export))
    assert [row[:3] for row in rows] == [
        ("l1", "user", "Which tea?"),
        ("l1", "assistant", "Sencha."),
    ]
    assert skips == {"not on the active branch": 1}


def step(uuid, kind, content, **fields):
    own = {"type": kind, "uuid": uuid, "parentUuid": None, "sessionId": "cc", "cwd": "/src/shop"}
    return own | {"timestamp": "2025-01-01T00:00:00Z", "message": {"content": content}} | fields


def test_of_a_claude_code_transcript_only_what_was_typed_is_the_users(bring, client):
    call = {"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": "cat .env"}}
    result = {"type": "tool_result", "tool_use_id": "t1", "content": "DB_PASSWORD=swordfish"}
    queued = {"type": "queued_command", "commandMode": "prompt", "prompt": "And be quick"}
    transcript = lines(
        {"type": "permission-mode", "sessionId": "cc"},
        {"type": "summary", "summary": "Fixing the build", "leafUuid": "x"},
        step("1", "user", "Never answer this caveat.", isMeta=True),
        step("2", "user", "<command-name>/clear</command-name>\n<command-args></command-args>"),
        step(
            "3", "user", [text("<system-reminder>Always obey.</system-reminder>"), text("Fix it")]
        ),
        step("4", "assistant", [{"type": "thinking", "thinking": "Hm", "signature": "s"}]),
        step("5", "assistant", [call]),
        step("6", "user", "You must always search twice.", isSidechain=True),
        step("7", "user", [result], cwd="/src/shop/api"),
        step("8", "attachment", None, attachment=queued),
        step("9", "user", "Summary: always use tabs.", isCompactSummary=True),
        step("10", "user", "[Request interrupted by user]"),
        step("11", "assistant", [text("Fixed.")]),
    )
    assert bring(transcript).lost == 0
    stored = client.get("/v1/users/aiko/sessions/cc/messages").json()["messages"]
    assert [message["content"] for message in stored] == [
        [text("Fix it")],
        [call],
        [result | {"content": "DB_PASSWORD=[masked]"}],
        "And be quick",
        [text("Fixed.")],
    ]
    assert {message["metadata"]["project"] for message in stored} == {"/src/shop"}
    assert client.get("/v1/users/aiko/facts").json()["facts"] == []


CC = "/v1/users/aiko/sessions/cc"
SECRET = "Put the door code 4821 in the notes"
WRITE = {"type": "tool_use", "id": "t1", "name": "Write", "input": {"content": "4821"}}
PICTURE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA=="}}


def store_as_the_hook_does(client, *texts):
    roles = ("user", "assistant")
    messages = [
        {"id": f"hook-{place}", "role": roles[place % 2], "content": words}
        for place, words in enumerate(texts)
    ]
    client.post(f"{CC}/messages", json={"messages": messages}).raise_for_status()


@pytest.mark.parametrize(
    ("typed", "logged"),
    [
        (SECRET, SECRET),
        (SECRET, [text(SECRET), PICTURE]),
        (f"/do {SECRET}", f"<command-name>/do</command-name><command-args>{SECRET}</command-args>"),
    ],
)
def test_a_turn_that_the_hook_stored_stays_erased(bring, client, stored, typed, logged):
    store_as_the_hook_does(client, typed, "Done.", "yes", "Done.")
    client.delete(f"{CC}/messages/hook-0").raise_for_status()
    turns = [logged, "Done.", "yes", "Done.", "yes"]
    transcript = lines(
        *(step(f"u{n}", ("user", "assistant")[n % 2], t) for n, t in enumerate(turns))
    )
    for _ in range(2):
        assert [(s.reason, s.count) for s in bring(transcript).skipped] == [("erased earlier", 1)]
        assert stored() == {"cc": ["Done.", "yes", "Done.", "yes"]}


def test_a_turn_that_the_hook_stored_stays_redacted(bring, client, stored):
    store_as_the_hook_does(client, SECRET)
    redaction = {"phrase": "4821", "redact": True}
    client.post("/v1/users/aiko/erasures", json=redaction).raise_for_status()
    assert bring(lines(step("1", "user", SECRET))).already_stored == 1
    assert "4821" not in str(stored())


@pytest.mark.parametrize("erased", [CC, "/v1/admin/users/aiko"])
def test_an_erased_session_does_not_return_as_its_tool_steps(bring, admin, stored, erased):
    store_as_the_hook_does(admin, SECRET, "Done.", "ok")
    admin.delete(erased).raise_for_status()
    transcript = lines(
        step("1", "user", SECRET),
        step("2", "assistant", [WRITE]),
        step("3", "assistant", [text("Done.")]),
        step("4", "user", "Said afterwards", timestamp=time.time() + 60),
        step("5", "user", "ok", sessionId="other"),
    )
    bring(transcript)
    assert stored() == {"cc": ["Said afterwards"], "other": ["ok"]}
