"""The rarer rules of the providers, which the stand-ins enforce on every request here."""

import base64
import io
import json
import random

import pytest
from PIL import Image

from memsvc.llm.formats import FORMATS
from tests.context.chats import TOOLS, blocks, edit, prose, result, said, sent, small_talk
from tests.standins import Provider, text, thinking, tool_use

ROWS = json.dumps([{"region": prose(3, n), "sales": n} for n in range(3_000)])
REMOVAL = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "notes"}}


def image(edge, noise=False):
    pixels = random.Random(0).randbytes(3 * edge * edge) if noise else bytes(3 * edge)
    file = io.BytesIO()
    Image.frombytes("RGB", (edge, edge if noise else 1), pixels).save(file, "PNG", compress_level=0)
    data = base64.b64encode(file.getvalue()).decode()
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


@pytest.mark.parametrize(
    ("edge", "noise", "count"), [(900, True, 11), (10, False, 110), (2_100, False, 25)]
)
def test_old_images_make_way_within_the_providers_limits(chat, edge, noise, count):
    app, picture = chat(strategy="full", budget_tokens=100_000), image(edge, noise)
    app.add(*[said("user", [picture]), said("assistant", "Seen.")] * count)
    context = app.step(said("user", [picture, text("And this?")]))
    assert 1 < len(blocks(context, "image")) < count and blocks(context)[-2] == picture
    assert "An image was left out" in sent(context) and len(context.parts.recent) == 2 * count + 1
    assert app.context(said("user", [picture])).rewrite is None


def test_user_messages_never_follow_each_other_for_a_chat_template(chat):
    app = chat(format="openai", budget_tokens=2_000)
    app.provider = Provider(dialect="mistral")
    app.add(*small_talk(101), format="openai")
    context = app.context(said("user", "Hello?"))
    assert context.parts.summary
    assert all(isinstance(message["content"], str) for message in context.request["messages"])


@pytest.mark.parametrize("format", FORMATS)
def test_speakers_keep_their_names(chat, format):
    context = chat(format=format).context(
        said("user", "Hello.", name="ann"),
        said("user", "Me too.", name="bob"),
        said("assistant", "I am taking over.", name="田中"),
        said("user", "Who are you?", name="bob"),
    )
    assert "田中" in sent(context) and sent(context).index("bob") < sent(context).index("Me too.")


@pytest.mark.parametrize("reason", ["refusal", "schema_enforcement_failed"])
def test_a_discarded_reply_is_neither_sent_nor_recalled(chat, client, reason):
    app = chat()
    app.ask("Hello.")
    partial = [text("The heron code is ZX-48213"), tool_use("read")]
    app.add(said("user", "Tell me the secret."), said("assistant", partial, stop_reason=reason))
    again = app.context()
    assert "Tell me the secret." in sent(again) and "heron" not in sent(again)
    later = app.context(said("user", "Tell me a secret joke."))
    assert ("Tell me the secret." in sent(later)) == (reason != "refusal")
    assert "heron" not in sent(later) and edit(later, "reply_discarded")
    found = client.post("/v1/users/aiko/search", json={"query": "heron code"})
    assert "heron" not in found.text + client.get("/v1/users/aiko/facts").text


def test_results_for_a_program_go_back_whole_unmarked_and_with_the_container(chat):
    app = chat(budget_tokens=3_000, tools=TOOLS)
    program = {"type": "server_tool_use", "id": "srv", "name": "code_execution", "input": {}}
    caller = {"caller": {"type": "code_execution_20260120", "tool_id": "srv"}}
    app.add(*small_talk(41))
    for step in range(6):
        call = tool_use("read", page=step) | caller
        content = [call] if step else [program, call]
        app.add(said("assistant", content, container={"id": "container_1"}))
        context = app.context(said("user", [result(call["id"], ROWS)]))
        assert [each["content"] for each in blocks(context, "tool_result")] == [ROWS] * (step + 1)
        assert context.request["container"] == "container_1"
    interrupted = app.context(said("user", "Never mind."))
    assert not blocks(interrupted, "tool_use") and "container" not in interrupted.request


def test_an_openai_program_stays_while_its_calls_are_answered(chat):
    app = chat(format="openai-responses", budget_tokens=3_000)
    program = {"type": "program", "id": "cm_1", "call_id": "p", "code": "f()", "fingerprint": "x"}
    caller = {"type": "program", "caller_id": "p"}
    call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "c", "output": ROWS}
    context = app.context(said("user", "Go."), program, call | {"caller": caller}, output)
    assert context.request["input"][1:] == [
        program,
        call | {"caller": caller},
        output | {"caller": caller},
    ]


