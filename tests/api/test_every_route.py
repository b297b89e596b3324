"""Walks the OpenAPI document, so that a new route is covered without being listed here."""

import re
import subprocess
import sys

import pytest

from tests.support.processes import ADMIN_KEY, API_KEY, bearer

OPEN = {"/healthz", "/readyz"}
SECRET = "quokka7391"
NAMES = {
    "user": "aiko",
    "session": "chat-1",
    "id": "m1",
    "key": "allergy",
}


def operations(client):
    """Each guarded route as a request with its documented example. Deletes come last."""
    document = client.get("/openapi.json").json()
    found = []
    for template, methods in document["paths"].items():
        for method, operation in methods.items():
            url = re.sub(r"\{(\w+)\}", lambda match: NAMES.get(match[1], "x"), template)
            if any(each["name"] == "confirm" for each in operation.get("parameters", [])):
                url += "?confirm=default"
            found.append({"method": method, "url": url, "json": example(document, operation)})
    guarded = [request for request in found if request["url"] not in OPEN]
    return sorted(
        guarded, key=lambda request: (request["method"] == "delete", -len(request["url"]))
    )


def example(document, operation):
    body = operation.get("requestBody")
    if not body:
        return None
    content = body["content"]["application/json"]
    schema = content["schema"]
    named = document["components"]["schemas"].get(schema.get("$ref", "").split("/")[-1], {})
    examples = [each["value"] for each in content.get("examples", {}).values()]
    examples += schema.get("examples", []) + named.get("examples", [])
    assert examples or not body.get("required"), f"{operation['operationId']} has no example"
    return examples[0] if examples else {}


@pytest.fixture
def stored(client, settle):
    """Gives a user something of every kind, and returns a way to read it all back."""
    text = f"My order number is {SECRET}. Never call me. When will my order arrive?"
    messages = [{"id": "m1", "role": "user", "content": text}]
    messages += [{"role": role, "content": text} for role in ["assistant", "user"] * 5]
    session = "/v1/users/aiko/sessions/chat-1"
    client.post(f"{session}/context", json={"messages": messages}).raise_for_status()
    client.post(f"{session}/summaries").raise_for_status()
    client.put("/v1/users/aiko/facts/allergy", json={"value": SECRET}).raise_for_status()
    settle()
    return lambda: client.get("/v1/users/aiko/export").text.splitlines()[1:]


def test_no_key_and_another_users_token_get_nothing(client, stored):
    before = stored()
    token = client.post("/v1/users/ben/tokens").json()["token"]
    for request in operations(client):
        for credential, status in (("", 401), ("wrong", 401), (token, 403)):
            reply = client.request(**request, headers=bearer(credential))
            assert reply.status_code == status, request
    assert stored() == before


def test_an_app_key_opens_no_admin_route(client):
    for request in operations(client):
        if not request["url"].startswith("/v1/users/"):
            assert client.request(**request, headers=bearer(API_KEY)).status_code == 403, request


def test_another_apps_admin_key_reads_and_changes_nothing(memory, client, stored):
    before = stored()
    assert SECRET in "".join(before)
    for request in operations(client):
        other = memory.keys.create("other", admin=True).key
        assert SECRET not in client.request(**request, headers=bearer(other)).text, request
    assert stored() == before


def test_the_documented_examples_work(admin):
    for request in operations(admin):
        # 404 is for ids that the service makes, which no example can know.
        reply = admin.request(**request)
        assert reply.is_success or reply.status_code == 404, (request, reply.text)


def test_generated_requests_find_no_server_error(installation):
    with installation.serve(scrub_deadline_seconds=1) as server:
        run = subprocess.run(
            [
                *(sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"),
                *("--header", f"Authorization: Bearer {ADMIN_KEY}"),
                *(
                    "--checks",
                    "not_a_server_error,response_schema_conformance",
                    "--phases",
                    "examples,fuzzing",
                ),
                *("--max-examples", "10", "--seed", "1", "--generation-database", "none"),
                # By default it fails a run for being slow, which a busy machine is.
                *("--request-timeout", "120", "--suppress-health-check", "too_slow"),
            ],
            cwd=installation.folder,
            capture_output=True,
            text=True,
        )
    assert run.returncode == 0, run.stdout[-6000:] + run.stderr
