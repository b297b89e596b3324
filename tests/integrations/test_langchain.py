import asyncio
from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from memsvc.integrations.langchain import MemoryMiddleware

QUESTION = "What am I allergic to?"
THREAD = {"configurable": {"thread_id": "chat"}}
THINKING = {"type": "thinking", "thinking": "Look it up.", "signature": "signed"}


class ScriptedModel(BaseChatModel):
    replies: list
    calls: list = []  # noqa: RUF012 (pydantic copies it)
    _llm_type = "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **_):
        self.calls.append(messages)
        reply = self.replies.pop(0)
        message = AIMessage(reply) if isinstance(reply, str) else reply
        return ChatResult(generations=[ChatGeneration(message=message)])


@tool
def stock(item: str) -> str:
    """How many are in stock."""
    return f"3 {item} left"


def calls(name, content="", id="call_1", **arguments):
    return AIMessage(content, tool_calls=[{"name": name, "args": arguments, "id": id}])


def ask(text):
    return {"messages": [HumanMessage(text)]}


def sent(messages):
    return "\n".join(each.text for each in messages)


@pytest.fixture
def build(service, user_name):
    def build(*replies, options=None, **settings):
        model = ScriptedModel(replies=list(replies))
        middleware = MemoryMiddleware(service, user=user_name, **options or {})
        settings = {"tools": [stock], "system_prompt": "Be brief."} | settings
        return model, create_agent(model, middleware=[middleware], **settings)

    return build


@pytest.mark.parametrize("checkpointed", [False, True])
@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_tool_loop_and_a_second_run_get_memory(build, stored, checkpointed, asynchronous):
    saver = InMemorySaver() if checkpointed else None
    model, agent = build(calls("stock", item="お茶"), "ok", "ok", checkpointer=saver)
    for text in (QUESTION, "Thanks"):
        if asynchronous:
            result = asyncio.run(agent.ainvoke(ask(text), THREAD))
        else:
            result = agent.invoke(ask(text), THREAD)

    first, second, third = model.calls
    assert first[0].text.count("Be brief.") == 1
    assert "Premium" in first[0].text
    assert "peanuts" in sent(first[1:])
    assert second[: len(first)] == first
    assert second[-1].text == "3 お茶 left"
    assert [each.type for each in third] == ["system", "human", "ai", "tool", "ai", "human"]
    assert stored() == ["user", "assistant", "tool", "assistant", "user", "assistant"]
    assert "peanuts" not in sent(result["messages"])


def test_thinking_goes_back_only_behind_the_prompt_that_produced_it(build, service, user_name):
    @tool
    def erase() -> str:
        """Changes the prompt in mid-loop."""
        service.delete_fact(user_name, "plan")
        return "erased"

    model, agent = build(
        calls("stock", [THINKING], item="tea"),
        calls("erase", [THINKING], id="call_2"),
        "ok",
        tools=[stock, erase],
    )
    agent.invoke(ask(QUESTION), THREAD)

    assert model.calls[1][-2].content == [THINKING]
    assert "Premium" not in sent(model.calls[2])
    assert "signed" not in repr(model.calls[2])


def test_a_huge_result_is_cut_to_the_budget(build):
    model, agent = build(
        calls("stock", item="tea " * 20),
        "ok",
        options={"budget_tokens": 1500},
        tools=[tool("stock", description="Stock.")(lambda item: "row, " * 20_000)],
    )
    agent.invoke(ask(QUESTION), THREAD)
    assert len(sent(model.calls[1])) < 8_000
    assert QUESTION in sent(model.calls[1])


def test_an_earlier_history_is_taken_over_once(build, stored):
    model, agent = build("Blue.", "You are welcome.")
    history = [
        ("system", "Be kind."),
        ("user", "I like blue."),
        ("ai", "Noted."),
        ("user", "Which?"),
    ]
    agent.invoke({"messages": history}, THREAD)
    agent.invoke({"messages": [*history, ("ai", "Blue."), ("user", "Thanks")]}, THREAD)

    assert stored() == ["user", "assistant"] * 3
    assert "Be kind." in model.calls[1][0].text
    assert sent(model.calls[1]).count("I like blue.") == 1


def test_the_apps_own_copy_does_not_bring_an_erased_session_back(build, service, user_name):
    model, agent = build("Noted.", "No idea.")
    agent.invoke(ask("My locker code is ZQ-4821."), THREAD)
    service.delete_session(user_name, "chat")
    history = [("user", "My locker code is ZQ-4821."), ("ai", "Noted."), ("user", "What is it?")]
    agent.invoke({"messages": history}, THREAD)
    assert "ZQ-4821" not in sent(model.calls[1]) + repr(list(service.export(user_name)))


def test_a_checkpoint_does_not_bring_erased_messages_back(build, service, user_name, stored):
    @dataclass
    class Answer:
        """The answer."""

        secret: str

    model, agent = build(
        calls("Answer", secret="hunter2"),
        calls("Answer", id="call_2", secret="none"),
        response_format=ToolStrategy(Answer),
        checkpointer=InMemorySaver(),
    )
    agent.invoke(ask("My password is hunter2"), THREAD)
    assert stored() == ["user", "assistant", "tool"]
    service.delete_session(user_name, "chat")
    agent.invoke(ask("What is my password?"), THREAD)

    assert "hunter2" not in repr(model.calls[1])
    assert "hunter2" not in repr(list(service.export(user_name)))


