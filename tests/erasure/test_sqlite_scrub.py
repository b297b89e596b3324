"""Scrubbing SQLite in place, on a table that memsvc knows nothing about."""

import random
import re
import shutil
import sqlite3
import subprocess
import threading
from collections import namedtuple
from contextlib import closing

import pytest

from memsvc.erasure.scrub.sqlite import SqliteScrub
from memsvc.errors import Unavailable
from memsvc.store.engines import Sqlite
from tests.erasure.helpers import read_without_unlocking
from tests.support.databases import POSTGRES_URL

pytestmark = pytest.mark.skipif(bool(POSTGRES_URL), reason="needs SQLite")

MARKER = re.compile(rb"<(\d\d):[a-z]>")
SCHEMA = """
    CREATE TABLE notes (user INTEGER, name TEXT, body BLOB, vector BLOB);
    CREATE INDEX by_user ON notes (user);
    CREATE INDEX by_name ON notes (name);
"""


def create(path, pragmas=""):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(pragmas + SCHEMA)


@pytest.fixture
def store(tmp_path):
    create(tmp_path / "store.db")
    with closing(Sqlite(tmp_path / "store.db")) as backend:
        yield backend


def churn(run, choices, users, rows):
    """Interleaved rows of all sizes, which later grow or shrink. Every part names its user."""

    def filled(user, part, *sizes):
        return f"<{user}:{part}>".encode() * choices.choice(sizes)

    owners = choices.choices(users, k=rows)
    notes = [
        (user, f"{choices.random():.4f}<{user}:n>", filled(user, "b", 2, 9, 40, 150, 900))
        for user in owners
    ]
    run("INSERT INTO notes (user, name, body) VALUES (?, ?, ?)", notes)
    changes = [(filled(user, "v", 1, 30, 120), user, name) for user, name, _ in notes[::2]]
    run("UPDATE notes SET vector = ? WHERE name = ?3 AND user = ?2", changes)


def write(store, choices, users, rows):
    with store.transaction() as connection:
        churn(connection.exec_driver_sql, choices, users, rows)


def erase(store, user):
    with store.transaction() as connection:
        connection.exec_driver_sql("DELETE FROM notes WHERE user = ?", (user,))


def scrub(store):
    for _ in SqliteScrub(store).run({"users"}):
        pass


def only_checkpoint(store):
    with store.autocommit() as connection:
        assert connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").first()[0] == 0


def users_in_files(store):
    content = b"".join(map(read_without_unlocking, store.path.parent.glob("store.db*")))
    return set(map(int, set(MARKER.findall(content))))


def contents(store):
    with store.snapshot() as connection:
        assert connection.exec_driver_sql("PRAGMA integrity_check").all() == [("ok",)]
        return connection.exec_driver_sql("SELECT * FROM notes ORDER BY rowid").all()


def leaks_of_a_history(store, seed, clean):
    choices, users, leaks = random.Random(seed), list(range(10, 50)), set()
    for _ in range(4):
        write(store, choices, users, 1_000)
        for _ in range(3):
            erase(store, users.pop(choices.randrange(len(users))))
        before = contents(store)
        clean(store)
        assert contents(store) == before
        leaks |= users_in_files(store) ^ set(users)
    return leaks


@pytest.mark.parametrize("seed", range(2))
def test_churn_leaves_no_byte_of_an_erased_user(store, seed):
    assert not leaks_of_a_history(store, seed, scrub)


def test_secure_delete_alone_would_leave_some(store):
    assert leaks_of_a_history(store, 0, only_checkpoint)


@pytest.mark.parametrize("pragma", ["auto_vacuum = FULL", "page_size = 512", "page_size = 65536"])
def test_a_file_with_another_layout_is_scrubbed_too(tmp_path, pragma):
    create(tmp_path / "store.db", f"PRAGMA {pragma};")
    with closing(Sqlite(tmp_path / "store.db")) as store:
        write(store, random.Random(0), range(10, 20), 500)
        erase(store, 10)
        before = contents(store)
        scrub(store)
        assert contents(store) == before
        assert users_in_files(store) == set(range(11, 20))


