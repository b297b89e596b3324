import json
from contextlib import closing
from datetime import timedelta

import numpy as np
import pytest

from memsvc import clock
from memsvc.embeddings import job
from memsvc.memory import Memory
from memsvc.recall.models import SearchRequest
from memsvc.settings import Settings
from memsvc.store.scope import UserRef

SESSION = "/v1/users/aiko/sessions/chat"


@pytest.fixture
def encoded(memory, monkeypatch):
    """Every text that reaches the model. Its hook runs first, and may raise."""

    class Texts(list):
        def hook(self, texts):
            pass

    texts, runtime = Texts(), memory.embeddings.encoder.runtime
    run = runtime.run

    def record(inputs, prompt, *, urgent):
        texts.hook(inputs)
        texts.extend(inputs)
        return run(inputs, prompt, urgent=urgent)

    monkeypatch.setattr(runtime, "run", record)
    return texts


def search(client, query):
    return client.post("/v1/users/aiko/search", json={"query": query}).json()


def test_work_left_by_one_process_is_found_by_the_next(memory, settings, say, stored):
    texts = ["I keep bees.", "蜂を飼っています。"]
    say(*texts)
    assert memory.embeddings.backlog() == 2
    with closing(Memory(settings)) as restarted:
        assert restarted.embeddings.job.step()
        assert not restarted.embeddings.job.step()
    assert memory.embeddings.backlog() == 0
    assert np.allclose(list(stored().values()), memory.embeddings.encoder.encode(texts), atol=1e-3)


def test_the_backlog_is_a_metric(admin, say, settle):
    say("one", "two")
    assert "memsvc_indexing_backlog 2.0" in admin.get("/metrics").text
    settle()
    assert "memsvc_indexing_backlog 0.0" in admin.get("/metrics").text


def test_a_new_turn_is_embedded_once_for_query_and_index(client, say, settle, encoded):
    say("I keep bees on the roof.", session="earlier")
    settle()
    question = "How much honey did my hives give last summer?"
    reply = client.post(
        f"{SESSION}/context", json={"messages": [{"role": "user", "content": question}]}
    )
    assert reply.status_code == 200
    settle()
    assert encoded.count(question) == 1
    assert search(client, "honey")["pending"] == 0


def test_a_turn_that_was_indexed_first_is_not_embedded_for_its_context(
    client, say, settle, encoded
):
    question = "How much honey did my hives give last summer?"
    say("I keep bees on the roof.", session="earlier")
    client.post(f"{SESSION}/messages", json={"messages": [{"role": "user", "content": question}]})
    settle()
    assert "I keep bees on the roof." in client.post(f"{SESSION}/context", json={}).text
    assert encoded.count(question) == 1


def test_an_erasure_drops_the_vectors_of_queries(client, say, settle, encoded):
    first, _ = say("I keep bees.", "It rained.")
    settle()
    assert search(client, "insects") == search(client, "insects")
    assert encoded.count("insects") == 1
    client.delete(f"{SESSION}/messages/{first}").raise_for_status()
    settle()
    search(client, "insects")
    assert encoded.count("insects") == 2


def test_a_bulk_load_does_not_hold_up_another_user(memory, say, stored, monkeypatch):
    monkeypatch.setattr(job, "_STEP_CHUNKS", 4)
    other = UserRef("default", "ben")
    say(*(f"note {number}" for number in range(40)))
    memory.embeddings.job.step()
    say("hello", user=other)
    memory.embeddings.job.step()
    memory.embeddings.job.step()
    assert len(stored(user=other)) == 1
    assert memory.embeddings.backlog() >= 28


def test_a_live_holder_keeps_its_work_and_a_dead_ones_is_taken_over(
    memory, settings, say, monkeypatch
):
    say("first")
    memory.embeddings.job.step()
    say("second")
    with closing(Memory(settings)) as replica:
        assert not replica.embeddings.job.step()
        later = clock.now() + timedelta(seconds=11)
        monkeypatch.setattr(clock, "now", lambda: later)
        assert replica.embeddings.job.step()
    assert memory.embeddings.backlog() == 0


@pytest.mark.parametrize("path, left", [("/messages/{}", 1), ("", 0)])
def test_a_vector_in_flight_is_dropped_with_its_message(
    memory, client, say, stored, encoded, path, left
):
    doomed, _ = say("My PIN is in the blue notebook.", "Nice weather.")
    encoded.hook = lambda _: client.delete(SESSION + path.format(doomed)).raise_for_status()
    assert memory.embeddings.job.step()
    assert len(encoded) == 2
    assert len(stored()) == left


def test_a_message_that_breaks_the_encoder_is_left_to_keywords(client, say, settle, encoded):
    def choke(texts):
        if any("hemlock" in text for text in texts):
            raise RuntimeError

    encoded.hook = choke
    _, poison, cat = say("I keep bees.", "Never touch hemlock.", "My cat is called Tama.")
    settle()
    found = search(client, "ペットの猫")
    assert (found["results"][0]["id"], found["pending"]) == (cat, 0)
    assert search(client, "hemlock")["results"][0]["id"] == poison


def test_an_encoder_that_fails_on_everything_loses_no_work(memory, say, stored, settle, encoded):
    def fail(_):
        raise MemoryError

    say("I keep bees.")
    encoded.hook = fail
    with pytest.raises(MemoryError):
        memory.embeddings.job.step()
    del encoded.hook
    settle()
    assert [round(float(vector @ vector)) for vector in stored().values()] == [1]


def test_a_new_model_takes_over_while_search_goes_on(
    memory, installation, tiny_model, user, say, stored, settle, monkeypatch
):
    monkeypatch.setattr(job, "_STEP_CHUNKS", 2)
    bees, *_ = say("I keep bees.", "It rained.", "Lunch was good.", "Goodbye.")
    settle()
    memory.database.leases.release_all()
    with closing(Memory(Settings(**installation.settings | tiny_model))) as changed:
        for pending in (4, 2, 0):
            found = changed.recall.search(user, SearchRequest(query="bees"))
            # What has its new vector waits for the profile next.
            assert (changed.embeddings.backlog(), found.pending) == (pending, 4)
            assert bees in [result.id for result in found.results]
            assert [len(vector) for vector in stored(changed).values()] == [32] * (4 - pending)
            changed.embeddings.job.step()
    assert stored(memory) == {}


def test_reindex_works_off_the_backlog_and_can_redo_everything(installation, memory, say, stored):
    say("one", "two")
    memory.embeddings.job.step()
    memory.database.leases.release_all()
    say("three")
    done = installation.run("reindex", "--all", "--json")
    assert json.loads(done.stdout)["embedded"] == 3
    assert "3/3" in done.stderr
    assert len(stored()) == 3