def test_replaying_a_checkpoint_asks_the_question_again(build, stored):
    model, agent = build("First try.", "Second try.", checkpointer=InMemorySaver())
    agent.invoke(ask(QUESTION), THREAD)
    before = next(each for each in agent.get_state_history(THREAD) if each.next == ("model",))
    agent.invoke(None, before.config)
    assert model.calls[1][-1].type == "human"
    assert QUESTION in model.calls[1][-1].text
    assert stored() == ["user", "assistant"] * 2


def test_fixed_examples_do_not_hide_earlier_turns(build, stored):
    model, agent = build("Noted.", "Blue.")
    for text in ("I like blue.", "Which?"):
        agent.invoke({"messages": [("user", "2+2?"), ("ai", "4"), ("user", text)]}, THREAD)
    assert stored() == ["user", "assistant"] * 3
    assert "I like blue." in sent(model.calls[1])


def test_a_new_session_takes_over_the_messages_of_another(build, stored):
    _, agent = build("Noted.", "Blue.")
    history = agent.invoke(ask("I like blue."), THREAD)["messages"]
    agent.invoke({"messages": [*history, "Which?"]}, {"configurable": {"thread_id": "next"}})
    assert stored("next") == ["user", "assistant"] * 2


def run_in(agent, session, *messages):
    thread = {"configurable": {"thread_id": session}}
    return agent.invoke({"messages": list(messages)}, thread)["messages"]


@pytest.mark.parametrize("destination", ["first", "new"])
@pytest.mark.parametrize("hide", ["delete_session", "set_private"])
def test_a_list_carries_nothing_out_of_an_erased_or_private_session(
    build, service, user_name, stored, hide, destination
):
    model, agent = build("Where to?", "Lupus is hard.", "Rest.")
    history = run_in(agent, "first", "Plan my trip") if destination == "first" else []
    history = run_in(agent, "second", *history, "I have lupus.")
    getattr(service, hide)(user_name, "second")
    run_in(agent, destination, *history, "What now?")
    assert "lupus" not in sent(model.calls[-1]).lower()
    assert stored(destination) == ["user", "assistant"] * (2 if destination == "first" else 1)


def test_an_erased_question_can_be_asked_anew_behind_examples(build, service, user_name):
    model, agent = build("Peanuts.", "Still peanuts.")
    for _ in range(2):
        run_in(agent, "chat", ("user", "2+2?"), ("ai", "4"), ("user", QUESTION))
        service.delete_session(user_name, "chat")
    assert QUESTION in model.calls[1][-1].text


def test_attachments_and_system_blocks_reach_the_model(build):
    marked = {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}
    model, agent = build("ok", system_prompt=SystemMessage([marked]))
    image = {"type": "image", "url": "https://example.com/a.png"}
    file = {"type": "file", "url": "https://example.com/a.pdf", "mime_type": "application/pdf"}
    agent.invoke(ask(["Look", image, file]), THREAD)

    system, question = model.calls[0]
    assert system.content[0] == marked
    assert "Premium" in system.text
    assert [each["url"] for each in question.content_blocks if "url" in each] == [
        image["url"],
        file["url"],
    ]


def test_a_providers_own_tools_and_an_empty_reply_pass(build, stored):
    own = [{"type": "web_search_20250305", "name": "web_search"}, {"google_search": {}}]
    model, agent = build(AIMessage([THINKING]), "ok", tools=own)
    agent.invoke(ask(QUESTION), THREAD)
    agent.invoke(ask("Hello?"), THREAD)
    assert stored() == ["user", "assistant"] * 2
    assert QUESTION in sent(model.calls[1])


def test_a_run_that_waited_for_approval_goes_on(service, user_name, stored):
    model = ScriptedModel(replies=[calls("stock", [THINKING], item="tea"), "ok"])
    middleware = [
        MemoryMiddleware(service, user=user_name),
        HumanInTheLoopMiddleware({"stock": True}),
    ]
    agent = create_agent(model, [stock], middleware=middleware, checkpointer=InMemorySaver())
    agent.invoke(ask(QUESTION), THREAD)
    list(agent.stream(Command(resume={"decisions": [{"type": "approve"}]}), THREAD))
    assert model.calls[1][-2].content == [THINKING]
    assert stored() == ["user", "assistant", "tool", "assistant"]


def test_one_agent_serves_many_users(service, user_name):
    model = ScriptedModel(replies=["ok", "ok"])
    middleware = MemoryMiddleware(
        service, user=lambda runtime: runtime.context["user"], session="s"
    )
    agent = create_agent(model, middleware=[middleware], context_schema=dict)
    for user in (user_name, f"other-{user_name}"):
        agent.invoke(ask(QUESTION), context={"user": user})
    assert ["peanuts" in sent(call) for call in model.calls] == [True, False]
