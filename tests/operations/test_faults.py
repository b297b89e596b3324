"""Faults that befall a real server process."""

import itertools
import json
import resource
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.databases import POSTGRES_URL
from tests.support.postgres import Cluster
from tests.support.processes import API_KEY, Installation, eventually

USER = "/v1/users/aiko"
MESSAGES = f"{USER}/sessions/s/messages"


def add(server, id, text="a note"):
    message = {"id": id, "role": "user", "content": f"{text} {id}"}
    return server.client.post(MESSAGES, json={"messages": [message]})


def stored_ids(server):
    lines = server.client.get(f"{USER}/export", params={"only": "messages"}).text.splitlines()
    return sorted(line["id"] for line in map(json.loads, lines) if line["type"] == "message")


def is_indexed(server):
    reply = server.client.post(f"{USER}/search", json={"query": "note"})
    return reply.is_success and reply.json()["pending"] == 0


def test_twenty_kills_under_load_lose_and_double_nothing(installation):
    acknowledged, unanswered, numbers = [], [], itertools.count()

    def write_until_cut_off(server):
        for _ in range(500):
            id = str(next(numbers))
            try:
                assert add(server, id).status_code == 201
            except httpx.TransportError:
                unanswered.append(id)
                return
            acknowledged.append(id)

    with installation.serve() as server, ThreadPoolExecutor(4) as pool:
        for _ in range(20):
            goal = len(acknowledged) + 10
            writers = [pool.submit(write_until_cut_off, server) for _ in range(4)]
            eventually(lambda goal=goal: len(acknowledged) >= goal)
            server.kill()
            for writer in writers:
                writer.result()
            server.start()
        assert set(acknowledged) <= set(stored_ids(server))
        for id in unanswered:
            assert add(server, id).status_code == 201
        assert stored_ids(server) == sorted(acknowledged + unanswered)
        eventually(lambda: is_indexed(server))


def test_sigterm_lets_a_request_under_way_finish(installation):
    body = json.dumps({"messages": [{"id": "late", "role": "user", "content": "hi"}]}).encode()
    head = (
        f"POST {MESSAGES} HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {API_KEY}\r\n"
        f"Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    with installation.serve() as server:
        with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port)) as connection:
            connection.sendall(head.encode())
            assert b" 100 " in connection.recv(1024)
            server.process.terminate()
            eventually(lambda: not server.is_ready())
            connection.sendall(body)
            assert b" 201 " in connection.recv(1024)
        server.process.wait(60)
        assert stored_ids(server.start()) == ["late"]


@pytest.mark.skipif(bool(POSTGRES_URL) or sys.platform != "linux", reason="fills SQLite's disk")
def test_a_full_disk_refuses_writes_serves_reads_and_recovers(installation):
    def allow_files_up_to(size):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with installation.serve() as server:
        add(server, "before")
        # No file can grow now, the log included.
        allow_files_up_to(1)
        refused = add(server, "during")
        assert (refused.status_code, "retry-after" in refused.headers) == (503, True)
        found = server.client.post(f"{USER}/search", json={"query": "note"}).json()["results"]
        assert [result["id"] for result in found] == ["before"]
        allow_files_up_to(resource.RLIM_INFINITY)
        assert add(server, "later").status_code == 201
        eventually(lambda: is_indexed(server))
        assert stored_ids(server) == ["before", "later"]


@pytest.mark.skipif(not POSTGRES_URL, reason="needs PostgreSQL")
def test_a_database_restart_gives_503_and_then_recovery(tmp_path):
    with Cluster() as cluster, Installation(tmp_path, cluster.url).serve() as server:
        add(server, "before")
        cluster.crash()
        for refused in (add(server, "during"), server.client.get("/readyz")):
            assert (refused.status_code, "retry-after" in refused.headers) == (503, True)
        assert server.client.get("/healthz").status_code == 200
        cluster.start()
        eventually(lambda: add(server, "later").status_code == 201)
        eventually(lambda: is_indexed(server))
        assert stored_ids(server) == ["before", "later"]
