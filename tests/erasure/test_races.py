"""Each test stops one piece of work half-way, and runs another, or a crash, in the gap."""

from contextlib import closing

import pytest

from memsvc.erasure import log, transaction, users
from memsvc.llm.summary_model import Claude, Usage
from memsvc.memory import Memory
from memsvc.recall.models import SearchRequest
from memsvc.summaries.prompts import Notes, Quote
from memsvc.summaries.sections import HEADINGS
from tests.erasure.helpers import ok, on_disk, reply, said

SECRET = "ZQ-48213"
ORDER = said("order", f"My order number is {SECRET}.")


class Crash(BaseException):
    """No handler catches it, as none would run after a kill."""


def crash_in(monkeypatch, owner, name, *, after=False):
    """Once."""
    original = getattr(owner, name)

    def crash(*arguments, **options):
        monkeypatch.setattr(owner, name, original)
        if after:
            original(*arguments, **options)
        raise Crash

    monkeypatch.setattr(owner, name, crash)


def meanwhile(monkeypatch, owner, name, action):
    """Run `action` once, between the next call of the function and its return."""
    original, ran = getattr(owner, name), []

    def interleaved(*arguments, **options):
        monkeypatch.setattr(owner, name, original)
        result = original(*arguments, **options)
        ran.append(action())
        return result

    monkeypatch.setattr(owner, name, interleaved)
    return ran


def logged(memory):
    path = memory.erasures.log.path
    return {line.id for line in log.read_log(path).lines} if path.exists() else set()


@pytest.mark.parametrize("path", ["sessions/chat/messages/order", "sessions/chat", ""])
def test_an_embedding_in_flight_is_not_saved(aiko, memory, monkeypatch, settle, path):
    aiko.add("chat", ORDER)
    ran = meanwhile(monkeypatch, memory.embeddings.encoder, "encode", lambda: aiko.erase(path))
    settle()
    assert ran[0]["counts"]["vectors"] == 0
    aiko.add("chat", said("new", "Hello"))
    settle()
    counts = aiko.erase()["counts"]
    assert (counts["chunks"], counts["vectors"]) == (1, 1)


def test_a_message_that_arrives_as_its_session_is_being_erased_stays_erased(aiko, monkeypatch):
    aiko.add("chat", said("early", "Hello"))
    meanwhile(monkeypatch, transaction.Erasure, "mark_messages", lambda: aiko.add("chat", ORDER))
    assert aiko.erase("sessions/chat")["counts"]["messages"] == 2
    for message in (said("early", "Hello"), ORDER):
        assert aiko.post("chat", message).status_code == 410


@pytest.mark.parametrize("path", ["sessions/old/messages/order", "sessions/old", ""])
def test_a_snippet_that_is_erased_during_assembly_is_not_served(aiko, memory, monkeypatch, path):
    aiko.add("old", ORDER)
    aiko.add("new", said("q", "What was my order number?"))
    ran = meanwhile(monkeypatch, memory.recall, "snippets", lambda: aiko.erase(path))
    response = aiko.client.post(f"{aiko.root}/sessions/new/context", json={})
    assert ran
    assert not response.is_server_error
    assert SECRET not in response.text


@pytest.mark.parametrize("path", ["sessions/chat", ""])
def test_a_reply_to_an_erased_conversation_is_refused(aiko, path):
    context_id = aiko.context("chat", ORDER)["context_id"]
    aiko.erase(path)
    aiko.add("chat", said("new", "Hello again"))
    late = {"role": "assistant", "content": f"I have {SECRET}."}
    assert aiko.post("chat", late, context_id=context_id).status_code == 410
    assert aiko.ids("chat") == ["new"]


def test_a_reply_to_a_question_that_was_edited_is_refused(aiko):
    aiko.add("chat", said("first", "Hello"))
    outdated = aiko.context("chat", ORDER)["context_id"]
    current = aiko.context("chat", said("edited", "No order."), after="first")["context_id"]
    assert aiko.post("chat", reply("a", "Yes.", SECRET), context_id=outdated).status_code == 410
    aiko.add("chat", reply("a", "Yes.", "Fresh thoughts."), context_id=current)
    assert "Fresh thoughts." in aiko.everything()