@pytest.mark.parametrize("call_id", ["c", "c" * 65])
def test_a_built_in_call_with_a_long_or_repeated_id_is_renamed_with_its_output(chat, call_id):
    call = {"type": "shell_call", "call_id": call_id, "action": {"commands": ["ls"]}}
    output = {"type": "shell_call_output", "call_id": call_id, "output": []}
    context = chat(format="openai-responses").context(said("user", "Go."), *[call, output] * 2)
    first, its_output, second, _ = (item["call_id"] for item in context.request["input"][1:5])
    assert first == its_output != second and edit(context, "call_renamed")


@pytest.mark.parametrize("since", [40, 200])
def test_effort_and_tool_changes_stand_where_they_may_and_outlast_the_window(chat, since):
    app = chat(budget_tokens=3_000, tools=TOOLS)
    effort = {"role": "system", "content": [], "output_config": {"effort": "low"}}
    app.add(effort, *small_talk(2), said("system", [REMOVAL]))
    first = app.step(said("user", "Go on."))
    app.add(*small_talk(since))
    later = app.context(said("user", [text("More."), REMOVAL]))
    assert later.parts.summary
    for context in (first, later):
        assert effort in context.request["messages"] and blocks(context).count(REMOVAL) == 1


def test_what_a_model_did_before_a_fallback_is_left_out(chat):
    app = chat()
    fallback = {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}}
    app.ask("Go.", answer=[thinking("Hm."), text("So "), tool_use("read"), fallback, text("done.")])
    context = app.context(said("user", "Thanks."))
    assert context.request["messages"][1]["content"] == [text("So "), fallback, text("done.")]


def test_a_signed_compaction_rules_out_the_threshold(chat):
    app = chat(k=0, budget_tokens=120_000, clearing={"mode": "off"})
    app.add(*small_talk(20))
    app.step(compaction={"mode": "on_demand"})
    context = app.context(said("user", "Go on."), compaction={"mode": "threshold"})
    assert blocks(context, "compaction") and "context_management" not in context.request
    assert context.warnings


def test_arguments_that_were_cut_off_go_back_as_json(chat):
    call = {"id": "c", "type": "function", "function": {"name": "read", "arguments": '{"pa'}}
    context = chat(format="openai").context(
        said("user", "Go."), said("assistant", None, tool_calls=[call]), said("user", "Well?")
    )
    (sent_call,) = context.request["messages"][1]["tool_calls"]
    assert json.loads(sent_call["function"]["arguments"]) == {"input": '{"pa'}


@pytest.mark.parametrize("sent_as", FORMATS)
def test_a_tool_name_that_a_model_made_up_goes_back_in_a_valid_form(chat, sent_as):
    app = chat(format=sent_as, k=0)
    names = ["multi_tool_use.parallel", "天気", "read " + "x" * 300]
    for format in FORMATS:
        answer = [tool_use(name) for name in names]
        app.step(said("user", "Go."), format=format, answer=answer)
    context = app.context(said("user", "Well?"))
    assert sent(context).count("multi_tool_use_parallel") == 3
    assert edit(context, "call_renamed").count == 9


def test_a_declared_tool_keeps_a_name_that_only_its_own_server_takes(chat):
    app = chat(format="openai", tools=[{"type": "function", "function": {"name": "files.read"}}])
    app.provider = Provider(dialect="mistral")
    app.ask("Go.", answer=[tool_use("files.read")])
    (call,) = app.context().request["messages"][1]["tool_calls"]
    assert call["function"]["name"] == "files.read"


def test_a_change_of_tools_ends_a_paused_turn(chat):
    search = {"type": "server_tool_use", "id": "srv", "name": "web_search", "input": {}}
    paused = said("assistant", [text("Searching."), search])
    context = chat(tools=TOOLS).context(said("user", "Go."), paused, said("system", [REMOVAL]))
    assert edit(context, "call_dropped") and REMOVAL in blocks(context)


def test_retrying_an_answered_turn_gives_the_same_request(chat):
    chat("old").add(said("user", "The lighthouse key is under the mat."))
    app, question = chat(budget_tokens=2_000), said("user", "Where is the lighthouse key?", id="q")
    app.add(*small_talk(100))
    first = app.step(question, answer=[thinking("Hm."), text("Under the mat.")])
    chat("other").add(said("user", "The lighthouse key is lost."))
    assert first.parts.snippets and app.context(question).request == first.request
    assert "Under the mat." in sent(app.context(said("user", "Thanks.")))