def test_a_file_behind_a_symbolic_link_is_scrubbed_too(tmp_path):
    create(tmp_path / "store.db.moved")
    (tmp_path / "store.db").symlink_to("store.db.moved")
    with closing(Sqlite(tmp_path / "store.db")) as store:
        write(store, random.Random(0), range(10, 20), 500)
        erase(store, 10)
        scrub(store)
        assert users_in_files(store) == set(range(11, 20))


def test_a_writer_neither_loses_rows_to_a_scrub_nor_brings_bytes_back(store):
    choices, users, stopping, batches = random.Random(0), range(20, 30), threading.Event(), []
    write(store, choices, range(10, 30), 3_000)
    for user in range(10, 20):
        erase(store, user)
    kept = len(contents(store))

    def keep_writing():
        while not stopping.wait(0.001):
            write(store, choices, users, 20)
            batches.append(20)

    writer = threading.Thread(target=keep_writing)
    writer.start()
    try:
        scrub(store)
    finally:
        stopping.set()
        writer.join()
    write(store, choices, users, 500)
    assert len(contents(store)) == kept + sum(batches) + 500
    assert users_in_files(store) == set(users)


def scrub_with(store, monkeypatch, before_each_write):
    """Scrub, with code that runs in the scrubbing process. It can use `number` and `path`."""
    run = subprocess.run

    def run_with_hook(command, **options):
        *python, script, path = command
        program = f"""
import itertools, os, runpy, sqlite3
path, count, pwrite = {path!r}, itertools.count(), os.pwrite
def hook(*arguments):
    number = next(count)
    {before_each_write}
    return pwrite(*arguments)
os.pwrite = hook
runpy.run_path({script!r}, run_name="__main__")
"""
        return run([*python, "-c", program, path], **options)

    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "run", run_with_hook)
        scrub(store)


def test_pages_that_are_rewritten_before_the_scrub_reaches_them_are_zeroed(store, monkeypatch):
    write(store, random.Random(0), range(10, 30), 2_000)
    for user in range(10, 20):
        erase(store, user)
    change_all = (
        "PRAGMA secure_delete = ON; UPDATE notes SET body = CAST(upper(CAST(body AS TEXT)) AS BLOB)"
    )
    scrub_with(store, monkeypatch, f"number or sqlite3.connect(path).executescript({change_all!r})")
    assert all(row.body.isupper() for row in contents(store))
    assert users_in_files(store) == set(range(20, 30))


def test_a_scrub_that_is_killed_harms_nothing(store, monkeypatch):
    write(store, random.Random(0), range(10, 20), 2_000)
    erase(store, 10)
    before = contents(store)
    with pytest.raises(Unavailable, match="status 9"):
        scrub_with(store, monkeypatch, "number < 20 or os._exit(9)")
    assert contents(store) == before
    scrub(store)
    assert 10 not in users_in_files(store)


def test_a_file_written_without_secure_delete_is_rewritten_once(tmp_path, monkeypatch):
    path = tmp_path / "store.db"
    create(path)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA secure_delete = OFF")
        churn(connection.executemany, random.Random(0), range(10, 20), 1_000)
        connection.execute("DELETE FROM notes WHERE user = 10")

    def on_a_full_disk(call):
        with monkeypatch.context() as patch:
            patch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1_000))
            call()

    with closing(Sqlite(path)) as store:
        with pytest.raises(Unavailable, match="free disk"):
            on_a_full_disk(store.upgrade_file)
        store.upgrade_file()
        on_a_full_disk(store.upgrade_file)
        erase(store, 11)
        scrub(store)
        assert users_in_files(store) == set(range(12, 20))
