import os
import signal
import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import numpy as np
import pytest
from sqlalchemy import select

from memsvc.embeddings.chroma import mirror
from memsvc.embeddings.stored import Encoded, save_vectors
from memsvc.errors import Unavailable
from memsvc.memory import Memory
from memsvc.settings import Settings
from memsvc.store.scope import UserRef
from memsvc.store.tables.chunks import chunks
from tests.erasure.helpers import on_disk
from tests.support.processes import eventually, free_port

CANARY = "tangerine-walrus"


class ChromaServer:
    def __init__(self, folder):
        self.port, self.folder = free_port(), folder
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        command = [Path(sys.executable).with_name("chroma"), "run", "--path", self.folder]
        self.process = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(self.port)], stdout=subprocess.DEVNULL
        )
        eventually(lambda: self.collections() is not None)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def collections(self):
        path = "/api/v2/tenants/default_tenant/databases/default_database/collections"
        try:
            return httpx.get(self.url + path, timeout=60).json()
        except httpx.TransportError:
            return None


@pytest.fixture
def patient(monkeypatch):
    """For a test that needs an answer at the first try, however busy the machine is."""
    monkeypatch.setattr("memsvc.embeddings.chroma.process._READ_SECONDS", 60)


@pytest.fixture
def chroma_server(tmp_path):
    server = ChromaServer(tmp_path / "remote")
    server.start()
    yield server
    server.kill()


@pytest.fixture
def settings(installation, request, monkeypatch):
    monkeypatch.setattr(mirror, "_PAUSE_SECONDS", 0)
    installation.settings["chroma_min_chunks"] = 10
    if "chroma_server" in request.fixturenames:
        installation.settings["chroma_url"] = request.getfixturevalue("chroma_server").url
    return Settings(**installation.settings)


@pytest.fixture
def history(memory, say, user):
    """Gives a user chunks with random vectors, which is quicker than the encoder."""
    generator = np.random.default_rng(0)

    class History:
        def __init__(self, count, user=user):
            self.user, self.vectors = user, {}
            self.grow(count)

        def grow(self, count):
            self.ids = say(*(f"{CANARY} {number}" for number in range(count)), user=self.user)
            with memory.database.background_write(self.user) as scope:
                self.user_id = scope.user_id
                ids = scope.connection.scalars(select(chunks.c.id).where(chunks.c.encoder == 0))
                rows = generator.standard_normal((count, 384), np.float32)
                rows /= np.linalg.norm(rows, axis=1, keepdims=True)
                new = dict(zip(ids, rows.astype(np.float16).astype(np.float32), strict=True))
                encoded = {chunk: Encoded(row, b"") for chunk, row in new.items()}
                save_vectors(scope, memory.embeddings.encoder.id, encoded)
            self.vectors |= new
            self.last, self.query = list(new.items())[-1]

        def ask(self, memory=memory):
            with memory.database.reading(self.user) as scope:
                return memory.embeddings.chroma.nearest(scope, self.query, 50)

        def served(self, memory=memory):
            """Runs the mirror until Chroma gives the right answer."""

            def attempt():
                while memory.embeddings.chroma.step():
                    pass
                found = self.ask(memory)
                return found if found and found.ids[0] == self.last else None

            return eventually(attempt)

        @property
        def folder(self):
            return memory.settings.data_dir / "chroma" / str(self.user_id)

    return History


def child_of(memory):
    return memory.embeddings.chroma._process._child


def all_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.mark.usefixtures("patient")
def test_chroma_serves_large_users_only_and_agrees_with_exact_search(history, memory):
    small, large = history(9, UserRef("default", "ben")), history(600)
    assert large.ask() is None
    found = large.served()
    exact = sorted(large.vectors, key=lambda chunk: -large.vectors[chunk] @ large.query)
    assert set(exact[:10]) <= set(found.ids)
    assert small.ask() is None
    assert not small.folder.exists()

    large.grow(1)
    behind = large.ask()
    assert large.last not in behind.ids
    assert behind.through_version == found.through_version < large.last
    assert large.served().through_version > large.last

    on_disk = all_bytes(large.folder)
    assert CANARY.encode() not in on_disk
    assert b"aiko" not in on_disk


