import asyncio

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ModelRetry
from pydantic_ai.messages import (
    BinaryContent,
    DocumentUrl,
    ImageUrl,
    ModelMessagesTypeAdapter,
    ModelResponse,
    TextPart,
    ThinkingPart,
    ToolCallPart,
)
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from memsvc.integrations.pydantic_ai import MemoryCapability
from tests.standins import MODEL, Provider, thinking, tool_use

QUESTION = "What am I allergic to?"


class Script:
    def __init__(self, *replies):
        self.replies = list(replies)
        self.calls = []
        self.instructions = []

    def __call__(self, messages, info):
        self.calls.append([part for message in messages for part in message.parts])
        self.instructions.append(info.instructions)
        reply = self.replies.pop(0)
        return ModelResponse([TextPart(reply)] if isinstance(reply, str) else reply)

    async def stream(self, messages, info):
        for character in self(messages, info).text:
            yield character


def stock(item: str) -> str:
    """How many are in stock."""
    if item == "?":
        raise ModelRetry("Name the item.")
    return f"3 {item} left"


def kinds(parts):
    return [part.part_kind for part in parts]


@pytest.fixture
def build(service, user_name):
    def build(*replies, user=user_name, **settings):
        script = Script(*replies)
        model = FunctionModel(script, stream_function=script.stream, model_name="scripted")
        memory = MemoryCapability(service, user=user, session="chat")
        return script, Agent(model, capabilities=[memory], tools=[stock], **settings)

    return build


@pytest.mark.parametrize("with_history", [False, True])
def test_a_tool_loop_and_a_second_run_get_memory(build, stored, with_history):
    thought = ThinkingPart("Look it up.", signature="signed")
    script, agent = build(
        [thought, ToolCallPart("stock", {"item": "お茶"})],
        "ok",
        "ok",
        instructions="Be brief.",
        system_prompt="Be kind.",
    )
    result = asyncio.run(agent.run(QUESTION))
    history = result.all_messages() if with_history else None
    result = asyncio.run(agent.run("Thanks", message_history=history))

    first, second, third = script.calls
    for instructions in script.instructions:
        assert (instructions.count("Be brief."), instructions.count("Premium")) == (1, 1)
        assert "Be kind." not in instructions
    assert "peanuts" in repr(first)
    assert kinds(second) == ["system-prompt", "user-prompt", "thinking", "tool-call", "tool-return"]
    assert (second[2], second[-1].content) == (thought, "3 お茶 left")
    assert kinds(third) == [
        *("system-prompt", "user-prompt", "tool-call", "tool-return", "text", "user-prompt")
    ]
    assert stored() == ["user", "assistant", "tool", "assistant", "user", "assistant"]
    assert b"peanuts" not in result.all_messages_json()


def test_claude_accepts_the_thinking_that_goes_back(service, user_name):
    """The stand-in refuses thinking whose prompt has changed."""

    def unpin() -> str:
        """Changes the prompt in mid-loop."""
        service.delete_fact(user_name, "plan")
        return "done"

    async def converse():
        claude = AnthropicProvider(base_url=provider.url, api_key="stand-in")
        agent = Agent(
            AnthropicModel(MODEL, provider=claude),
            capabilities=[MemoryCapability(service, user=user_name, session="chat")],
            tools=[stock, unpin],
        )
        first = await agent.run(QUESTION)
        await agent.run("Thanks", message_history=first.all_messages())

    with Provider() as provider:
        look = [thinking("Look."), tool_use("stock", item="tea")]
        again = [thinking("Again."), tool_use("stock", item="rice")]
        provider.script(look, [thinking("Unpin."), tool_use("unpin")], again)
        asyncio.run(converse())
    assert provider.rejections == []
    thoughts = [repr(each["messages"]).count("'signature'") for each in provider.requests]
    assert thoughts == [0, 1, 0, 1, 0]


def test_retries_and_structured_output_leave_a_whole_history(build, stored):
    class Answer(BaseModel):
        count: int

    script, agent = build(
        [ToolCallPart("stock", {"item": "?"})],
        "Three.",
        [ToolCallPart("final_result", {"count": 3})],
        output_type=Answer,
    )
    assert asyncio.run(agent.run("How many?")).output == Answer(count=3)
    assert "Name the item." in repr(script.calls[1][-1])
    assert stored() == ["user", "assistant", "tool", "assistant", "user", "assistant", "tool"]


def test_a_run_resumes_from_saved_json_after_an_approval(build, stored):
    script, agent = build(
        [ToolCallPart("photo", {}, "call_1")], "ok", output_type=[str, DeferredToolRequests]
    )

    @agent.tool_plain(requires_approval=True)
    def photo() -> list[str | ImageUrl]:
        return ["Taken.", ImageUrl("https://example.com/a.png")]

    saved = asyncio.run(agent.run(QUESTION)).all_messages_json()
    approved = DeferredToolResults(approvals={"call_1": True})
    history = ModelMessagesTypeAdapter.validate_json(saved)
    asyncio.run(agent.run(message_history=history, deferred_tool_results=approved))
    assert "peanuts" in repr(script.calls[1])
    assert script.calls[1][-1].files[0].url == "https://example.com/a.png"
    assert stored() == ["user", "assistant", "tool", "assistant"]


def test_a_streamed_reply_is_stored_whole(build, service, user_name):
    script, agent = build("Peanuts.")

    async def stream():
        async with agent.run_stream(QUESTION) as result:
            return await result.get_output()

    assert asyncio.run(stream()) == "Peanuts."
    assert "peanuts" in repr(script.calls[0])
    stored = [each.body["content"] for each in service.messages(user_name, "chat")]
    assert stored == [QUESTION, "Peanuts."]


def test_attachments_come_back_in_a_later_run(build):
    script, agent = build("ok", "ok")
    sent = [
        ImageUrl("https://example.com/a.png"),
        DocumentUrl("https://example.com/a.pdf"),
        BinaryContent(b"a,b", media_type="text/csv"),
    ]
    asyncio.run(agent.run(["Look", *sent]))
    asyncio.run(agent.run("And again"))
    image, document, table = script.calls[1][0].content[-3:]
    assert (image.url, document.url, table.data) == (sent[0].url, sent[1].url, b"a,b")
    assert isinstance(document, DocumentUrl)


def test_overlapping_runs_keep_their_users_apart(build, service, user_name):
    script, agent = build("ok", "ok", user=lambda ctx: ctx.deps, deps_type=str)
    users = (user_name, f"other-{user_name}")

    async def both():
        await asyncio.gather(*(agent.run(f"{QUESTION} <{user}>", deps=user) for user in users))

    asyncio.run(both())
    saw = {"<other-" in repr(call): "peanuts" in repr(call) for call in script.calls}
    assert saw == {False: True, True: False}
    assert [len(list(service.messages(user, "chat"))) for user in users] == [2, 2]
