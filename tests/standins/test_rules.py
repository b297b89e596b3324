"""The stand-ins must refuse what the providers refuse, or passing them would mean nothing."""

import anthropic
import pytest

from tests.standins import MODEL, Failure, Provider, Rejected, text, thinking, tool_use

MARKED = text("x") | {"cache_control": {"type": "ephemeral"}}
CALL = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "r"}


def user(*content):
    return {"role": "user", "content": list(content or [text("Hello")])}


def reply(*content):
    return {"role": "assistant", "content": list(content or [text("Hi")])}


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        ([reply(), user()], "first"),
        ([user(), reply()], "prefill"),
        ([user(text(" "))], "non-whitespace"),
        ([user() | {"id": "m1"}], "extra inputs"),
        ([user(), reply(CALL), user()], "without tool_result"),
        ([user(), reply(CALL), user(text("x"), RESULT)], "come first"),
        ([user(), reply(CALL | {"name": "a.b"}), user(RESULT)], "tool_use.name"),
        ([user(RESULT)], "unexpected tool_use_id"),
        ([user(), *[reply(CALL), user(RESULT)] * 2], "unique"),
        ([user(*[MARKED] * 5)], "at most 4"),
        ([user(), reply(thinking("t") | {"signature": "s"}, text("x")), user()], "signature"),
        ([user(), reply({"type": "compaction", "content": "s"}), user()], "beta"),
        ([user(), {"role": "system", "content": "s"}, user()], "precede the assistant"),
    ],
)
def test_anthropic_refuses(messages, reason):
    with pytest.raises(Rejected, match=reason):
        Provider().send({"messages": messages})


@pytest.mark.parametrize(
    ("format", "item", "reason"),
    [
        ("openai", {"role": "tool", "tool_call_id": "a", "content": "r"}, "without its call"),
        ("openai", {"role": "assistant", "content": None}, "content"),
        ("openai-responses", {"type": "reasoning", "id": "rs", "summary": []}, "following"),
        ("openai-responses", {"type": "function_call", "call_id": "a", "name": "f"}, "no tool out"),
    ],
)
def test_openai_refuses(format, item, reason):
    field = "messages" if format == "openai" else "input"
    with pytest.raises(Rejected, match=reason):
        Provider().send({field: [{"role": "user", "content": "Hello"}, item]}, format)


def test_thinking_is_bound_to_what_came_before():
    provider = Provider([thinking("t"), text("Hi")])
    messages = [user()]
    for _ in range(3):
        messages += [reply(*provider.send({"messages": messages})["content"]), user()]

    provider.send({"messages": [user(), reply(), *messages[2:]]})
    for broken in (
        {"messages": messages, "system": "New."},
        {"messages": [user(text("Edited")), *messages[1:]]},
        {"messages": [*messages[:3], reply(), *messages[4:]]},
    ):
        with pytest.raises(Rejected, match="different conversation"):
            provider.send(broken)


def test_the_sdk_gets_replies_streams_and_failures():
    ask = {"model": MODEL, "max_tokens": 10, "messages": [user()]}
    with Provider() as provider:
        provider.script([tool_use("f", x=1)], "Streamed.", Failure(529))
        client = provider.anthropic()
        assert client.messages.create(**ask).stop_reason == "tool_use"
        with client.messages.stream(**ask) as stream:
            assert stream.get_final_text() == "Streamed."
        with pytest.raises(anthropic.OverloadedError):
            client.messages.create(**ask)


def test_the_sdks_rebuild_streams_of_each_api():
    reply = [
        thinking("Let me think about it."),
        text("こんにちは、世界。Hello."),
        tool_use("f", x="y"),
    ]
    with Provider(reply) as provider:
        ask = {"model": MODEL, "messages": [{"role": "user", "content": "Hello"}]}
        with provider.anthropic().messages.stream(**ask, max_tokens=9) as stream:
            thought, said, call = stream.get_final_message().content
        assert (said.text, call.input) == (reply[1]["text"], {"x": "y"}) and thought.signature
        with provider.openai().chat.completions.stream(**ask) as stream:
            message = stream.get_final_completion().choices[0].message
        assert message.content == said.text
        assert message.tool_calls[0].function.arguments == '{"x": "y"}'
        with provider.openai().responses.stream(model=MODEL, input="Hello") as stream:
            assert stream.get_final_response().output_text == said.text
