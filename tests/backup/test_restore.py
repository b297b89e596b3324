import codecs
import json
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest
from fastapi.testclient import TestClient

from memsvc.api.app import create_app
from memsvc.backup.restore import restore
from memsvc.backup.save import back_up
from memsvc.erasure.log import LogContent, append, read_log
from memsvc.erasure.replay import replay
from memsvc.errors import Conflict, InvalidInput, Unavailable
from memsvc.memory import Memory
from memsvc.settings import Settings
from tests.erasure.helpers import Person, ok, on_disk, reply, said
from tests.support.commands import invoke
from tests.support.databases import POSTGRES_URL, fresh_database
from tests.support.processes import ADMIN_KEY, bearer

SECRET = "ZQ-48213"
ORDER = said("order", f"My order number is {SECRET}.")


@contextmanager
def opened(settings):
    with closing(Memory(settings)) as memory:
        admin = TestClient(create_app(memory), headers=bearer(ADMIN_KEY))
        yield memory, Person(admin, "aiko")


@pytest.fixture
def backup(settings, tmp_path):
    """A backup with the order in it, which has been erased since."""
    path = tmp_path / "backup.db"
    with opened(settings) as (memory, aiko):
        aiko.add("chat", ORDER, said("kept", "Hello"))
        back_up(memory.database, path)
        aiko.erase("sessions/chat/messages/order")
    return path


@pytest.fixture
def elsewhere(installation, tmp_path):
    """The settings of an empty store."""
    with fresh_database() as url:
        yield Settings(
            **installation.settings | {"data_dir": tmp_path / "new", "database_url": url}
        )


def stored_ids(settings):
    with opened(settings) as (_, aiko):
        return aiko.ids("chat")


def test_a_restore_repeats_every_kind_of_erasure(settings, installation, tmp_path):
    path = tmp_path / "backup.db"
    with opened(settings) as (memory, aiko):
        ben = Person(aiko.client, "ben")
        aiko.add("chat", ORDER, reply("kept", "Noted.", SECRET), said("tail", "edited-away"))
        aiko.add("private", said("m", "whole-session"))
        aiko.pin("address", "pinned-street")
        aiko.pin("language", "Nihongo")
        ben.add("chat", said("m", "whole-user"))
        key = memory.keys.create("default", admin=False)
        assert invoke(installation, "backup", path).exit_code == 0
        aiko.add("private", said("unsaved", "newer than the backup"))
        aiko.erase("sessions/chat/messages/order")
        aiko.erase("sessions/private")
        aiko.erase("facts/address")
        receipt = ben.erase()
        aiko.add("chat", after="kept")
        memory.keys.revoke(key.id)

    done = invoke(installation, "restore", path, "--replace", "--json")

    assert done.exit_code == 0, done.output
    assert json.loads(done.stdout)["erasures_replayed"] == 5
    assert path.stat().st_mode & 0o077 == 0
    with opened(settings) as (memory, aiko):
        erased = (SECRET, "edited-away", "whole-session", "pinned-street", "whole-user")
        assert on_disk(memory, *erased, "Nihongo") == {"Nihongo"}
        assert aiko.ids("chat") == ["kept"]
        assert aiko.post("private", said("unsaved", "a late retry")).status_code == 410
        assert ok(aiko.client.get(f"/v1/admin/erasures/{receipt['id']}"))["state"] == "scrubbed"
        assert aiko.client.get(f"{aiko.root}/sessions", headers=bearer(key.key)).status_code == 401


def test_an_erasure_from_before_the_backup_spares_what_came_after_it(settings, tmp_path):
    with opened(settings) as (memory, aiko):
        aiko.add("chat", ORDER)
        aiko.erase()
        aiko.add("chat", said("back", "I am back."))
        back_up(memory.database, tmp_path / "backup.db")
    assert SECRET.encode() not in (tmp_path / "backup.db").read_bytes()
    assert restore(settings, tmp_path / "backup.db", replace=True).erasures_replayed == 0
    assert stored_ids(settings) == ["back"]


def test_a_session_that_was_made_private_since_stays_private(settings, elsewhere, tmp_path):
    def set_private(session, private):
        ok(aiko.client.put(f"{aiko.root}/sessions/{session}", json={"private": private}))

    with opened(settings) as (memory, aiko):
        aiko.add("diary", ORDER)
        aiko.add("shared", said("m", "Hello"))
        set_private("shared", True)
        set_private("shared", False)
        back_up(memory.database, tmp_path / "backup.db")
        set_private("diary", True)

    assert restore(elsewhere, tmp_path / "backup.db").erasures_replayed == 0

    with opened(elsewhere) as (_, aiko):
        listed = ok(aiko.client.get(f"{aiko.root}/sessions"))["sessions"]
        assert {each["id"]: each["private"] for each in listed} == {"diary": True, "shared": False}
        assert SECRET not in str(aiko.context("new", said("q", "What is my order number?")))
        assert ok(aiko.client.get("/v1/admin/erasures"))["erasures"] == []


def test_a_value_that_left_a_facts_history_before_it_was_forgotten_stays_gone(settings, tmp_path):
    def change(key, times):
        for number in range(times):
            aiko.pin(key, f"Value {number}")

    with opened(settings) as (memory, aiko):
        aiko.pin("order", SECRET)
        aiko.pin("order", "Cancelled")
        aiko.pin("language", "Nihongo")
        back_up(memory.database, tmp_path / "backup.db")
        change("order", 19)
        for phrase in (SECRET, "something else"):
            erased = aiko.client.post(f"{aiko.root}/erasures", json={"phrase": phrase})
            assert not ok(erased)["found"]
        change("language", 20)

    restore(settings, tmp_path / "backup.db", replace=True)

    with opened(settings) as (memory, aiko):
        facts = ok(aiko.client.get(f"{aiko.root}/facts"))["facts"]
        assert {fact["value"] for fact in facts} == {"Cancelled", "Nihongo"}
        memory.erasures.scrubber.scrub_now()
        assert not on_disk(memory, SECRET)


