import json
import resource
import sys
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from memsvc import limits
from memsvc.access.rates import RateLimiter
from memsvc.api.app import create_app
from tests.support.processes import API_KEY, bearer

SESSION = "/v1/users/aiko/sessions/s"
MESSAGES = f"{SESSION}/messages"
HELLO = {"messages": [{"id": "m", "role": "user", "content": "hello"}]}


def refusal(reply):
    assert reply.headers["content-type"] == "application/problem+json"
    assert reply.json()["status"] == reply.status_code
    return reply.status_code, reply.json().get("errors", [{}])[0].get("field")


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (b"{", "body"),
        (b"", "body"),
        ('{"messages": "あ"}'.encode("cp932"), "body"),
        (b'{"messages": [], "mesages": []}', "mesages"),
        (b'{"messages": [{"role": "user", "content": "cut \\ud83d"}]}', "messages.0.content"),
        (b'{"messages": [{"role": "user", "content": "a", "\\udc00": 1}]}', "messages.0"),
        (b'{"messages": [{"role": "user", "content": "a", "n": 1e999}]}', "messages.0.n"),
        (b'{"messages": [{"role": "user", "content": "a", "n": NaN}]}', "messages.0.n"),
    ],
)
def test_a_bad_body_is_refused_by_field(client, body, field):
    assert refusal(client.post(MESSAGES, content=body)) == (422, field)


def test_json_is_read_whatever_curl_calls_it(client):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert client.post(MESSAGES, content=json.dumps(HELLO), headers=form).status_code == 201


def test_a_delete_that_is_not_fully_understood_deletes_nothing(client):
    client.post(MESSAGES, json=HELLO)
    assert refusal(client.delete(SESSION, params={"before": "2020"})) == (422, "before")
    assert refusal(client.request("DELETE", SESSION, json={"before": "2020"})) == (422, "before")
    assert refusal(client.delete(f"{SESSION}%2Fmessages%2Fm")) == (422, "path")
    assert refusal(client.delete(f"{MESSAGES}/")) == (404, None)
    assert len(client.get(MESSAGES).json()["messages"]) == 1


def test_ids_in_another_encoding_do_not_collapse_into_one(client):
    assert refusal(client.get("/v1/users/%8E%52%93%63/sessions")) == (422, "path")


def test_a_key_past_its_rate_waits_while_others_go_on(client, admin):
    client.app.state.rate_limiter = RateLimiter(requests_per_second=1)
    refused = next(reply for _ in range(200) if (reply := client.get(MESSAGES)).status_code != 200)
    assert refusal(refused) == (429, None)
    assert int(refused.headers["retry-after"]) > 0
    assert admin.get(MESSAGES).status_code == 200


def test_only_the_listed_origins_may_call_from_a_browser(memory):
    memory.settings.cors_origins = ["https://shop.example"]
    client = TestClient(create_app(memory), headers=bearer(API_KEY))
    allowed = [
        "access-control-allow-origin" in client.get(MESSAGES, headers={"Origin": origin}).headers
        for origin in ("https://shop.example", "https://other.example")
    ]
    assert allowed == [True, False]


def test_logs_and_metrics_hold_no_text_and_no_ids(server):
    session = "/v1/users/marker-user/sessions/marker-session"
    turn = {"messages": [{"id": "marker-id", "role": "user", "content": "marker-text"}]}
    replies = [
        server.client.post(f"{session}/context", json=turn),
        server.client.post(f"{session}/messages", json={"marker-field": "marker-value"}),
        server.client.get("/marker-path"),
    ]
    (line,), *_ = [server.log_lines(reply.headers["x-request-id"]) for reply in replies]
    metrics, log = server.admin.get("/metrics").text, server.log_path.read_text()
    assert "marker" not in metrics + log
    assert 'route="/v1/users/{user}/sessions/{session}/context"' in metrics
    assert (line["route"], line["status"]) == ("/v1/users/{user}/sessions/{session}/context", 200)


@pytest.mark.skipif(sys.platform != "linux", reason="caps a running process")
def test_large_input_is_taken_and_oversized_input_refused_under_a_memory_cap(installation):
    image = {"type": "base64", "media_type": "image/png", "data": "A" * 3_000_000}
    ordinary = [{"type": "text", "text": "長い, 貼り付け。" * 34_000}]
    ordinary += [{"type": "image", "source": image}] * 4
    megabyte = b" " * 2**20
    oversized = [
        (megabyte * 33, 413),
        ((megabyte for _ in range(600)), 413),
        (b'{"messages": [' + b"[]," * 10_000_000 + b"[]]}", 413),
        (b"[" * 100_000, 422),
        (b'{"messages": [{"a": ' + b"[" * 70 + b"]" * 70 + b"}]}", 422),
        (json.dumps({"messages": HELLO["messages"] * (limits.BATCH_MESSAGES + 1)}), 422),
    ]
    with installation.serve() as server:
        post = server.client.post
        assert post(f"{SESSION}/context", json=HELLO).status_code == 200
        cap = data_bytes(server.process.pid) + 500 * 2**20
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))
        for body, status in oversized:
            assert refusal(post(MESSAGES, content=body))[0] == status
        assert refusal(post("/v1/users/aiko/search", json={"query": "a", "k": 10**6})) == (422, "k")
        too_much = {"budget_tokens": 10**9}
        assert refusal(post(f"{SESSION}/context", json=too_much)) == (422, "budget_tokens")
        assert post(MESSAGES, json={"messages": [{"role": "user", "content": ordinary}]}).is_success
        server.kill()


def data_bytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[5]) * resource.getpagesize()