@pytest.mark.parametrize(
    ("path", "keeps_thinking"),
    [
        ("sessions/old/messages/order", False),
        ("sessions/new/messages/hello", False),
        ("facts/language", False),
        ("sessions/unseen", True),
    ],
)
def test_a_reply_in_flight_loses_its_thinking_only_if_it_saw_the_data(aiko, path, keeps_thinking):
    aiko.add("old", ORDER)
    aiko.pin("language", "Japanese")
    context = aiko.context("new", said("hello", "Hello"), said("q", "My order number?"))
    aiko.add("unseen", said("other", "Something else"))
    aiko.erase(path)

    aiko.add("new", reply("a", "Here it is.", "My thoughts."), context_id=context["context_id"])

    stored = str(aiko.messages("new")[-1])
    assert "Here it is." in stored
    assert ("My thoughts." in stored) == keeps_thinking


def test_an_idle_process_lets_go_of_its_cached_index(aiko, memory, settings, user):
    aiko.add("chat", ORDER)
    with closing(Memory(settings)) as idle:
        assert idle.recall.search(user, SearchRequest(query="order")).results
        assert idle.recall.indexes.nbytes > 0
        aiko.erase()
        for job in idle.erasures.jobs:
            job.step()
        assert idle.recall.indexes.nbytes == 0


@pytest.mark.parametrize(
    "path", ["sessions/chat/messages/order", "sessions/chat", "", None, SECRET]
)
def test_a_summary_in_flight_is_not_saved(aiko, memory, settings, user, monkeypatch, path):
    def summarise(*_):
        if path == SECRET:
            memory.erasures.erase_phrase(user, SECRET, redact=True)
        elif path is not None:
            aiko.erase(path)
        sections = {name: [] for name in HEADINGS} | {"goal": [f"Track {SECRET}."]}
        return Notes(**sections, facts=[Quote(message=1, kind="value", quote=SECRET)]), Usage(1, 1)

    monkeypatch.setattr(Claude, "ask", summarise)
    aiko.add("chat", ORDER, said("kept", "Hello"))
    with closing(Memory(settings.model_copy(update={"summary_model": "claude"}))) as worker:
        worker.summaries.summarise(user, "chat")
    everything = aiko.everything()
    assert f"Track {SECRET}" in everything if path is None else SECRET not in everything


def test_a_crash_before_the_commit_erases_and_logs_nothing(aiko, memory, user, monkeypatch, settle):
    aiko.add("chat", ORDER)
    crash_in(monkeypatch, transaction.Erasure, "record", after=True)
    with pytest.raises(Crash):
        memory.erasures.erase_session(user, "chat")
    crash_in(monkeypatch, users, "hide_user", after=True)
    with pytest.raises(Crash):
        memory.erasures.erase_user(user)
    settle()
    assert logged(memory) == set()
    assert aiko.add("chat", ORDER)["messages"] == [{"id": "order", "seq": 1}]


def test_an_edit_that_is_refused_is_not_logged(aiko, memory, settle):
    aiko.add("chat", said("first", "Hello"), ORDER)
    too_long = {"messages": [said("new", "word " * 500)], "after": "first", "budget_tokens": 20}
    assert aiko.client.post(f"{aiko.root}/sessions/chat/context", json=too_long).is_client_error
    settle()
    assert logged(memory) == set()
    assert aiko.ids("chat") == ["first", "order"]