@pytest.mark.usefixtures("patient")
def test_another_process_can_purge_what_the_owner_has_open(history, memory, settings, client):
    erased, bystander = history(30), history(30, UserRef("default", "ben"))
    erased.served()
    bystander.served()
    root = erased.folder.parent
    traces = [vector[100:108].tobytes() for vector in erased.vectors.values()]
    assert all(trace in all_bytes(root) for trace in traces)

    client.delete(f"/v1/users/aiko/sessions/chat/messages/{erased.ids[0]}").raise_for_status()
    found = client.post("/v1/users/aiko/search", json={"query": CANARY, "k": 50}).json()["results"]
    assert {result["id"] for result in found} == set(erased.ids[1:])
    with closing(Memory(settings)) as command:
        command.embeddings.purge(erased.user_id)
        # Only the owner of the folders runs Chroma.
        bystander.ask(command)
        assert not command.embeddings.chroma.step()
        assert bystander.ask(command) is None
    left = all_bytes(root)
    assert not any(trace in left for trace in traces)
    open_files = [os.path.realpath(fd) for fd in Path(f"/proc/{child_of(memory).pid}/fd").glob("*")]
    assert not [path for path in open_files if str(erased.user_id) in path]

    assert bystander.ask()
    assert min(erased.vectors) not in erased.served().ids


def test_vectors_read_before_a_purge_are_not_written_after_it(history, memory, monkeypatch):
    user, load = history(30), mirror.load_vectors

    def load_then_purge(*arguments):
        batch = load(*arguments)
        memory.embeddings.purge(user.user_id)
        return batch

    monkeypatch.setattr(mirror, "load_vectors", load_then_purge)
    user.ask()
    memory.embeddings.chroma.step()
    assert not user.folder.exists()


def test_local_chroma_recovers_from_a_hang_a_kill_and_damaged_files(history, memory, client):
    # Chroma writes its index to disk after 1,000 vectors.
    user = history(1_100)
    user.served()

    child_of(memory).send_signal(signal.SIGSTOP)
    assert user.ask() is None
    child_of(memory).send_signal(signal.SIGCONT)
    user.served()

    for pattern in ("*/data_level0.bin", "chroma.sqlite3"):
        child_of(memory).kill()
        child_of(memory).wait()
        [file] = user.folder.glob(pattern)
        garbage = np.random.default_rng(0).bytes(file.stat().st_size)
        file.write_bytes(garbage)
        assert client.post("/v1/users/aiko/search", json={"query": CANARY}).json()["results"]
        assert user.ask() is None
        user.served()
        assert garbage[:4_096] not in all_bytes(user.folder)


def test_a_chroma_server_is_used_outlived_and_purged(chroma_server, history, memory, client):
    user = history(300)
    user.served()
    [collection] = chroma_server.collections()
    assert not user.folder.exists()

    chroma_server.kill()
    assert user.ask() is None
    assert client.post("/v1/users/aiko/search", json={"query": CANARY}).json()["results"]
    user.grow(5)
    memory.embeddings.chroma.step()
    with pytest.raises(Unavailable):
        memory.embeddings.purge(user.user_id)

    chroma_server.start()
    user.served()
    assert [each["id"] for each in chroma_server.collections()] == [collection["id"]]
    assert CANARY.encode() not in all_bytes(chroma_server.folder)

    memory.embeddings.purge(user.user_id)
    assert chroma_server.collections() == []
    user.served()
    memory.embeddings.purge_all()
    assert chroma_server.collections() == []


def test_a_chroma_server_behind_a_proxy_is_sent_its_headers(chroma_server, history, settings):
    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            reply = httpx.Response(401, json={"error": "AuthError", "message": "no token"})
            if self.headers["authorization"] == "Bearer open-sesame":
                url, headers = chroma_server.url + self.path, {"content-type": "application/json"}
                reply = httpx.request(self.command, url, content=body, headers=headers)
            self.send_response(reply.status_code)
            self.end_headers()
            self.wfile.write(reply.content)

        do_POST = do_PUT = do_DELETE = do_GET

    user = history(20)
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        guarded = settings.model_dump() | {
            "chroma_url": f"http://127.0.0.1:{proxy.server_port}",
            "chroma_headers": {"Authorization": "Bearer open-sesame"},
        }
        with closing(Memory(Settings(**guarded))) as memory:
            assert user.served(memory)
        proxy.shutdown()


def test_text_is_scrubbed_while_the_chroma_server_is_down(chroma_server, history, memory, admin):
    history(20).served()
    chroma_server.kill()
    receipt = admin.delete("/v1/admin/users/aiko").json()
    assert on_disk(memory, CANARY)
    with pytest.raises(Unavailable):
        memory.erasures.scrubber.scrub_now()
    assert not on_disk(memory, CANARY)
    assert admin.get(f"/v1/admin/erasures/{receipt['id']}").json()["state"] == "deleted"

    chroma_server.start()
    memory.erasures.scrubber.scrub_now()
    assert admin.get(f"/v1/admin/erasures/{receipt['id']}").json()["state"] == "scrubbed"
    assert chroma_server.collections() == []
