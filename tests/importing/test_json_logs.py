import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memsvc.errors import InvalidInput
from memsvc.importing.reading import read_conversations
from memsvc.importing.sources.json_values import read_values
from tests.importing.samples import chat, lines

HELLO = chat("Hello", "こんにちは")
CALL = {"id": "c1", "type": "function", "function": {"name": "f", "arguments": "{}"}}


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(HELLO),
        lines(*HELLO),
        lines(HELLO),
        lines({"messages": HELLO, "tools": []}),
        json.dumps([{"messages": HELLO}], indent=2),
        lines({"request": {"messages": HELLO[:1]}, "response": HELLO[1] | {"model": "m"}}),
        lines(
            {"request": {"messages": HELLO[:1]}, "response": {"choices": [{"message": HELLO[1]}]}}
        ),
        lines(*({"type": message["role"], "message": message} for message in HELLO)),
        lines({"prompt": "Hello", "completion": "こんにちは"}),
        lines(
            {
                "conversations": [
                    {"from": "human", "value": "Hello"},
                    {"From": "GPT", "text": "こんにちは"},
                ]
            }
        ),
    ],
)
def test_every_shape_gives_the_same_conversation(read, save, content):
    expected = read(save(HELLO, "plain.json"))
    assert [row[1:3] for row in expected[0]] == [("user", "Hello"), ("assistant", "こんにちは")]
    assert read(save(content)) == expected


@pytest.mark.parametrize(
    ("message", "format"),
    [
        ({"role": "assistant", "content": None, "tool_calls": [CALL]}, "openai"),
        ({"role": "system", "content": "Be brief."}, "openai"),
        (
            {"type": "function_call", "call_id": "c", "name": "f", "arguments": ""},
            "openai-responses",
        ),
        (
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "t", "name": "f", "input": {}}],
            },
            "anthropic",
        ),
    ],
)
def test_a_conversation_is_in_the_format_that_its_messages_show(save, message, format):
    (conversation,) = read_conversations(save([*HELLO, message]))
    assert [entry.format for entry in conversation.messages] == [format] * 3
    assert conversation.messages[-1].body == message


def test_interleaved_sessions_are_gathered_in_order(read, save):
    rows = [{"session": n % 2, "role": "user", "content": str(n)} for n in range(4)]
    found, _ = read(save({"id": "log", "messages": rows}))
    assert [(row[0], row[2]) for row in found] == [("0", "0"), ("0", "2"), ("1", "1"), ("1", "3")]


def test_a_broken_line_costs_only_itself(save):
    content = lines(HELLO[0]) + '{"role": "user", "cont\n\n42\n' + lines(HELLO[1])
    reading = read_conversations(save(content, "log.jsonl"))
    assert [entry.body for chat in reading for entry in chat.messages] == HELLO
    assert [(skip.reason, skip.examples) for skip in reading.report.skipped] == [
        ("not valid JSON", ["log.jsonl line 2"]),
        ("neither a message nor a conversation", ["log.jsonl line 4"]),
    ]


def test_a_broken_document_is_refused_at_its_line(read, save):
    with pytest.raises(InvalidInput, match=r"chats\.json line 7: not JSON"):
        read(save(json.dumps(HELLO, indent=1).replace('"assistant"', "assistant")))


def test_half_an_emoji_is_replaced(read, save):
    rows, _ = read(save(r'{"role": "user", "content": "\ud83d\ude00 \ud83d"}'))
    assert rows[0][2] == "😀 \ufffd"


class Trickle(io.StringIO):
    def read(self, size):
        return super().read(3)


TEXTS = st.text('a 猫😀"\\\n\u2028[]{},', max_size=8)


@given(
    st.lists(
        st.dictionaries(TEXTS, TEXTS | st.integers() | st.booleans() | st.none(), max_size=3),
        max_size=3,
    ),
    st.sampled_from([None, 1]),
)
def test_values_do_not_depend_on_where_the_reads_end(records, indent):
    for content in (json.dumps(records, indent=indent), lines(*records)):
        assert [found.value for found in read_values(Trickle(content), "x")] == records
