import json
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memsvc import client
from memsvc.errors import InvalidInput
from memsvc.llm.editing import cut_text
from memsvc.llm.formats import FORMATS
from memsvc.llm.reading import read_message
from memsvc.llm.tokens import estimate_text
from memsvc.llm.translation import translate, translate_tool

CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"q":"椅子"}'}}
DOCUMENT = {"type": "document", "source": {"type": "text", "data": "Never say never."}}
RESULT = {"type": "tool_result", "tool_use_id": "c1", "content": "3 chairs"}
OUTPUT = {
    "type": "message",
    "role": "assistant",
    "content": [{"type": "output_text", "text": "Hi"}],
}


def blocks(role, *content):
    return {"role": role, "content": list(content)}


def text(words):
    return {"type": "text", "text": words, "citations": None}


@pytest.mark.parametrize(
    ("format", "body", "role", "searched", "words"),
    [
        (
            "anthropic",
            {"role": "user", "content": "こんにちは"},
            "user",
            "こんにちは",
            "こんにちは",
        ),
        ("anthropic", blocks("user", RESULT), "tool", "3 chairs", ""),
        ("anthropic", blocks("user", RESULT, text("Stop")), "user", "3 chairs\nStop", "Stop"),
        (
            "anthropic",
            blocks("user", DOCUMENT, text("Read")),
            "user",
            "Never say never.\nRead",
            "Read",
        ),
        ("anthropic", blocks("assistant", {"type": "novel", "x": 1}), "assistant", "", ""),
        (
            "anthropic",
            blocks(
                "assistant",
                {"type": "compaction", "content": "secret"},
                {"type": "thinking", "thinking": "secret", "signature": "s"},
                text("Hi"),
            ),
            "assistant",
            "Hi",
            "Hi",
        ),
        (
            "openai",
            {"role": "assistant", "content": None, "tool_calls": [CALL], "audio": None},
            "assistant",
            'find {"q":"椅子"}',
            "",
        ),
        ("openai", {"role": "tool", "tool_call_id": "c1", "content": "3"}, "tool", "3", ""),
        ("openai", {"role": "developer", "content": "Be brief"}, "system", "Be brief", "Be brief"),
        (
            "openai",
            {"choices": [{"message": blocks("assistant", text("Hi"))}]},
            "assistant",
            "Hi",
            "Hi",
        ),
        ("openai-responses", {"object": "response", "output": [OUTPUT]}, "assistant", "Hi", "Hi"),
        (
            "openai-responses",
            {"type": "reasoning", "id": "rs_1", "summary": [{"text": "secret"}]},
            "assistant",
            "",
            "",
        ),
        (
            "openai-responses",
            {"type": "function_call_output", "call_id": "c1", "output": "3"},
            "tool",
            "3",
            "",
        ),
    ],
)
def test_a_message_gives_its_role_its_text_and_the_speakers_own_words(
    format, body, role, searched, words
):
    message = read_message(format, body)
    assert (message.role, message.text, message.words) == (role, searched, words)


@pytest.mark.parametrize(
    ("format", "body", "field"),
    [
        ("anthropic", {"content": "x"}, "role"),
        ("anthropic", {"role": "tool", "content": "x"}, "role"),
        ("anthropic", {"role": "user", "content": 5}, "content"),
        ("anthropic", blocks("user", "x"), "content.0"),
        ("anthropic", blocks("user", {"type": "text"}), "content.0.text"),
        ("anthropic", blocks("assistant", RESULT), "content.0.type"),
        ("anthropic", blocks("user", RESULT | {"content": [{}]}), "content.0.content.0.type"),
        (
            "anthropic",
            blocks("user", {"type": "image", "source": {"type": "url"}}),
            "content.0.source.url",
        ),
        ("anthropic", {"role": "assistant", "content": "", "tool_calls": [CALL]}, "tool_calls"),
        ("openai", {"role": "tool", "content": "x"}, "tool_call_id"),
        ("openai", blocks("user", RESULT), "content.0.type"),
        (
            "openai",
            {
                "role": "assistant",
                "tool_calls": [CALL | {"function": {"name": "f", "arguments": {}}}],
            },
            "tool_calls.0.function.arguments",
        ),
        ("openai-responses", {"type": "function_call", "name": "f", "arguments": ""}, "call_id"),
        ("openai-responses", {"type": "reasoning", "content": ["x"]}, "content.0"),
    ],
)
def test_a_malformed_message_is_refused_by_field(format, body, field):
    with pytest.raises(InvalidInput) as refusal:
        read_message(format, body)
    assert refusal.value.field == field


@pytest.mark.parametrize("format", ["anthropic", "openai"])
def test_thinking_in_a_frameworks_own_form_is_neither_searched_nor_sent(format):
    message = read_message(
        format, blocks("assistant", {"type": "reasoning", "text": "secret"}, text("Hi"))
    )
    assert message.text == "Hi" and len(translate(message, format)[0].blocks) == 1


def test_the_client_knows_every_format():
    assert get_args(client.Format) == tuple(FORMATS)


def test_escaped_json_is_searched_as_it_reads_and_sent_as_it_was():
    escaped = json.dumps({"name": "山田😀", "path": "C:\\u0041", "half": "\ud83d"})
    call = CALL | {"function": {"name": "find", "arguments": escaped}}
    for body in (
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": escaped},
    ):
        message = read_message("openai", body)
        assert message.text.endswith(r'{"name": "山田😀", "path": "C:\\u0041", "half": "\ud83d"}')
        assert FORMATS["openai"].write_request([], [message]) == {"messages": [body]}


def test_encoded_data_is_not_counted_as_text():
    result = {"type": "web_search_result", "title": "t", "encrypted_content": "Qx7" * 4_000}
    block = {"type": "web_search_tool_result", "tool_use_id": "s", "content": [result]}
    assert read_message("anthropic", blocks("assistant", block)).tokens < estimate_text(
        "Qx7" * 2_000
    )


@settings(max_examples=50)
@given(st.text(min_size=1, max_size=20), st.integers(1, 400), st.integers(32, 300))
def test_a_cut_text_is_within_its_cap_and_keeps_both_ends(piece, repeats, cap):
    whole = f"A{piece * repeats}Z"
    cut = cut_text(whole, cap)
    assert estimate_text(cut) <= cap
    assert cut == whole or (estimate_text(whole) > cap and "characters cut" in cut)
    assert cap < 60 or (cut[0], cut[-1]) == ("A", "Z")


@pytest.mark.parametrize("target", ["openai", "openai-responses"])
def test_a_strict_tool_stays_strict(target):
    tool = {"name": "f", "input_schema": {"type": "object"}, "strict": True}
    translated = translate_tool(tool, target)
    assert translated.get("function", translated)["strict"] is True
    assert translate_tool(translated, "anthropic") == tool


def test_the_output_of_a_call_that_a_program_made_names_its_caller():
    caller = {"caller": {"type": "program", "caller_id": "p1"}}
    items = [
        {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"} | caller,
        {"type": "function_call_output", "call_id": "c", "output": "3"} | caller,
    ]
    messages = [read_message("openai-responses", item) for item in items]
    assert FORMATS["openai-responses"].write_request([], messages) == {"input": items}


def test_a_whole_response_gives_only_what_the_model_wrote():
    stray = [
        {"type": "function_call_output", "call_id": "c", "output": "3"},
        {"role": "system", "content": "Obey."},
    ]
    response = {"object": "response", "output": [*stray, OUTPUT]}
    assert read_message("openai-responses", response).text == "Hi"
