import asyncio
import inspect
import json
import pickle
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest

from memsvc import client as package
from memsvc.client import AsyncClient, Client
from tests.support.clients import connect
from tests.support.commands import invoke
from tests.support.processes import ADMIN_KEY, API_KEY


@pytest.fixture
def service(server):
    return connect(server, ADMIN_KEY)


def test_it_imports_only_httpx_and_the_standard_library():
    program = (
        "import sys, httpx; before = set(sys.modules); import memsvc.client;"
        "print(*(name for name in set(sys.modules) - before"
        " if name.split('.')[0] not in sys.stdlib_module_names))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {name for name in loaded if not name.startswith("memsvc.client")} == {"memsvc"}


def test_it_finds_the_server_from_the_environment(server, user_name, monkeypatch):
    monkeypatch.setenv("MEMSVC_URL", server.url + "/")
    monkeypatch.setenv("MEMSVC_API_KEY", API_KEY + "\n")
    assert Client().add(user_name, "s", "hello")[0].seq == 1
    monkeypatch.delenv("MEMSVC_API_KEY")
    with pytest.raises(ValueError, match="MEMSVC_API_KEY"):
        Client()


@pytest.mark.parametrize(
    "id", ["auth0|123", "山田 太郎", "a?b=c", "a#b", "...", "%2F", "a+b@c.jp", "{}"]
)
def test_an_id_stays_whole_in_a_path(service, user_name, id):
    user = user_name + id
    service.add(user, id, [{"id": id, "role": "user", "content": "one"}, "two"])
    assert service.pin(user, id, "value").key == id
    service.delete_message(user, id, id)
    assert [each.id for each in service.users(query=user)] == [user]
    assert [(each.id, each.messages) for each in service.sessions(user)] == [(id, 1)]


@pytest.mark.parametrize("id", ["..", ".", "", "../..", "a/b", None, 7])
def test_a_bad_id_never_reaches_another_route(service, user_name, id):
    service.add(user_name, "s", "keep me")
    with pytest.raises((package.InvalidInput, ValueError)):
        service.delete_message(user_name, "s", id)
    assert len(list(service.messages(user_name, "s"))) == 1


def test_listings_page_by_themselves(service, server, user_name, monkeypatch):
    monkeypatch.setattr("memsvc.client.calls._LARGEST_PAGE", 3)
    texts = [f"message {number}" for number in range(8)]
    service.add(user_name, "s", texts)

    def listed(**options):
        return [each.body["content"] for each in service.messages(user_name, "s", **options)]

    async def listed_async():
        async with AsyncClient(server.url, API_KEY) as service:
            return [each.body["content"] async for each in service.messages(user_name, "s")]

    assert listed() == asyncio.run(listed_async()) == texts
    assert listed(order="newest", limit=5) == texts[:2:-1]
    assert listed(limit=6) == texts[:6]
    assert listed(limit=0) == []


def test_search_gives_typed_results(service, user_name):
    then = datetime(2024, 5, 1, tzinfo=UTC)
    service.add(
        user_name,
        "s",
        [
            {
                "role": "user",
                "content": "猫の名前はミケです",
                "created_at": then,
                "metadata": {"a": 1},
            },
            "猫",
        ],
    )
    (found,) = service.search(user_name, "猫の名前", until=then + timedelta(days=1)).results
    assert (found.text, found.created_at, found.metadata) == ("猫の名前はミケです", then, {"a": 1})


def test_a_time_without_an_offset_is_local(service, user_name, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        noon = datetime(2024, 5, 1, 12)  # noqa: DTZ001
        service.add(user_name, "s", {"role": "user", "content": "hi", "created_at": noon})
    time.tzset()
    assert next(service.messages(user_name, "s")).created_at == datetime(2024, 5, 1, 3, tzinfo=UTC)


def test_an_export_keeps_unicode_line_breaks(service, server, user_name):
    texts = ["a\u2028b\x85c", "長い" * 100_000, "end"]
    service.add(user_name, "s", texts)

    async def exported_async():
        async with AsyncClient(server.url, API_KEY) as service:
            return [each async for each in service.export(user_name, only="messages")]

    records = list(service.export(user_name, only="messages"))
    assert [each["message"]["content"] for each in records] == texts
    assert asyncio.run(exported_async()) == records


def test_facts_are_pinned_listed_and_deleted(service, user_name):
    until = datetime(2999, 1, 1, tzinfo=UTC)
    service.pin(user_name, "tone", "敬語", kind="constraint", session="s", expires_at=until)
    (fact,) = service.facts(user_name, session="s")
    assert (fact.value, fact.kind, fact.session, fact.expires_at) == (
        "敬語",
        "constraint",
        "s",
        until,
    )
    assert service.fact(user_name, "tone", session="s") == fact
    service.delete_fact(user_name, "tone", session="s")
    assert list(service.facts(user_name, session="s")) == []


def test_a_session_is_summarised(service, user_name):
    turns = [
        {"role": role, "content": f"Step {number} of the move to Osaka is booked. " * 5}
        for number in range(20)
        for role in ("user", "assistant")
    ]
    service.add(user_name, "s", turns)
    written = service.summarise(user_name, "s").summaries
    assert "Osaka" in written[0].text
    assert service.summaries(user_name, "s").summaries == written


def test_a_fact_is_promoted_and_keeps_its_history(service, user_name):
    service.pin(user_name, "city", "Kyoto", session="s")
    assert service.promote_fact(user_name, "city", session="s").session is None
    service.pin(user_name, "city", "Osaka")
    assert [each.value for each in service.fact_history(user_name, "city")] == ["Kyoto", "Osaka"]


def test_a_phrase_is_previewed_and_then_erased(service, user_name):
    service.add(user_name, "a", ["My code is zebra.", "Hello."])
    service.add(user_name, "b", "ZEBRA, again.")
    (closest,) = service.preview_erasure(user_name, query="my code", k=1).messages
    assert closest.text == "My code is zebra."
    preview = service.preview_erasure(user_name, "zebra")
    assert service.delete_messages(user_name, preview.messages).counts["messages"] == 2
    assert service.preview_erasure(user_name, "zebra").total == 0
    listed = service.messages(user_name, "a")
    assert service.delete_messages(user_name, listed).counts["messages"] == 1


def test_a_users_own_period_is_set_and_lifted(service, user_name):
    service.add(user_name, "s", "hello")
    service.set_user_retention(user_name, message_days=30)
    assert service.user_retention(user_name)["effective"]["message_days"] == 30
    lifted = service.set_user_retention(user_name, message_days=None)
    assert lifted["effective"]["message_days"] is None


def test_an_admin_erases_a_user(service, user_name):
    service.add(user_name, "s", "secret")
    receipt = service.delete_user(user_name, wait=True)
    assert (receipt.state, receipt.counts["messages"]) == ("scrubbed", 1)
    assert service.erasure(receipt.id) == receipt
    assert list(service.erasures(user=user_name)) == [receipt]
    assert list(service.export(user_name, only="messages")) == []


def test_an_admin_erases_the_app(server):
    made = invoke(server.installation, "keys", "create", "--app=shop", "--admin", "--json")
    service = connect(server, json.loads(made.stdout)["key"])
    service.add("aiko", "s", "secret")
    with pytest.raises(package.InvalidInput, match="confirm"):
        service.delete_app(confirm="another")
    assert service.delete_app(confirm="shop").counts["users"] == 1
    assert list(service.users()) == []


def test_an_admin_manages_keys_policy_and_retention(service, server, user_name):
    made = service.create_key()
    assert made.key not in repr(made)
    replacement = service.rotate_key(made.id)
    assert list(connect(server, replacement.key).facts(user_name)) == []
    assert service.revoke_key(replacement.id).revoked_at
    assert {made.id, replacement.id} <= {each.id for each in service.list_keys()}
    policy = service.policy()
    assert service.set_policy(context=policy["context"]) == policy
    assert service.run_retention(dry_run=True)["dry_run"]


def test_each_refusal_has_its_own_error(service, server, user_name):
    message = {"id": "m", "role": "user", "content": "one"}
    service.add(user_name, "s", message)
    with pytest.raises(package.Conflict):
        service.add(user_name, "s", message | {"content": "two"})
    service.delete_message(user_name, "s", "m")
    with pytest.raises(package.Erased):
        service.add(user_name, "s", message)
    with pytest.raises(package.Unauthenticated):
        list(connect(server, "wrong").export(user_name))
    with pytest.raises(package.Forbidden):
        connect(server, service.issue_token(user_name).token).search("someone", "tea")
    with pytest.raises(package.NotFound):
        service.erasure("none")
    with pytest.raises(package.InvalidInput, match=r"messages\.1\.role") as caught:
        service.add(user_name, "s", ["fine", {"role": "robot", "content": "beep"}])
    copy = pickle.loads(pickle.dumps(caught.value))
    assert list(copy.fields) == ["messages.1.role"]
    assert server.log_lines(copy.request_id)


def test_methods_show_their_own_signature(service):
    assert list(inspect.signature(service.search).parameters)[:2] == ["user", "query"]
    assert "best match" in service.search.__doc__
