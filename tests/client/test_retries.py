"""Retries, against the real routes behind a network that fails."""

import asyncio
import time
from email.utils import formatdate

import httpx
import pytest

from memsvc.client import AsyncClient, Client, InvalidInput, RateLimited, ServerError, Unreachable
from tests.support.processes import ADMIN_KEY, free_port

LOST_REPLY = object()


class Network:
    """Fails in each of the given ways, and then works."""

    def __init__(self, *faults):
        self.faults = list(faults)
        self.tries = 0

    def __call__(self, request):
        self.tries += 1
        fault = self.faults.pop(0) if self.faults else None
        if isinstance(fault, httpx.Response):
            return fault
        with httpx.Client(verify=False) as http:
            response = http.request(
                request.method, request.url, headers=request.headers, content=request.content
            )
        if fault is LOST_REPLY:
            raise httpx.ReadTimeout("timed out")
        return httpx.Response(response.status_code, headers=response.headers, json=response.json())


@pytest.fixture
def pauses(monkeypatch, server):
    pauses = []
    monkeypatch.setattr("memsvc.client.clients.time", type("time", (), {"sleep": pauses.append}))
    return pauses


def connect(server, network):
    return Client(server.url, ADMIN_KEY, http=httpx.Client(transport=httpx.MockTransport(network)))


def test_a_write_whose_reply_was_lost_is_stored_once(server, user_name, pauses):
    memory = connect(server, Network(LOST_REPLY, LOST_REPLY, None, LOST_REPLY))
    memory.add(user_name, "s", ["はい", "はい"])
    memory.context(user_name, "s", "はい")
    assert len(list(memory.messages(user_name, "s"))) == 3
    assert len(pauses) == 3


def test_the_async_client_retries_too(server, user_name):
    async def converse():
        http = httpx.AsyncClient(transport=httpx.MockTransport(network))
        async with AsyncClient(server.url, ADMIN_KEY, http=http) as memory:
            await memory.add(user_name, "s", "hello")
            return [each async for each in memory.messages(user_name, "s")]

    network = Network(LOST_REPLY, None, httpx.Response(503))
    assert len(asyncio.run(converse())) == 1
    assert network.tries == 4


@pytest.mark.parametrize("as_date", [False, True])
def test_it_waits_as_long_as_the_server_asks(server, user_name, pauses, as_date):
    value = formatdate(time.time() + 50, usegmt=True) if as_date else "20"
    network = Network(httpx.Response(429, headers={"Retry-After": value}))
    connect(server, network).add(user_name, "s", "hello")
    assert 20 <= pauses[0] <= 51


def test_it_does_not_hang_on_a_very_long_retry_after(server, pauses):
    network = Network(httpx.Response(429, headers={"Retry-After": "3600"}))
    with pytest.raises(RateLimited):
        connect(server, network).search("aiko", "tea")
    assert pauses == []


def test_it_backs_off_and_then_gives_up_on_a_failing_proxy(server, pauses):
    network = Network(*[httpx.Response(502, html="<h1>Bad Gateway</h1>")] * 9)
    with pytest.raises(ServerError, match="Bad Gateway"):
        connect(server, network).search("aiko", "tea")
    assert network.tries == 5
    assert pauses == sorted(pauses)


def test_a_refused_request_is_not_repeated(server, pauses):
    network = Network()
    with pytest.raises(InvalidInput):
        connect(server, network).search("aiko", "")
    assert network.tries == 1


def test_a_key_that_may_have_been_made_is_not_made_again(server, pauses):
    network = Network(LOST_REPLY)
    with pytest.raises(Unreachable):
        connect(server, network).create_key()
    assert network.tries == 1


def test_a_server_that_is_down_is_named():
    port = free_port()
    with pytest.raises(Unreachable, match=f"127.0.0.1:{port}"):
        Client(f"http://127.0.0.1:{port}", "key", retries=0).search("aiko", "tea")
