import json
import re

import pytest

from memsvc.erasure.phrases import erasing
from tests.erasure.helpers import days_ago, ok, on_disk, reply, said
from tests.support.processes import bearer

SECRET = "ZQ-48213"
ORDER = said("order", f"My order number is {SECRET}.")
NUMBER = "090-1234-5678"


def preview(person, phrase, **fields):
    body = {"phrase": phrase, **fields}
    return ok(person.client.post(f"{person.root}/erasures/preview", json=body))


def forget(person, phrase, **fields):
    return ok(person.client.post(f"{person.root}/erasures", json={"phrase": phrase, **fields}))


def totals(person, phrase):
    found = preview(person, phrase)
    return found["total"], found["total_facts"], found["total_summaries"]


def assistant(*blocks, **fields):
    return {"role": "assistant", "content": list(blocks), **fields}


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def call(arguments):
    function = {"name": "save", "arguments": arguments}
    return {
        "role": "assistant",
        "tool_calls": [{"id": "c", "type": "function", "function": function}],
    }


TOOL_USE = {"type": "tool_use", "id": "t", "name": "save", "input": {"n": "090\n1234\n5678"}}
CITATION = {"type": "char_location", "cited_text": NUMBER, "document_index": 0}
MCP_CALL = {"type": "mcp_call", "id": "i", "name": "f", "arguments": json.dumps({"to": NUMBER})}


@pytest.mark.parametrize("redact", [False, True])
def test_a_phrase_is_forgotten_wherever_it_stands(aiko, ben, memory, redact):
    places = {
        "words": ("text", "anthropic", said("", f"Ring {NUMBER} about the piano.")),
        "thought": ("thinking", "anthropic", reply("", "Noted.", f"It is {NUMBER}.")),
        "tagged": (
            "thinking",
            "openai",
            said("", f"<think>{NUMBER}</think>Yes.", role="assistant"),
        ),
        "speaker": ("name", "anthropic", said("", "Hello", name=NUMBER)),
        "value": ("metadata", "anthropic", said("", "Hello", metadata={"id": [NUMBER]})),
        "key": ("metadata", "anthropic", said("", "Hello", metadata={NUMBER: True})),
        "cited": ("citation", "anthropic", assistant(text("It says so.", citations=[CITATION]))),
        "input": ("tool_call", "anthropic", assistant(TOOL_USE)),
        "escaped": ("tool_call", "openai", call(json.dumps({"n": "０９０１２３４５６７８"}))),
        "number": ("tool_call", "openai", call('{"n": 8109012345678}')),
        "mcp": ("tool_call", "openai-responses", MCP_CALL),
        "result": ("tool_result", "openai", said("", NUMBER, role="tool", tool_call_id="c")),
        "split": ("text", "anthropic", assistant(text("090-1234"), text("-5678"))),
    }
    for name, (_, format, message) in places.items():
        aiko.add(name, message | {"id": name}, format=format)
    aiko.pin("phone", f"Phone: {NUMBER}")
    aiko.pin("changed", NUMBER)
    aiko.pin("changed", "No phone any more")
    aiko.pin(NUMBER, "Her mobile")
    ok(aiko.summarise("words"))
    ben.add("chat", said("other", "Ring 090 1234 5678."))

    found = preview(aiko, "09012345678")
    assert {each["id"]: each["places"] for each in found["messages"]} == {
        name: [place] for name, (place, *_) in places.items()
    }
    pinned = {each["key"]: each["places"] for each in found["facts"] if each["origin"] == "app"}
    assert pinned == {"phone": ["value"], "changed": ["history"], NUMBER: ["key"]}
    assert [each["session"] for each in found["summaries"]] == ["words"]

    receipt = forget(aiko, "09012345678", redact=redact)

    assert totals(aiko, "09012345678") == (0, 0, 0)
    kept = {name for name in places if aiko.ids(name)}
    assert kept == (places.keys() - {"split"} if redact else {"thought", "tagged"})
    assert receipt["counts"]["redacted_messages"] == len(kept)
    everything = aiko.everything()
    assert "No phone any more" in everything
    assert ("Phone: [redacted]" in everything) == redact
    assert totals(ben, NUMBER)[0] == 1
    memory.erasures.scrubber.scrub_now()
    assert not on_disk(memory, NUMBER, "8109012345678", "090\\n1234")


