"""Errors, time-outs, retries and hang-ups leave nothing doubled or lost."""

import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest
from fastapi.testclient import TestClient
from sqlalchemy.exc import OperationalError

from memsvc.api.app import create_app
from memsvc.gateway import relay
from tests.gateway.apps import APPS, ChatApp
from tests.standins import MODEL, Failure, Provider, Reply, Stall, text, tool_use
from tests.support.processes import API_KEY, bearer, eventually, free_port

every_api = pytest.mark.parametrize("App", APPS)
STORY = "Once upon a time there was a ferret who lived by the sea and was never wet."


def asking(App, gateway, user_name, **options):
    app = App(gateway, user_name, **options)
    app.history.append({"role": "user", "content": "Tell a story."})
    return app


def outage(*arguments, **options):
    raise OperationalError("", None, sqlite3.OperationalError("disk I/O error"))


@every_api
def test_the_providers_error_passes_through_and_a_retry_doubles_nothing(gateway, user_name, App):
    gateway.provider.script(Failure(429, "Slow down.", {"retry-after": "7"}), STORY)
    app = asking(App, gateway, user_name)
    with pytest.raises((openai.RateLimitError, anthropic.RateLimitError), match="Slow") as error:
        app.call()
    assert error.value.response.headers["retry-after"] == "7"
    app.call()
    assert app.stored() == [["Tell a story.", STORY]]


@every_api
def test_a_client_that_hangs_up_has_the_reply_stored_as_far_as_it_came(gateway, user_name, App):
    gateway.provider.script(Reply([text(STORY)], pause=(6, resume := threading.Event())))
    app = asking(App, gateway, user_name)
    with app.create(stream=True) as events:
        # The events arrive while the model is still writing, and nothing of the store waits.
        next(event for event in events if "n a time" in event.to_json())
        assert gateway.memory.database.backend.engine.pool.checkedout() == 0
    [[_, reply]] = eventually(lambda: len(app.stored()[0]) == 2 and app.stored())
    resume.set()
    assert STORY.startswith(reply) and 16 <= len(reply) < len(STORY)


@every_api
def test_a_broken_stream_is_an_error_and_its_unfinished_call_is_not_kept(gateway, user_name, App):
    call = tool_use("weather", city="Oslo " * 40)
    gateway.provider.script(Reply([text("Let me see."), call], cut_after=14))
    app = asking(App, gateway, user_name, with_tool=True)
    with pytest.raises((openai.APIError, anthropic.APIError), match="connection to the model"):
        list(app.create(stream=True))
    assert app.stored() == [["Tell a story.", "Let me see."]]


def test_a_client_that_times_out_and_tries_again_gets_one_reply(gateway, user_name):
    gateway.provider.default = Stall()
    app = asking(ChatApp, gateway, user_name)
    while not gateway.provider.requests:
        with pytest.raises(openai.APITimeoutError):
            app.create(timeout=0.3)
    gateway.provider.default = STORY
    app.call()
    assert app.stored() == [["Tell a story.", STORY]]


def test_a_retry_that_overtakes_a_slow_first_call_opens_no_second_session(
    gateway, user_name, monkeypatch
):
    assemble = gateway.memory.contexts.assemble

    def slowly(*arguments):
        time.sleep(0.2)
        return assemble(*arguments)

    monkeypatch.setattr(gateway.memory.contexts, "assemble", slowly)
    gateway.provider.default = Failure(400)
    app = asking(ChatApp, gateway, user_name)
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(app.create), pool.submit(app.create)]
    assert all(isinstance(call.exception(), openai.BadRequestError) for call in calls)
    assert app.stored() == [["Tell a story."]]


def test_a_slow_or_absent_provider_is_a_504_or_a_502(gateway, user_name, monkeypatch):
    request = {"model": MODEL, "user": user_name, "messages": [{"role": "user", "content": "Hi."}]}
    monkeypatch.setattr(gateway.memory.settings, "gateway_timeout_seconds", 0.05)
    monkeypatch.setattr(gateway.memory.settings, "anthropic_url", f"http://127.0.0.1:{free_port()}")
    # Not the shared provider, which might get to this request only during the next test.
    with Provider(Stall()) as slow:
        monkeypatch.setattr(gateway.memory.settings, "openai_url", f"{slow.url}/v1")
        with TestClient(create_app(gateway.memory), headers=bearer(API_KEY)) as client:
            assert client.post("/openai/v1/chat/completions", json=request).status_code == 504
            assert client.post("/anthropic/v1/messages", json=request).status_code == 502


def test_a_store_that_is_down_is_a_503_before_the_model_is_paid(gateway, user_name, monkeypatch):
    monkeypatch.setattr(gateway.memory.database.backend, "snapshot", outage)
    with pytest.raises(openai.InternalServerError) as error:
        ChatApp(gateway, user_name).say("Hello.")
    assert error.value.status_code == 503 and error.value.response.headers["retry-after"]
    assert gateway.provider.requests == []


def test_a_reply_arrives_while_the_store_is_down_and_is_stored_later(
    gateway, user_name, monkeypatch
):
    monkeypatch.setattr(relay, "_RETRY_SECONDS", [0.05] * 2_400)
    app = asking(ChatApp, gateway, user_name)
    with monkeypatch.context() as down:
        backend = gateway.memory.database.backend
        gateway.provider.script(lambda _: down.setattr(backend, "transaction", outage) or STORY)
        assert app.call() == STORY
    eventually(lambda: app.stored() == [["Tell a story.", STORY]])


@every_api
@pytest.mark.parametrize("earlier", [[], ["Hello there."]])
def test_a_reply_to_a_message_that_was_erased_meanwhile_is_not_stored(
    gateway, user_name, App, earlier
):
    def forget_and_answer(_):
        [session] = gateway.sessions(user_name)
        erased = gateway.messages(user_name, session)[-1]["id"]
        gateway.http.delete(f"/v1/users/{user_name}/sessions/{session}/messages/{erased}")
        return "Gout is painful."

    app = App(gateway, user_name)
    before = [text for words in earlier for text in (words, app.say(words))]
    gateway.provider.script(forget_and_answer)
    assert app.say("I have gout.") == "Gout is painful."
    assert [text for session in app.stored() for text in session] == before


def test_a_reply_to_a_user_who_was_erased_meanwhile_is_not_stored(gateway, user_name):
    gateway.provider.script(lambda _: gateway.http.delete(f"/v1/admin/users/{user_name}") and STORY)
    app = asking(ChatApp, gateway, user_name)
    assert app.call() == STORY and app.stored() == []


@every_api
@pytest.mark.parametrize("again", ["yes", "My code?"])
def test_a_user_may_repeat_themselves_after_their_chat_was_erased(gateway, user_name, App, again):
    gateway.provider.script("It is 4815.", "Yes, 4815.", "I do not know.", "It was erased.")
    app = App(gateway, user_name)
    app.say("My code?")
    app.say("yes")
    [session] = gateway.sessions(user_name)
    gateway.http.delete(f"/v1/users/{user_name}/sessions/{session}").raise_for_status()
    app.say(again)
    app.say("Why?")
    assert app.stored() == [[again, "I do not know.", "Why?", "It was erased."]]
