import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from memsvc import clock
from memsvc.erasure.retention import expiry, runs
from memsvc.memory import Memory
from tests.erasure.helpers import days_ago, ok, on_disk, reply, said

SECRET = "ZQ-48213"


def old(public_id="old", days=40):
    return said(public_id, f"My order number is {SECRET}.", created_at=days_ago(days))


def set_policy(admin, **periods):
    ok(admin.put("/v1/admin/policy", json={"retention": periods}))


def run(admin, **body):
    return ok(admin.post("/v1/admin/retention", json=body))


def nonzero(report):
    return {kind: count for kind, count in report["counts"].items() if count}


def user_names(admin):
    return [user["id"] for user in ok(admin.get("/v1/admin/users"))["users"]]


def test_nothing_expires_until_a_period_is_set(aiko, admin):
    aiko.add("chat", old(days=9_000))
    assert nonzero(ok(admin.post("/v1/admin/retention"))) == {}
    assert aiko.ids("chat") == ["old"]


def test_expired_data_is_not_served_before_the_run_and_not_stored_after_it(aiko, admin, memory):
    aiko.add("chat", old(), said("new", "We decided to ship by sea."))
    ok(aiko.summarise("chat"))
    assert SECRET in aiko.everything()

    set_policy(admin, message_days=30)

    assert SECRET not in aiko.everything()
    preview = ok(aiko.client.post(f"{aiko.root}/erasures/preview", json={"phrase": SECRET}))
    assert [(each["expired"], each["text"]) for each in preview["messages"]] == [
        (True, f"…{SECRET}…")
    ]
    assert on_disk(memory, SECRET)
    report = ok(admin.post("/v1/admin/retention?wait=true"))
    assert (report["counts"]["messages"], report["scrubbed"]) == (1, True)
    assert not on_disk(memory, SECRET)
    assert aiko.ids("chat") == ["new"]
    assert ok(admin.get("/v1/admin/erasures?user=aiko"))["erasures"][0]["kind"] == "retention"


@pytest.mark.parametrize("source", ["message", "snippet", "fact"])
def test_thinking_about_expired_data_is_not_served_before_the_run(aiko, admin, pass_time, source):
    if source == "fact":
        aiko.pin("order", SECRET, expires_at=days_ago(-1))
    else:
        aiko.add("chat" if source == "message" else "earlier", old(days=29))
    context = aiko.context("chat", said("q", "What is my order number?"))
    compaction = {"role": "assistant", "content": [{"type": "compaction", "content": SECRET}]}
    aiko.add("chat", compaction, reply("a", "I have it.", SECRET), context_id=context["context_id"])
    set_policy(admin, message_days=30)
    assert SECRET in str(aiko.messages("chat")[-1])

    pass_time(days=2)

    assert SECRET not in aiko.everything()
    before = aiko.messages("chat")
    assert run(admin)["counts"]["thinking_blocks"] == 2
    assert aiko.messages("chat") == before


def test_a_dry_run_counts_what_a_run_erases(aiko, ben, admin):
    aiko.add("gone", old())
    aiko.add("chat", old(), said("new", "Hello"))
    ben.add("chat", old())
    set_policy(admin, message_days=30)

    foreseen = nonzero(run(admin, dry_run=True))

    assert ok(admin.get("/v1/admin/erasures"))["erasures"] == []
    assert foreseen == {"users": 1, "sessions": 2, "messages": 3, "facts": 3}
    assert foreseen.items() <= nonzero(run(admin)).items()
    assert user_names(admin) == ["aiko"]
    assert nonzero(run(admin)) == {}


def test_pinned_facts_outlive_messages_until_they_expire(aiko, admin, pass_time):
    aiko.add("chat", old())
    aiko.pin("coupon", "SPRING", session="chat", expires_at=days_ago(-5))
    set_policy(admin, message_days=30)
    run(admin)
    assert "SPRING" in aiko.everything()

    pass_time(days=6)

    assert "SPRING" not in aiko.everything()
    assert nonzero(run(admin)) == {"users": 1, "sessions": 1, "facts": 1}


def test_a_users_period_overrides_the_apps(aiko, ben, admin):
    aiko.retain(message_days=90)
    run(admin)
    for person in (aiko, ben):
        person.add("chat", old())
    set_policy(admin, message_days=30)
    run(admin)
    assert (aiko.ids("chat"), ben.ids("chat")) == (["old"], [])
    assert aiko.retain(message_days=None)["effective"]["message_days"] == 30


@pytest.fixture
def run_in_three_hours(settings):
    settings.retention_hour = (clock.now().astimezone().hour + 3) % 24


@pytest.mark.usefixtures("run_in_three_hours")
def test_the_periods_in_force_are_shown_with_what_the_next_run_erases(aiko, ben, admin):
    set_policy(admin, message_days=90, inactive_days=365)
    aiko.add("chat", old(days=29.99), said("new", "Hello"))
    ben.retain(legal_hold=True)

    shown = aiko.retain(message_days=30)

    assert shown["sources"] == {"message_days": "user", "inactive_days": "app"}
    assert (shown["due"]["messages"], shown["last_run_at"]) == (1, None)
    assert nonzero(run(admin, dry_run=True, as_of=shown["next_run_at"]))["messages"] == 1
    assert admin.post("/v1/admin/retention", json={"as_of": days_ago(-9)}).status_code == 422
    report = run(admin)
    app = ok(admin.get("/v1/admin/retention"))
    assert (nonzero(report), app["last_run_at"]) == ({}, report["finished_at"])
    assert (app["effective"]["message_days"], app["held_users"]) == (90, ["ben"])