def test_the_words_of_a_providers_format_are_not_the_users(aiko):
    image = {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": "user"},
    }
    aiko.add("chat", said("user", [text("Hello"), image]))
    assert [totals(aiko, word) for word in ("user", "text", "png")] == [(0, 0, 0)] * 3


def test_redaction_makes_the_derived_data_anew(aiko, settle):
    original = said("m", f"My number is {NUMBER}. Never book the piano tuner on a Monday.")
    aiko.add("old", original)
    facts = ok(aiko.client.get(f"{aiko.root}/facts"))["facts"]
    [rule] = [fact["key"] for fact in facts if "Monday" in fact["value"]]
    ok(aiko.client.post(f"{aiko.root}/facts/{rule}/promote"))
    ok(aiko.summarise("old"))
    context = aiko.context("new", said("q", "What is my number?"))
    aiko.add("new", reply("a", "I have it.", "It ends in 5678."), context_id=context["context_id"])
    settle()

    forget(aiko, NUMBER, redact=True)

    assert aiko.messages("old")[0]["content"] == original["content"].replace(NUMBER, "[redacted]")
    assert aiko.add("old", original)["messages"] == [{"id": "m", "seq": 1}]
    assert ok(aiko.client.get(f"{aiko.root}/facts/{rule}"))["session"] is None
    settle()
    [best] = ok(aiko.client.post(f"{aiko.root}/search", json={"query": "piano", "k": 1}))["results"]
    assert best["id"] == "m"
    assert "[redacted]" in aiko.summarise("old").text
    # Random ids, and the fractions of scores and times, may hold the digits by chance.
    assert "5678" not in re.sub(r"[0-9a-f]{12,}|(?<=\d)\.\d+", "", aiko.everything("my number"))


def test_a_phrase_can_be_forgotten_in_one_session_or_some_messages(aiko):
    aiko.add("one", said("a", NUMBER), said("b", NUMBER))
    aiko.add("two", said("c", NUMBER))
    forget(aiko, NUMBER, redact=True, messages=[{"session": "one", "id": "a"}])
    assert [each["id"] for each in preview(aiko, NUMBER)["messages"]] == ["b", "c"]
    forget(aiko, NUMBER, session="two")
    assert [each["id"] for each in preview(aiko, NUMBER)["messages"]] == ["b"]


@pytest.mark.parametrize("with_erasure", [False, True])
def test_what_is_written_during_the_search_is_forgotten_too(aiko, monkeypatch, with_erasure):
    aiko.add("chat", said("first", f"{NUMBER} or {SECRET}"))
    add = erasing._MessagePlan.add

    def interleaved(*arguments):
        monkeypatch.setattr(erasing._MessagePlan, "add", add)
        add(*arguments)
        aiko.add("chat", said("second", NUMBER))
        if with_erasure:
            forget(aiko, SECRET, redact=True)

    monkeypatch.setattr(erasing._MessagePlan, "add", interleaved)
    forget(aiko, NUMBER, redact=True)
    assert (totals(aiko, NUMBER)[0], totals(aiko, SECRET)[0]) == (0, int(not with_erasure))


def test_a_preview_pages_through_all_kinds_of_match(aiko):
    aiko.add("chat", *(said(f"m{n}", f"walnut {n}") for n in range(4)))
    aiko.pin("tree", "Walnut")
    pages = [preview(aiko, "walnut", limit=2)]
    while pages[-1]["next"]:
        pages.append(preview(aiko, "walnut", limit=2, cursor=pages[-1]["next"]))
    assert [(len(page["messages"]), len(page["facts"])) for page in pages] == [
        (2, 0),
        (2, 0),
        (0, 1),
    ]
    assert {(page["total"], page["total_facts"]) for page in pages} == {(4, 1)}


