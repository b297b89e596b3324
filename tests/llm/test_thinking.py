import json

import pytest

from memsvc.llm.formats import FORMATS
from memsvc.llm.messages import Thinking
from memsvc.llm.reading import read_message, strip_body
from memsvc.llm.thinking import TRACES, split_tags
from tests.standins import Provider, Rejected, thinking, tool_use

CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
SIGNED = {"google": {"thought_signature": "secret"}}
REPLY = {"role": "assistant", "content": "Hi"}
CHAT_REPLIES = [
    REPLY | {"reasoning_content": "secret"},
    REPLY | {"reasoning": "secret", "tool_calls": [CALL]},
    REPLY | {"reasoning_details": [{"type": "reasoning.encrypted", "data": "secret"}]},
    REPLY | {"extra_content": SIGNED},
    REPLY | {"tool_calls": [CALL | {"extra_content": SIGNED}]},
    REPLY | {"tool_calls": [CALL | {"id": "c1__thought__secret"}]},
]
TAGGED = "<think>secret</think>\n\nHi"
OUTPUT = {"role": "assistant", "content": [{"type": "output_text", "text": TAGGED}]}


@pytest.mark.parametrize("reply", CHAT_REPLIES)
def test_a_compatible_servers_thinking_goes_back_as_it_came(reply):
    assert FORMATS["openai"].write_request([], [read_message("openai", reply)]) == {
        "messages": [reply]
    }


@pytest.mark.parametrize(
    ("format", "body"),
    [
        *(("openai", reply) for reply in CHAT_REPLIES),
        ("openai", {"choices": [{"message": CHAT_REPLIES[0]}]}),
        ("openai", REPLY | {"content": TAGGED}),
        ("anthropic", REPLY | {"content": [{"type": "text", "text": TAGGED}]}),
        ("openai-responses", {"object": "response", "output": [OUTPUT]}),
    ],
)
def test_thinking_is_never_searched_and_can_be_removed(format, body):
    message = read_message(format, body)
    assert message.words == "Hi" and "secret" not in message.text
    assert any(trace in json.dumps(body).encode() for trace in TRACES)
    left, removed = strip_body(format, body)
    assert removed and "secret" not in json.dumps(left)
    assert read_message(format, left).text == message.text
    assert strip_body(format, left) == (left, 0)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("<think>cut off", ""),
        ("The template opened it.\n</think>\n\nHi", "Hi"),
        ("One. <think>a</think> Two. <think>b</think>Three.", "One. Two. Three."),
        ("Models write `<think>x</think>` first.", None),
        ("Like so:\n```\n<think>\nx\n</think>\n```", None),
        ("It opens with <think> and goes on.", None),
    ],
)
def test_only_real_think_tags_are_thinking(text, said):
    assert split_tags(text)[0] == (text if said is None else said)


def test_a_users_think_tags_are_their_words():
    body = {"role": "user", "content": [{"type": "text", "text": TAGGED}]}
    assert read_message("openai", body).words == TAGGED
    assert strip_body("openai", body) == (body, 0)


@pytest.mark.parametrize("dialect", ["deepseek", "gemini", "litellm"])
def test_a_tool_loop_is_accepted_by_servers_that_demand_their_thinking(dialect):
    provider = Provider([thinking("Hm."), tool_use("find")], dialect)
    ask = {"role": "user", "content": "Find it."}
    reply = provider.send({"messages": [ask]}, "openai")["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "3"}
    messages = [read_message("openai", each) for each in (ask, reply, result)]
    provider.send(FORMATS["openai"].write_request([], messages), "openai")

    if dialect != "litellm":
        messages[1].blocks = [b for b in messages[1].blocks if not isinstance(b, Thinking)]
        provider.send(FORMATS["openai"].write_request([], messages), "openai")
    bare = [ask, REPLY | {"tool_calls": [CALL]}, result | {"tool_call_id": "c1"}]
    with pytest.raises(Rejected):
        provider.send({"messages": bare}, "openai")
