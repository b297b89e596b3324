"""Scrubbing PostgreSQL by replacing partitions, and splitting and merging them."""

import itertools
import random
import time
from contextlib import closing
from datetime import timedelta
from types import SimpleNamespace

import pytest
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from memsvc.backup.restore import restore
from memsvc.backup.save import back_up
from memsvc.erasure.scrub import postgres, scrubber
from memsvc.errors import Conflict
from memsvc.memory import Memory
from memsvc.store import partitions
from memsvc.store.partitions import add_partitions, list_partitions, partitions_between
from memsvc.store.scope import UserRef
from memsvc.store.tables import full_metadata
from tests.erasure.helpers import Person, on_disk, said
from tests.support.databases import POSTGRES_URL
from tests.support.processes import eventually

pytestmark = pytest.mark.skipif(not POSTGRES_URL, reason="needs PostgreSQL")

SECRET = "ZQ-48213"
ORDER = said("order", f"My order number is {SECRET}.")
TABLES = [table for table in full_metadata().sorted_tables if "user_id" in table.c]

FILES = "SELECT relname, relfilenode FROM pg_class WHERE relkind = 'r'"
SCHEMA = """
    SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'
    UNION ALL SELECT concat(conrelid::regclass, conname, pg_get_constraintdef(oid))
        FROM pg_constraint WHERE connamespace = 'public'::regnamespace
    UNION ALL SELECT concat(table_name, column_name, column_default, is_nullable, data_type)
        FROM information_schema.columns WHERE table_schema = 'public'
    UNION ALL SELECT concat(table_name, grantee, privilege_type)
        FROM information_schema.table_privileges WHERE table_schema = 'public'
    UNION ALL SELECT concat(relname, reloptions, pg_get_expr(relpartbound, oid)) FROM pg_class
        WHERE relnamespace = 'public'::regnamespace
    UNION ALL SELECT concat(tgrelid::regclass, tgname) FROM pg_trigger WHERE NOT tgisinternal
    UNION ALL SELECT proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace
"""


def sql(memory, statement):
    with memory.database.backend.transaction() as connection:
        result = connection.execute(text(statement))
        return sorted(result) if result.returns_rows else None


def user_id(memory, person):
    with memory.database.background_read(UserRef("default", person.name)) as scope:
        return scope.user_id


def current(memory):
    with memory.database.backend.snapshot() as connection:
        return list_partitions(connection)


def partition_of(memory, person):
    id = user_id(memory, person)
    return next(each for each in current(memory) if each.low <= id < each.high)


def resizing(memory, *cuts):
    """The steps that give the store partitions which begin at these ids."""
    old, scrub = current(memory), postgres.PostgresScrub(memory.database.backend)
    with scrub.claim():
        new = partitions_between([0, *cuts, old[-1].high])
        yield from scrub.replace(TABLES, old, new)


def separate(memory, *people):
    list(resizing(memory, max(user_id(memory, each) for each in people)))


def replaced_by(memory, erase):
    before = set(sql(memory, FILES))
    erase()
    return {name for name, _ in set(sql(memory, FILES)) - before}


def test_a_scrub_replaces_only_the_erased_users_partitions(aiko, ben, memory):
    aiko.add("chat", ORDER)
    aiko.add("other", said("kept", "Hello"))
    aiko.pin("blood-type", "rare-type-AB")
    ben.add("chat", said("kept", "Hello"))
    separate(memory, aiko, ben)
    sql(memory, "ANALYZE")
    suffix = partition_of(memory, aiko).suffix
    assert on_disk(memory, SECRET, "rare-type-AB", "aiko") == {SECRET, "rare-type-AB", "aiko"}

    replaced = replaced_by(memory, lambda: aiko.erase("facts/blood-type", wait=True))
    assert replaced == {name + suffix for name in ("facts", "statements", "summaries")}
    assert not on_disk(memory, "rare-type-AB")

    replaced = replaced_by(memory, lambda: aiko.erase("sessions/chat", wait=True))
    assert replaced == {table.name + suffix for table in TABLES}
    assert not on_disk(memory, SECRET)

    replaced = replaced_by(memory, lambda: aiko.erase(wait=True))
    assert replaced == {"users", *(table.name + suffix for table in TABLES)}
    assert not on_disk(memory, "aiko")
    assert ben.ids("chat") == ["kept"]


