"""Chat turns with the real SDKs."""

import json
import pickle

import pytest
from pydantic import BaseModel

from memsvc.client import Erased
from tests.standins import MODEL, thinking, tool_use
from tests.support.clients import connect

SCHEMA = {"type": "object", "properties": {}}
TOOLS = {
    "anthropic": {"name": "clock", "input_schema": SCHEMA},
    "openai": {"type": "function", "function": {"name": "clock", "parameters": SCHEMA}},
    "openai-responses": {"type": "function", "name": "clock", "parameters": SCHEMA},
}


@pytest.fixture
def service(server):
    return connect(server)


def send(provider, context):
    match context.format:
        case "anthropic":
            return provider.anthropic().messages.create(
                model=MODEL, max_tokens=99, **context.request
            )
        case "openai":
            return provider.openai().chat.completions.create(model="gpt", **context.request)
    return provider.openai().responses.create(model="gpt", **context.request)


def result_for(response, format):
    match format:
        case "anthropic":
            result = {
                "type": "tool_result",
                "tool_use_id": response.content[-1].id,
                "content": "noon",
            }
            return {"role": "user", "content": [result]}
        case "openai":
            call = response.choices[0].message.tool_calls[0]
            return {"role": "tool", "tool_call_id": call.id, "content": "noon"}
    return {
        "type": "function_call_output",
        "call_id": response.output[-1].call_id,
        "output": "noon",
    }


@pytest.mark.parametrize("format", TOOLS)
def test_responses_are_stored_as_they_come(service, user_name, provider, format):
    provider.script(
        [thinking("Ask the clock."), tool_use("clock")], "正午です。", "どういたしまして。"
    )

    def turn(message):
        context = service.context(user_name, "s", message, format=format, tools=[TOOLS[format]])
        response = send(provider, context)
        assert service.add_reply(context, response) == service.add_reply(context, response)
        return response

    turn(result_for(turn("今何時？"), format))
    turn("ありがとう")

    _, in_loop, last = (json.dumps(each, ensure_ascii=False) for each in provider.requests)
    assert ("Ask the clock." in in_loop) == (format != "openai")
    assert (last.count("正午です。"), last.count("noon")) == (1, 1)
    assert [bool(each.usage) for each in service.contexts(user_name, "s")] == [True] * 3


def test_streamed_and_parsed_responses_can_be_sent_back(service, user_name, provider):
    class Answer(BaseModel):
        city: str

    provider.script([thinking("Hm."), {"type": "text", "text": "Streamed."}], '{"city": "Osaka"}')
    messages = provider.anthropic().messages
    context = service.context(user_name, "s", "Hello")
    with messages.stream(model=MODEL, max_tokens=99, **context.request) as stream:
        service.add_reply(context, stream.get_final_message())
    context = service.context(user_name, "s", "Where?")
    parsed = messages.parse(model=MODEL, max_tokens=99, output_format=Answer, **context.request)
    service.add_reply(context, parsed)
    send(provider, service.context(user_name, "s", "Thanks"))

    sent = json.dumps(provider.requests[-1])
    assert "Streamed." in sent
    assert "Osaka" in sent
    assert "parsed_output" not in repr(list(service.messages(user_name, "s")))


def test_a_reply_is_regenerated(service, user_name, provider):
    provider.script("First try.", "Second try.")
    (question,) = service.add(user_name, "s", "Hello")
    for _ in range(2):
        context = service.context(user_name, "s", after=question.id)
        service.add_reply(context, send(provider, context))
    _, reply = service.messages(user_name, "s")
    assert reply.body["content"][0]["text"] == "Second try."


def test_a_reply_to_an_erased_context_is_refused(service, user_name, provider):
    context = service.context(user_name, "s", "My PIN is 4711.")
    service.delete_session(user_name, "s")
    with pytest.raises(Erased):
        service.add_reply(context, send(provider, context))


def test_a_response_in_another_format_is_refused(service, user_name, provider):
    context = service.context(user_name, "s", "Hello")
    completion = provider.openai().chat.completions.create(
        model="gpt", messages=[{"role": "user", "content": "Hello"}]
    )
    with pytest.raises(ValueError, match="anthropic"):
        service.add_reply(context, completion)


@pytest.mark.parametrize("format", TOOLS)
def test_a_reply_may_be_plain_text(service, user_name, provider, format):
    context = service.context(user_name, "s", "Hello", format=format)
    assert service.add_reply(context, "こんにちは") == service.add_reply(context, "こんにちは")
    send(provider, service.context(user_name, "s", "Thanks", format=format))
    assert "こんにちは" in json.dumps(provider.requests[-1], ensure_ascii=False)


def test_a_reply_keeps_the_id_and_metadata_that_the_app_gave_it(service, user_name):
    context = service.context(user_name, "s", "Hello")
    own = {"id": "r1", "metadata": {"rated": 5}}
    service.add_reply(context, {"role": "assistant", "content": "Hi."} | own)
    *_, reply = service.messages(user_name, "s")
    assert {"id": reply.id, "metadata": reply.metadata} == own


def test_an_unfinished_stream_is_refused_with_the_remedy(service, user_name, provider):
    context = service.context(user_name, "s", "Hello")
    messages = provider.anthropic().messages
    with (
        messages.stream(model=MODEL, max_tokens=99, **context.request) as stream,
        pytest.raises(ValueError, match="get_final_message"),
    ):
        service.add_reply(context, stream)


def test_parts_are_typed_and_still_read_as_json(service, user_name):
    told = {"role": "assistant", "content": "Your locker code is in the blue notebook."}
    service.add(user_name, "old", [told])
    service.pin(user_name, "plan", "Premium")
    parts = service.context(user_name, "s", "Which notebook has my locker code?").parts
    assert parts.facts[0].value == parts["facts"][0]["value"] == "Premium"
    assert parts.snippets[0].created_at.year > 2000
    assert json.loads(json.dumps(parts)) == parts == pickle.loads(pickle.dumps(parts))