def test_an_empty_store_finds_the_log_and_keeps_a_copy(backup, settings, elsewhere):
    restore(elsewhere, backup)
    assert stored_ids(elsewhere) == ["kept"]
    shutil.rmtree(settings.data_dir)
    in_sqlite = elsewhere.model_copy(update={"database_url": None})
    (elsewhere.data_dir / "memsvc.db").unlink(missing_ok=True)
    restore(in_sqlite, backup)
    assert stored_ids(in_sqlite) == ["kept"]


def test_without_the_log_a_restore_must_be_told_so(backup, settings, elsewhere, tmp_path):
    saved = (settings.data_dir / "erasures.log").rename(tmp_path / "saved.log")
    with pytest.raises(Conflict, match="--log"):
        restore(elsewhere, backup)
    assert stored_ids(elsewhere) == []
    restore(elsewhere, backup, without_log=True)
    assert stored_ids(elsewhere) == ["order", "kept"]
    with pytest.raises(Conflict, match="--replace"):
        restore(elsewhere, backup, logs=[saved])
    restore(elsewhere, backup, logs=[saved], replace=True)
    assert stored_ids(elsewhere) == ["kept"]


@pytest.mark.parametrize(
    "damage",
    [(b'"marks"', b"\0\0\0"), (b'"marks":"', b'"marks":"AAAA'), (b'"crc"', b'"crd"')],
    ids=["not JSON", "other marks", "no checksum"],
)
def test_a_damaged_line_of_the_log_is_named_with_a_way_on(backup, settings, elsewhere, damage):
    log = settings.data_dir / "erasures.log"
    first, second = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(first + second.replace(*damage))
    with pytest.raises(Conflict, match=r"Line 2 .* copy of the log"):
        restore(elsewhere, backup)
    with pytest.raises(Conflict, match=r"Line 2 .* safe to add --skip-damaged-lines"):
        restore(settings, backup, replace=True)
    restore(settings, backup, replace=True, skip_damaged_lines=True)
    assert stored_ids(settings) == ["kept"]


@pytest.mark.parametrize(
    "change",
    [
        lambda log: log + log[:40],
        lambda log: codecs.BOM_UTF8 + log.replace(b"\n", b"\r\n").rstrip(),
    ],
    ids=["torn by a crash", "saved by an editor"],
)
def test_a_log_with_an_untidy_end_loses_nothing(backup, settings, change):
    log = settings.data_dir / "erasures.log"
    whole = read_log(log)
    log.write_bytes(change(log.read_bytes()))
    assert read_log(log) == whole
    append(log, whole.lines[:1])
    assert read_log(log) == LogContent(whole.lines + whole.lines[:1])


@pytest.mark.skipif(bool(POSTGRES_URL), reason="needs SQLite")
def test_a_damaged_store_can_be_restored(backup, settings):
    (settings.data_dir / "memsvc.db").write_bytes(b"rubbish" * 1_000)
    restore(settings, backup, replace=True)
    assert stored_ids(settings) == ["kept"]


def test_a_store_in_use_or_a_bad_file_changes_nothing(backup, settings, tmp_path):
    with opened(settings) as (memory, _):
        with pytest.raises(Conflict, match="in use"):
            restore(settings, backup, replace=True)
        with pytest.raises(Conflict, match="already exists"):
            back_up(memory.database, backup)
    for content in (b"", b"not a database", backup.read_bytes()[:20_000]):
        (tmp_path / "bad.db").write_bytes(content)
        with pytest.raises(InvalidInput):
            restore(settings, tmp_path / "bad.db", replace=True)
    assert stored_ids(settings) == ["kept"]


def test_one_changed_byte_is_refused(backup, settings, tmp_path):
    content = backup.read_bytes()
    for damaged, reason in (
        (content.replace(b"Hello", b"Jello", 1), "does not match"),
        (content[:-32], "is missing"),
    ):
        (tmp_path / "bad.db").write_bytes(damaged)
        with pytest.raises(InvalidInput, match=reason):
            restore(settings, tmp_path / "bad.db", replace=True)
    with opened(settings) as (_, aiko):
        assert [message["content"] for message in aiko.messages("chat")] == ["Hello"]


def test_nobody_can_open_a_store_that_is_being_restored(backup, settings, monkeypatch):
    def try_to_open(*arguments):
        with pytest.raises(Unavailable, match="being restored"):
            Memory(settings)
        return replay(*arguments)

    monkeypatch.setattr("memsvc.backup.restore.replay", try_to_open)
    assert restore(settings, backup, replace=True).erasures_replayed == 1
    assert stored_ids(settings) == ["kept"]


def test_the_copy_of_a_killed_restore_goes_when_the_store_is_next_opened(backup, installation):
    program = f"""
import os, pathlib
from memsvc.backup import restore
restore.replay = lambda *_: os._exit(9)
restore.restore(restore.Settings(), pathlib.Path({str(backup)!r}), replace=True)
"""
    killed = subprocess.run([sys.executable, "-c", program], env=installation.environment())
    assert killed.returncode == 9
    assert SECRET.encode() in (installation.data_dir / "restoring/memsvc.db").read_bytes()
    with opened(Settings(**installation.settings)) as (memory, aiko):
        memory.erasures.scrubber.scrub_now()
        assert not on_disk(memory, SECRET)
        assert aiko.ids("chat") == ["kept"]
