"""Claude's prompt cache through the adapters, beside the plain client."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from memsvc.integrations.langchain import MemoryMiddleware
from memsvc.integrations.pydantic_ai import MemoryCapability
from tests.standins import MODEL, Provider, tool_use
from tests.support.clients import connect

SYSTEM = "You help the customers of a tea shop. " * 100
QUESTIONS = [
    f"Does blend {n} hold what I am allergic to? " + "Label text. " * 200 for n in range(3)
]
TOOL = {"name": "stock", "description": "Counts.", "input_schema": {"type": "object"}}


def stock() -> str:
    """Counts."""
    return "Three are left. " * 100


def plain(service, user, provider):
    for turn in QUESTIONS:
        while turn:
            context = service.context(user, "chat", turn, system=SYSTEM, tools=[TOOL])
            reply = provider.send(context.request)
            service.add_reply(context, reply)
            call = reply["content"][-1]
            result = {"type": "tool_result", "tool_use_id": call.get("id"), "content": stock()}
            turn = call["type"] == "tool_use" and {"role": "user", "content": [result]}


def langchain(service, user, provider, *others, **options):
    model = ChatAnthropic(model=MODEL, base_url=provider.url, api_key="stand-in", max_tokens=99)
    middleware = [MemoryMiddleware(service, user=user, session="chat", **options), *others]
    agent = create_agent(model, [stock], system_prompt=SYSTEM, middleware=middleware)
    for question in QUESTIONS:
        agent.invoke({"messages": question})


def pydantic_ai(service, user, provider, **options):
    async def converse():
        claude = AnthropicProvider(base_url=provider.url, api_key="stand-in")
        memory = MemoryCapability(service, user=user, session="chat", **options)
        model = AnthropicModel(MODEL, provider=claude, settings={"max_tokens": 99})
        async with Agent(model, instructions=SYSTEM, tools=[stock], capabilities=[memory]) as agent:
            for question in QUESTIONS:
                await agent.run(question)

    asyncio.run(converse())


def bills(server, user, converse, *others, rounds=2, **options):
    service = connect(server)
    service.pin(user, "plan", "Premium")
    service.add(user, "old", "I am allergic to peanuts.")
    server.wait_for_jobs(user)
    with Provider() as provider:
        loop = [[tool_use("stock")] for _ in range(rounds)]
        provider.script("No.", *loop, "Yes.")
        converse(service, user, provider, *others, **options)
    assert provider.rejections == []
    assert "peanuts" in repr(provider.requests[1])
    return provider.messages.bills


@pytest.mark.parametrize("adapter", [langchain, pydantic_ai])
def test_an_adapter_reads_the_cache_as_the_plain_client_does(server, user_name, adapter):
    expected = [bill.read for bill in bills(server, f"plain-{user_name}", plain)]
    assert len(expected) == 5 and all(expected[1:])
    read = [bill.read for bill in bills(server, user_name, adapter)]
    assert read == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("adapter", [langchain, pydantic_ai])
def test_caching_can_be_turned_off(server, user_name, adapter):
    assert not any(bill.written for bill in bills(server, user_name, adapter, cache_ttl="off"))


@pytest.mark.parametrize("adapter", [langchain, pydantic_ai])
def test_the_turn_after_a_long_tool_loop_reads_the_cache(server, user_name, adapter):
    _, asked, *_, last = bills(server, user_name, adapter, rounds=11)
    assert last.read >= asked.read + asked.written


def test_langchains_own_caching_middleware_may_stay(server, user_name):
    assert bills(server, user_name, langchain, AnthropicPromptCachingMiddleware())[-1].read