def test_a_legal_hold_stops_all_expiry_even_when_it_comes_late(aiko, admin, pass_time):
    aiko.add("chat", old())
    aiko.pin("coupon", "SPRING", expires_at=days_ago(-1))
    set_policy(admin, message_days=30, inactive_days=10)
    pass_time(days=20)

    aiko.retain(legal_hold=True)
    aiko.retain(message_days=1)

    report = run(admin)
    assert (nonzero(report), report["users_held"]) == ({}, 1)
    assert SECRET in aiko.everything()
    assert "SPRING" in aiko.everything()
    aiko.retain(legal_hold=False)
    assert run(admin)["counts"]["users"] == 1


def test_a_hold_that_is_set_during_a_run_stops_it(aiko, admin, memory, monkeypatch):
    monkeypatch.setattr(expiry, "BATCH_MESSAGES", 2)
    aiko.add("chat", *(old(f"m{n}") for n in range(5)))
    set_policy(admin, message_days=30)
    steps = memory.erasures.retention.run()
    next(steps)
    aiko.retain(legal_hold=True)
    assert list(steps)[-1].counts.messages == 2
    assert aiko.ids("chat") == ["m2", "m3", "m4"]


def test_an_inactive_user_goes_whole_and_a_write_does_not_revive_them(aiko, ben, admin, pass_time):
    set_policy(admin, inactive_days=10)
    for person in (aiko, ben):
        person.add("chat", old(days=0))
        person.pin("language", "Japanese")
    pass_time(days=11)

    aiko.add("chat", said("new", "I am back."))

    assert aiko.ids("chat") == ["new"]
    assert "Japanese" not in aiko.everything() + ben.everything()
    assert run(admin)["counts"]["users"] == 1
    assert user_names(admin) == ["aiko"]


def test_a_reply_in_flight_survives_the_end_of_its_empty_session(aiko, admin):
    aiko.add("chat", old())
    context_id = aiko.context("chat")["context_id"]
    set_policy(admin, message_days=30)
    assert run(admin)["counts"]["users"] == 1
    blocks = [{"type": "thinking", "thinking": SECRET}, {"type": "text", "text": "Hello."}]
    aiko.add("chat", {"role": "assistant", "content": blocks}, context_id=context_id)
    assert aiko.messages("chat")[0]["content"] == blocks[1:]


def test_two_runs_at_once_erase_each_message_once(aiko, ben, admin, memory, settings, monkeypatch):
    monkeypatch.setattr(expiry, "BATCH_MESSAGES", 3)
    for person in (aiko, ben):
        person.add("chat", *(old(f"m{n}") for n in range(20)), said("new", "Hello"))
    set_policy(admin, message_days=30)
    with closing(Memory(settings)) as other, ThreadPoolExecutor() as pool:
        reports = list(pool.map(lambda each: each.erasures.expire(), (memory, other)))
    assert sum(report.counts.messages for report in reports) == 40
    assert not any(report.users_failed for report in reports)
    assert aiko.ids("chat") == ben.ids("chat") == ["new"]


def test_one_users_failure_does_not_stop_the_run(aiko, ben, admin, memory, monkeypatch):
    def erase_expired(erasure):
        return expiry.erase_expired(erasure) if erasure.scope.user.name == "ben" else 1 / 0

    monkeypatch.setattr(runs, "erase_expired", erase_expired)
    for person in (aiko, ben):
        person.add("chat", old())
    set_policy(admin, message_days=30)
    assert memory.erasures.expire().users_failed == 1
    assert user_names(admin) == ["aiko"]
    assert "memsvc_last_retention_run_timestamp_seconds 0.0" in admin.get("/metrics").text


@pytest.mark.parametrize("days_off", [0, 3], ids=["on time", "missed"])
def test_servers_run_retention_once_a_night(aiko, admin, settings, pass_time, days_off):
    hour = (clock.now().astimezone().hour + 3) % 24
    nightly = settings.model_copy(update={"retention_hour": hour, "retention_days": 30})
    with closing(Memory(nightly)) as one, closing(Memory(nightly)) as two:
        jobs = [each.erasures.jobs[-1] for each in (one, two)]

        def steps():
            counts = [0, 0]
            while any(worked := [job.step() for job in jobs]):
                counts = [count + done for count, done in zip(counts, worked, strict=True)]
            return counts

        aiko.add("chat", old())
        assert steps() == [0, 0]
        pass_time(days=days_off, hours=0 if days_off else 4)
        assert steps() == [2, 0]
        assert user_names(admin) == []
        pass_time(hours=1)
        assert steps() == [0, 0]


def test_the_command_reports_in_json_and_returns_once_scrubbed(aiko, memory, installation):
    aiko.add("chat", old(), said("new", "Hello"))

    done = installation.run("retention", "--json", retention_days=30)

    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert (report["counts"]["messages"], report["scrubbed"]) == (1, True)
    assert "1 of 1 users checked" in done.stderr
    assert not on_disk(memory, SECRET)