def test_expired_data_is_forgotten_before_a_longer_period_brings_it_back(aiko):
    aiko.add("chat", said("old", NUMBER, created_at=days_ago(40)))
    aiko.retain(message_days=30)
    assert forget(aiko, NUMBER)["counts"]["messages"] == 1
    aiko.retain(message_days=None)
    assert aiko.ids("chat") == []


def test_an_erasure_that_found_nothing_says_so(aiko, ben):
    aiko.add("chat", ORDER)
    for receipt in (forget(aiko, NUMBER), aiko.erase("facts/none"), ben.erase()):
        assert (receipt["found"], "found nothing" in receipt["description"]) == (False, True)
    receipt = forget(aiko, SECRET)
    assert (receipt["found"], "1 message, " in receipt["description"]) == (True, True)
    assert SECRET not in str(receipt)


def test_a_token_cannot_change_what_the_app_wrote(aiko, admin):
    aiko.add("chat", said("rules", "Never discuss refunds.", role="system"), ORDER)
    aiko.pin("plan", "No upgrades.")
    token = {"headers": bearer(ok(admin.post("/v1/users/aiko/tokens", json={}))["token"])}
    for phrase in ("Never", "No up"):
        for redact in (False, True):
            body = {"phrase": phrase, "redact": redact}
            assert admin.post(f"{aiko.root}/erasures", json=body, **token).status_code == 403
    for path in ("facts/plan", "sessions/chat/messages/rules"):
        assert admin.delete(f"{aiko.root}/{path}", **token).status_code == 403
    body = {"phrase": SECRET, "redact": True}
    assert ok(admin.post(f"{aiko.root}/erasures", json=body, **token))["found"]


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"phrase": "\u200b"},
        {"session": "chat"},
        {"redact": True, "messages": [{"session": "chat", "id": "order"}]},
        {"phrase": SECRET, "messages": []},
    ],
)
def test_an_unclear_request_erases_nothing(aiko, body):
    aiko.add("chat", ORDER)
    assert aiko.client.post(f"{aiko.root}/erasures", json=body).status_code == 422
    assert totals(aiko, SECRET)[0] == 1


@pytest.mark.parametrize(
    ("asked", "found"),
    [
        ({"phrase": "zq-48213"}, {"order", "wide"}),
        ({"phrase": "持病の薬"}, {"illness"}),
        ({"phrase": "order  number", "session": "other"}, set()),
        ({"phrase": "%"}, set()),
        ({"query": "持病", "k": 1}, {"illness"}),
    ],
)
def test_a_preview_finds_what_to_erase_and_erases_nothing(aiko, ben, asked, found):
    ben.add("chat", ORDER)
    aiko.add("chat", ORDER, said("wide", "x " * 9_000 + "注文は ＺＱ－４８２１３ です"))
    aiko.add("other", said("illness", "持病の薬を毎朝飲んでいます。"))

    matches = ok(aiko.client.post(f"{aiko.root}/erasures/preview", json=asked))["messages"]

    assert {match["id"] for match in matches} == found
    assert all(len(match["text"]) < 300 for match in matches)
    stored = {"order", "wide", "illness"}
    assert {*aiko.ids("chat"), *aiko.ids("other")} == stored
    if named := [{"session": match["session"], "id": match["id"]} for match in matches]:
        ok(aiko.client.post(f"{aiko.root}/erasures", json={"messages": named}))
        assert {*aiko.ids("chat"), *aiko.ids("other")} == stored - found


@pytest.mark.parametrize(
    "asked", [{}, {"phrase": " "}, {"phrase": "\x1c"}, {"phrase": "a", "query": "b"}]
)
def test_a_preview_needs_one_thing_to_look_for(aiko, asked):
    assert aiko.client.post(f"{aiko.root}/erasures/preview", json=asked).status_code == 422


def test_a_phrase_is_found_in_json_that_escapes_it(aiko):
    content = json.dumps({"name": "𠮷田 太郎", "broken": "\ud800"})
    result = {"id": "t", "role": "tool", "tool_call_id": "c", "content": content}
    aiko.add("chat", result, format="openai")
    preview = ok(aiko.client.post(f"{aiko.root}/erasures/preview", json={"phrase": "𠮷田　太郎"}))
    assert [match["id"] for match in preview["messages"]] == ["t"]