def test_an_erasure_that_finds_nothing_replaces_only_that_users_facts(aiko, ben, admin, memory):
    """They may hold values that were overwritten."""
    for person in (aiko, ben):
        person.pin("blood-type", "AB")
    separate(memory, aiko, ben)
    nobody, suffix = Person(admin, "nobody"), partition_of(memory, aiko).suffix

    assert not replaced_by(memory, lambda: nobody.erase("facts/nothing", wait=True))
    replaced = replaced_by(memory, lambda: aiko.erase("facts/nothing", wait=True))
    assert replaced == {name + suffix for name in ("facts", "statements", "summaries")}


def test_writes_between_any_two_steps_of_a_split_or_merge_are_kept(aiko, ben, memory, monkeypatch):
    monkeypatch.setattr(postgres, "_BATCH_ROWS", 4)
    kept = {person: [f"old{n}" for n in range(10)] for person in (aiko, ben)}
    for person, ids in kept.items():
        person.add("chat", *(said(public_id, "Hello") for public_id in ids))
    choices = random.Random(0)
    steps = itertools.chain(
        resizing(memory, max(user_id(memory, each) for each in kept)), resizing(memory)
    )
    for step, _ in enumerate(steps):
        person, ids = choices.choice(list(kept.items()))
        ids.append(f"new{step}")
        person.add("chat", said(ids[-1], "Hello"))
        person.erase(f"sessions/chat/messages/{ids.pop(choices.randrange(len(ids)))}")
        assert person.ids("chat") == ids
    assert step > 20
    # Each add also updated its session's row.
    assert sql(memory, "SELECT sum(last_seq) FROM sessions") == [(20 + step + 1,)]
    for person, ids in kept.items():
        assert person.ids("chat") == ids
        assert person.erase()["counts"]["chunks"] == len(ids)


def test_partitions_split_as_they_grow_and_merge_as_they_shrink(
    admin, memory, monkeypatch, pass_time
):
    def is_settled():
        pass_time(seconds=11)
        while memory.erasures.scrubber.step():
            pass
        with memory.database.backend.snapshot() as connection:
            return partitions.next_resize(connection) is None

    monkeypatch.setattr(partitions, "_SMALLEST_LIMIT_BYTES", 2**21)
    large, *small = people = [Person(admin, f"person-{n}") for n in range(6)]
    for person in small:
        person.add("chat", said("kept", "Hello"))
    eventually(is_settled)
    assert len(current(memory)) == 1

    noise = random.Random(0)
    large.add("chat", *(said(f"m{n}", noise.randbytes(3_000).hex()) for n in range(120)))
    eventually(is_settled)
    own = partition_of(memory, large)
    assert own.high - own.low == 1
    assert [len(person.ids("chat")) for person in people] == [120, 1, 1, 1, 1, 1]

    large.erase(wait=True)
    monkeypatch.setattr(partitions, "_SMALLEST_LIMIT_BYTES", 2**23)
    eventually(is_settled)
    assert len(current(memory)) == 1
    assert all(person.ids("chat") == ["kept"] for person in small)


def test_users_of_like_size_are_split_evenly(admin, memory, monkeypatch):
    people = [Person(admin, f"person-{n}") for n in range(12)]
    for person in people:
        person.add("chat", said("kept", "Hello"))
    monkeypatch.setattr(partitions, "_SMALLEST_LIMIT_BYTES", 1)
    with memory.database.backend.snapshot() as connection:
        _, pieces = partitions.next_resize(connection)
    ids = [user_id(memory, person) for person in people]
    assert [sum(each.low <= id < each.high for id in ids) for each in pieces] == [3, 3, 3, 3]


def test_a_caller_who_awaits_a_scrub_goes_before_the_next_split(admin, memory, monkeypatch):
    job = memory.erasures.scrubber

    def run_the_job_meanwhile(seconds):
        while job.step():
            pass
        time.sleep(seconds)

    people = [Person(admin, f"person-{n}") for n in range(8)]
    for person in people:
        person.pin("blood-type", "AB")
    monkeypatch.setattr(partitions, "_SMALLEST_LIMIT_BYTES", 1)
    waiting = SimpleNamespace(monotonic=time.monotonic, sleep=run_the_job_meanwhile)
    monkeypatch.setattr(scrubber, "time", waiting)
    # However slow the machine, the rest between two splits does not end.
    monkeypatch.setattr(postgres.PostgresScrub, "rest_after_upkeep", timedelta(hours=1))
    job.step()  # The first split begins.

    assert people[0].erase("facts/blood-type", wait=True)["state"] == "scrubbed"
    assert len(current(memory)) == 4
    with memory.database.backend.snapshot() as connection:
        assert partitions.next_resize(connection)


def interrupt_a_split(memory):
    """Stop when the copies are full, as a killed process would."""
    steps = resizing(memory, 2**61)
    while not on_copies(memory):
        next(steps)
    steps.close()