@pytest.mark.parametrize("after", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("step", ["logging", "purging", "rewriting"])
def test_a_crash_between_steps_is_made_good(
    aiko, admin, memory, settings, user, monkeypatch, pass_time, step, after
):
    aiko.add("chat", ORDER)
    scrubber = memory.erasures.scrubber
    if step == "rewriting":
        rewrite = scrubber._database_scrub.run

        def cut_short(erased):
            steps = rewrite(erased)
            yield from steps if after else [next(steps, 0)]
            raise Crash

        monkeypatch.setattr(scrubber._database_scrub, "run", cut_short)
    else:
        owner, name = (log, "append") if step == "logging" else (memory.embeddings, "purge")
        crash_in(monkeypatch, owner, name, after=after)
    with pytest.raises(Crash):
        memory.erasures.erase_user(user, wait=True)
    [receipt] = ok(admin.get("/v1/admin/erasures?state=deleted"))["erasures"]
    assert SECRET not in aiko.everything()

    pass_time(seconds=settings.scrub_deadline_seconds)
    with closing(Memory(settings)) as restarted:
        while ok(admin.get("/v1/admin/erasures?state=deleted"))["erasures"]:
            for job in restarted.erasures.jobs:
                job.step()

    assert logged(memory) == {receipt["id"]}
    assert not on_disk(memory, SECRET)


def test_a_line_torn_by_a_crash_does_not_spoil_the_log(aiko, memory):
    first = aiko.erase("sessions/one")["id"]
    with memory.erasures.log.path.open("ab") as file:
        file.write(b'{"store":"12')
    assert logged(memory) == {first}
    second = aiko.erase("sessions/two")["id"]
    assert logged(memory) == {first, second}


@pytest.mark.parametrize(
    ("finisher", "commits"), [("job", 0), ("job", 8), ("write", 1), ("erasure", 8)]
)
def test_a_user_who_was_left_half_erased_is_hidden_and_finished(
    aiko, admin, memory, user, monkeypatch, settle, finisher, commits
):
    monkeypatch.setattr(users, "ROWS_PER_STEP", 2)
    monkeypatch.setattr(users, "TRANSACTION_SECONDS", -1)
    aiko.add("chat", *(said(f"m{number}", SECRET) for number in range(6)), ORDER)
    aiko.pin("order", SECRET)
    # Eight commits leave the tombstones, and delete the chunks and four of the messages.
    write, allowed = memory.database.background_write, iter(range(1 + commits))

    def write_until_crash(user):
        if next(allowed, None) is None:
            raise Crash
        return write(user)

    with monkeypatch.context() as patch:
        patch.setattr(memory.database, "background_write", write_until_crash)
        with pytest.raises(Crash):
            memory.erasures.erase_user(user)
    assert SECRET not in aiko.everything()
    assert ok(admin.get("/v1/admin/users"))["users"] == []
    assert ok(admin.get("/v1/admin/erasures"))["erasures"] == []

    {"job": settle, "write": lambda: aiko.pin("a", "b"), "erasure": aiko.erase}[finisher]()

    [receipt] = ok(admin.get("/v1/admin/erasures"))["erasures"]
    counts = receipt["counts"]
    assert (receipt["kind"], counts["messages"], counts["chunks"]) == ("user", 7, 7)
    assert [aiko.post("chat", said(id, SECRET)).status_code for id in ("m0", "order")] == [410, 410]
    memory.erasures.scrubber.scrub_now()
    assert not on_disk(memory, SECRET)


def test_an_app_that_was_left_half_erased_is_finished(
    aiko, ben, admin, memory, monkeypatch, pass_time, settle
):
    aiko.add("chat", ORDER)
    ben.add("chat", ORDER)
    crash_in(monkeypatch, users, "finish_erasing", after=True)
    with pytest.raises(Crash):
        memory.erasures.erase_app("default")
    ok(admin.post("/v1/users/newcomer/sessions/chat/messages", json={"messages": [ORDER]}))

    pass_time(minutes=2)
    settle()

    assert [user["id"] for user in ok(admin.get("/v1/admin/users"))["users"]] == ["newcomer"]
    [receipt] = ok(admin.get("/v1/admin/erasures?kind=app"))["erasures"]
    assert receipt["counts"]["users"] == 2
