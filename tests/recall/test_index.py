from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import numpy as np
import pytest

from memsvc import clock
from memsvc.embeddings.chroma.mirror import Nearest
from memsvc.memory import Memory
from memsvc.recall.index import loading
from memsvc.recall.index.cache import IndexCache
from memsvc.recall.index.user_index import UserIndex
from memsvc.recall.models import SearchRequest
from memsvc.store.scope import UserRef


@pytest.fixture
def other_process(settings, memory):
    with closing(Memory(settings)) as other:
        yield other


def scores(memory, user, query):
    results = memory.recall.search(user, SearchRequest(query=query, k=50)).results
    return {result.id: result.score for result in results}


def test_an_index_kept_up_step_by_step_ranks_like_a_fresh_one(
    memory, other_process, user, say, settle, small_talk, monkeypatch
):
    monkeypatch.setattr(loading, "VERSIONS_PER_BATCH", 5)
    monkeypatch.setattr(loading, "_IDS_PER_CHECK", 3)
    query = "What tea does Mio drink?"
    for step in range(6):
        name = ("Ken", "Mio", "Rin")[step % 3]
        say(
            f"s{step % 2}", {"id": f"m{step}", "content": f"I drink tea {step}."}, "Why?", name=name
        )
        scores(memory, user, query)
        if step % 2:
            settle()
    say("s0", "Coffee now.", after="m2")
    settle()
    assert scores(memory, user, query) == pytest.approx(scores(other_process, user, query), 1e-4)


def test_another_process_sees_writes_and_erasures_at_once(other_process, say, find):
    say("a", {"id": "first", "content": "plum jam"})
    assert find("plum", through=other_process) == ["plum jam"]
    say("a", *["plum wine, plum wine"] * 20)
    assert find("plum wine", through=other_process, k=1) == ["plum wine, plum wine"]
    say("a", after="first")
    assert find("plum wine", through=other_process, k=1) == ["plum jam"]


def test_expired_messages_take_no_places(settings, say, find, monkeypatch):
    now = clock.now()
    say("old", *["plum wine"] * 100, created_at=now - timedelta(days=29))
    say("new", "plum jam")
    with closing(Memory(settings.model_copy(update={"retention_days": 30}))) as expiring:
        assert find("plum wine", through=expiring, k=1) == ["plum wine"]
        monkeypatch.setattr(clock, "now", lambda: now + timedelta(days=2))
        assert find("plum wine", through=expiring, k=1) == ["plum jam"]


def test_vectors_of_another_encoder_are_not_loaded(memory, user, settle, small_talk):
    settle()
    encoder = memory.embeddings.encoder
    for encoder_id, count in [(encoder.id, 8), (encoder.id + 1, 0)]:
        index = UserIndex(encoder_id, encoder.dimensions)
        with memory.database.reading(user) as scope:
            index.catch_up(scope)
        assert (len(index), index.vectors.count) == (8, count)


def test_the_cache_stays_within_its_bytes_and_keeps_the_busy_user(memory, user, say):
    cache = IndexCache(UserIndex, memory.embeddings.encoder, max_bytes=50_000)

    def index_of(someone):
        with memory.database.reading(someone) as scope:
            return cache.current(scope)

    others = [UserRef("default", f"u{number}") for number in range(20)]
    for someone in [user, *others]:
        say("a", "hello there", to=someone)
    busy, idle = index_of(user), index_of(others[0])
    for someone in others:
        index_of(someone)
        assert index_of(user) is busy
        assert 0 < cache.nbytes <= 50_000
    assert index_of(others[0]) is not idle


def test_an_idle_index_is_dropped_the_sooner_the_smaller_it_is(memory, user, say, monkeypatch):
    cache = IndexCache(UserIndex, memory.embeddings.encoder, max_bytes=2**30)
    small, large, start = UserRef("default", "small"), UserRef("default", "large"), clock.now()

    def index_of(someone, minutes):
        monkeypatch.setattr(clock, "now", lambda: start + timedelta(minutes=minutes))
        with memory.database.reading(someone) as scope:
            return cache.current(scope)

    say("a", "hello")
    say("a", "hello", to=small)
    say("a", *["hello"] * 600, to=large)
    first = {someone: index_of(someone, minutes=0) for someone in (small, large)}
    index_of(user, minutes=2)
    assert index_of(small, minutes=2) is not first[small]
    assert index_of(large, minutes=2) is first[large]
    index_of(user, minutes=10)
    assert index_of(large, minutes=10) is not first[large]


def test_an_idle_index_lets_go_of_erased_rows_and_of_an_erased_user(memory, user, say, find):
    say("a", {"id": "first", "content": "plum jam"}, {"content": "A secret.", "name": "Mio"})
    find("plum")
    indexes = memory.recall.indexes
    with memory.database.reading(user) as scope:
        index = indexes.current(scope)
    say("a", after="first")
    memory.recall.forget(scope.user_id, scope.epoch + 1)
    assert (len(index), index.speakers) == (1, set())
    memory.recall.forget(scope.user_id)
    assert indexes.nbytes == 0


def test_threads_find_their_own_writes_amid_erasures(say, find):
    def chat(thread):
        say(f"s{thread}", {"id": "first", "content": "hello"})
        for turn in range(8):
            text = f"ticket T{thread}-{turn}00"
            say(f"s{thread}", text, after="first" if turn % 3 == 2 else None)
            assert find(text)[0] == text

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(chat, range(4)))


def test_chromas_candidates_are_joined_by_keywords_and_by_what_it_lacks(
    settings, user, say, find, settle, small_talk, monkeypatch
):
    settle()
    with closing(Memory(settings.model_copy(update={"chroma_min_chunks": 0}))) as large:
        with large.database.reading(user) as scope:
            only_an_erased_chunk = Nearest(np.array([10**9]), scope.version)
        monkeypatch.setattr(large.embeddings.chroma, "nearest", lambda *_: only_an_erased_chunk)
        say("a", "Peanuts make my throat swell up.")
        settle()
        assert find("food allergies", through=large) == ["Peanuts make my throat swell up."]
        assert "umbrella" in find("umbrella", through=large)[0]