def on_copies(memory):
    copies = sql(memory, "SELECT relname FROM pg_class WHERE relname ~ '^memsvc_scrub_[^_]*$'")
    rows = (sql(memory, f"SELECT t::text FROM {name} t") for (name,) in copies)
    return SECRET.encode().hex() in str(list(rows))


def test_the_copies_of_an_interrupted_split_leave_with_the_next_scrub(aiko, memory):
    aiko.add("chat", ORDER)
    before = sql(memory, SCHEMA)
    interrupt_a_split(memory)
    aiko.add("other", said("kept", "Hello"))
    aiko.erase("sessions/chat", wait=True)
    assert not on_disk(memory, SECRET)
    assert aiko.ids("other") == ["kept"]
    assert sql(memory, SCHEMA) == before


def test_a_backup_restores_over_an_interrupted_split(aiko, memory, settings, tmp_path):
    aiko.add("chat", ORDER)
    back_up(memory.database, tmp_path / "backup")
    interrupt_a_split(memory)
    memory.close()
    restore(settings, tmp_path / "backup", replace=True)
    with closing(Memory(settings)) as restored:
        assert sql(restored, "SELECT public_id FROM messages") == [("order",)]


def test_a_rewrite_never_swaps_in_a_copy_that_another_began(aiko, memory):
    aiko.add("chat", ORDER)
    first, second = resizing(memory), resizing(memory)
    next(first)
    with postgres.PostgresScrub(memory.database.backend).claim() as claimed:
        assert not claimed
    next(second)
    with pytest.raises(DBAPIError, match="does not exist"):
        list(first)
    second.close()
    assert aiko.ids("chat") == ["order"]


def test_scrubs_splits_and_merges_leave_the_schema_as_it_was(aiko, ben, memory):
    for person in (aiko, ben):
        person.add("chat", ORDER)
    first = current(memory)[0].suffix
    for statement in (
        f"GRANT SELECT ON users, messages, messages{first} TO PUBLIC",
        "CREATE INDEX own ON messages (lower(role)) WHERE seq > 1",
        "CREATE INDEX also_own ON users (active_at)",
        f"ALTER TABLE messages{first} SET (fillfactor = 90)",
        "CREATE VIEW own_view AS SELECT count(*) FROM messages",
        """CREATE TRIGGER own BEFORE UPDATE ON sessions
            FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()""",
    ):
        sql(memory, statement)
    whole = sql(memory, SCHEMA)
    separate(memory, aiko, ben)
    split = sql(memory, SCHEMA)
    aiko.erase(wait=True)
    assert sql(memory, SCHEMA) == split
    list(resizing(memory))
    assert sql(memory, SCHEMA) == whole
    assert sql(memory, "SELECT * FROM own_view") == [(1,)]


@pytest.mark.parametrize(
    "attachment",
    [
        """CREATE TRIGGER own BEFORE UPDATE ON {}
            FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()""",
        "CREATE VIEW own AS SELECT name FROM {}",
        "CREATE TABLE own (a bigint, b bigint, FOREIGN KEY (a, b) REFERENCES {})",
    ],
    ids=["trigger", "view", "key"],
)
def test_a_scrub_refuses_to_lose_what_depends_on_a_partition(aiko, memory, attachment):
    aiko.add("chat", ORDER)
    sql(memory, attachment.format("sessions" + current(memory)[0].suffix))
    aiko.erase()
    with pytest.raises(Conflict, match="depends on sessions_p"):
        memory.erasures.scrubber.scrub_now()


def test_a_later_migration_can_add_a_table_to_each_partition(aiko, ben, memory):
    for person in (aiko, ben):
        person.add("chat", ORDER)
    separate(memory, aiko, ben)
    create = """CREATE TABLE notes (
        user_id bigint REFERENCES users ON DELETE CASCADE, message_id bigint,
        FOREIGN KEY (user_id, message_id) REFERENCES messages ON DELETE CASCADE
    ) PARTITION BY RANGE (user_id)"""
    with memory.database.backend.schema_change() as connection:
        connection.execute(text(create))
        add_partitions(connection, "notes")
        connection.execute(text("INSERT INTO notes SELECT user_id, id FROM messages"))
    aiko.erase("sessions/chat")
    assert sql(memory, "SELECT user_id FROM notes") == [(user_id(memory, ben),)]
    keys = "SELECT confrelid::regclass::text FROM pg_constraint WHERE conname ^@ 'notes_user_id_m'"
    assert sql(memory, keys) == [(f"messages{each.suffix}",) for each in current(memory)]
