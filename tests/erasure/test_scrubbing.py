import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from sqlalchemy import select, text

from memsvc import clock
from memsvc.memory import Memory
from memsvc.store.tables.chunks import chunks
from memsvc.store.tables.conversations import messages
from tests.erasure.helpers import Person, ok, on_disk, said
from tests.support.databases import POSTGRES_URL
from tests.support.processes import eventually

SECRET = "ZQ-48213"
ORDER = said("order", f"My order number is {SECRET}.")

on_postgres = pytest.mark.skipif(not POSTGRES_URL, reason="needs PostgreSQL")


def state(admin, receipt):
    return ok(admin.get(f"/v1/admin/erasures/{receipt['id']}"))["state"]


def test_no_file_holds_a_scrubbed_users_text_or_names(admin, ben, memory):
    leaver = Person(admin, "leaver@example.jp")
    sizes = random.Random(0)
    for turn in range(12):
        for person, word in ((leaver, "秘密の話"), (ben, "残る話")):
            texts = (f"{word} {'words ' * sizes.choice([1, 40, 900])}" for _ in range(8))
            person.add(
                f"room-{word}", *(said(f"{word}-{turn}-{n}", t) for n, t in enumerate(texts))
            )
    leaver.pin("blood-type", "rare-type-AB")
    if POSTGRES_URL:
        with memory.database.backend.transaction() as connection:
            connection.execute(text("ANALYZE"))
    markers = {"秘密の話", "leaver@example.jp", "blood-type", "rare-type-AB"}
    assert on_disk(memory, *markers) == markers

    receipt = leaver.erase(wait=True)

    assert receipt["state"] == "scrubbed"
    assert on_disk(memory, *markers, "残る話") == {"残る話"}
    assert len(ben.ids("room-残る話")) == 96


def best_cosine(folder, vector):
    """Among the runs of float32 in any file that share the unit vector's largest value."""
    best = 0
    for content in (path.read_bytes() for path in folder.rglob("*") if path.is_file()):
        for shift in range(4 if len(content) > 4 * vector.nbytes else 0):
            floats = np.frombuffer(content, "<f4", (len(content) - shift) // 4, shift)
            runs = np.lib.stride_tricks.sliding_window_view(floats, len(vector))
            peak = np.abs(vector).argmax()
            with np.errstate(all="ignore"):
                near = runs[np.abs(runs[:, peak] - vector[peak]) < 0.001]
                best = np.nanmax(near @ vector / np.linalg.norm(near, axis=1), initial=best)
    return best


def test_a_vector_leaves_sql_and_chroma_even_when_another_process_has_it_open(
    aiko, memory, settings
):
    aiko.add("chat", ORDER, said("kept", "The weather is lovely."))
    chroma = settings.data_dir / "chroma"
    with closing(Memory(settings.model_copy(update={"chroma_min_chunks": 0}))) as server:
        while any(job.step() for job in server.embeddings.jobs):
            pass
        with memory.database.backend.snapshot() as connection:
            stored = connection.scalar(select(chunks.c.vector).order_by(chunks.c.id))
        vector = np.frombuffer(stored, "<f2").astype(np.float32)
        assert best_cosine(chroma, vector) > 0.999
        assert on_disk(memory, stored[:64])

        aiko.erase("sessions/chat/messages/order", wait=True)

        assert best_cosine(chroma, vector) < 0.99
        assert not on_disk(memory, stored[:64])


def test_erasures_gather_and_are_scrubbed_together_before_the_deadline(
    aiko, admin, memory, settings, pass_time
):
    aiko.add("one", ORDER)
    aiko.add("two", ORDER)
    scrubber = memory.erasures.scrubber
    first = aiko.erase("sessions/one")
    pass_time(seconds=0.4 * settings.scrub_deadline_seconds)
    second = aiko.erase("sessions/two")
    scrubber.step()
    assert state(admin, first) == "deleted"
    assert "memsvc_oldest_unscrubbed_erasure_seconds 14" in admin.get("/metrics").text

    pass_time(seconds=0.1 * settings.scrub_deadline_seconds)
    while state(admin, first) == "deleted":
        scrubber.step()

    assert state(admin, second) == "scrubbed"
    assert not on_disk(memory, SECRET)
    assert "memsvc_oldest_unscrubbed_erasure_seconds 0.0" in admin.get("/metrics").text


def test_an_open_reader_delays_the_scrub_but_no_write(
    aiko, ben, admin, memory, settings, pass_time
):
    aiko.add("chat", ORDER)
    with memory.database.backend.snapshot() as reader:
        reader.execute(select(messages.c.id)).all()
        receipt = aiko.erase()
        pass_time(seconds=settings.scrub_deadline_seconds)
        while memory.erasures.scrubber.step():
            pass
        ben.add("chat", said("during", "Still writing."))
        assert state(admin, receipt) == "deleted"
        assert SECRET in reader.scalar(select(messages.c.text))

    later = ben.erase("sessions/chat")
    memory.erasures.scrubber.scrub_now()

    assert state(admin, receipt) == state(admin, later) == "scrubbed"
    assert not on_disk(memory, SECRET, "Still writing.")


def test_writers_and_scrubs_of_two_processes_all_succeed(aiko, admin, memory, settings, user):
    aiko.add("chat", ORDER)
    stopping = threading.Event()

    def write(name):
        person, written = Person(admin, name), []
        while not stopping.wait(0.01):
            written.append(f"m{len(written)}")
            person.add("chat", said(written[-1], "Hello"))
            assert person.messages("chat")[-1]["id"] == written[-1]
        return person.ids("chat") == written

    with closing(Memory(settings)) as other, ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, name) for name in ("ben", "chie")]
        try:
            both = pool.map(lambda m: m.erasures.erase_user(user, wait=True), (memory, other))
            assert [receipt.state for receipt in both] == ["scrubbed", "scrubbed"]
        finally:
            stopping.set()
    assert all(writer.result() for writer in writers)
    assert not on_disk(memory, SECRET)


def test_an_edit_waits_for_the_night_only_where_a_scrub_copies_tables(
    aiko, admin, memory, pass_time
):
    def is_scrubbed():
        for _ in range(200):
            memory.erasures.scrubber.step()
        return ok(admin.get("/v1/admin/erasures"))["erasures"][0]["state"] == "scrubbed"

    pass_time(hours=(12 - clock.now().astimezone().hour) % 24)
    aiko.add("chat", said("first", "Hello"), ORDER)
    aiko.add("chat", said("edited", "Never mind."), after="first")
    assert SECRET not in aiko.everything()
    pass_time(hours=2)
    assert is_scrubbed() == (not POSTGRES_URL)
    pass_time(hours=14)
    eventually(is_scrubbed)
    assert not on_disk(memory, SECRET)


@on_postgres
def test_a_replica_that_was_down_removes_its_own_chroma_folder(
    aiko, memory, settings, user, tmp_path, pass_time
):
    def run_replica():
        with closing(Memory(settings.model_copy(update={"data_dir": tmp_path / "two"}))) as replica:
            for job in replica.erasures.jobs:
                job.step()

    aiko.add("chat", ORDER)
    run_replica()
    with memory.database.background_read(user) as scope:
        folder = tmp_path / "two" / "chroma" / str(scope.user_id)
    folder.mkdir(parents=True)
    aiko.erase()
    pass_time(minutes=10)
    run_replica()
    assert not folder.exists()
