"""Middleware for LangChain's `create_agent`. Needs `memsvc[langchain]`."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from typing import Any, Unpack, cast

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
    convert_to_openai_messages,
)
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.config import get_config
from langgraph.runtime import Runtime

from memsvc.client import Client, ContextOptions
from memsvc.client.replies import Json
from memsvc.integrations.agent_memory import (
    CACHE_POINT,
    HASH_KEY,
    AgentMemory,
    Prompt,
    openai_usage,
    text_of,
    with_id,
)

Name = str | Callable[[Runtime[Any]], str]

_CACHE_MARKERS = 4
"""The most that Anthropic takes in one request."""


def _thread_id(_: Runtime[Any]) -> str:
    thread_id = get_config().get("configurable", {}).get("thread_id")
    if thread_id is None:
        raise ValueError("Give MemoryMiddleware a `session`, or the run a `thread_id`.")
    return str(thread_id)


class MemoryMiddleware(AgentMiddleware[AgentState[Any], Any, Any]):
    """Stores each turn, and gives the model memsvc's context in place of the agent's history.

    `user` and `session` are ids, or functions from the runtime to an id.
    """

    def __init__(
        self,
        client: Client,
        *,
        user: Name,
        session: Name = _thread_id,
        **options: Unpack[ContextOptions],
    ) -> None:
        self._client = client
        self._names = user, session
        self._options = options

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        call = _ModelCall(self._memory(request.runtime), request)
        return call.record(handler(call.request))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        call = await asyncio.to_thread(_ModelCall, self._memory(request.runtime), request)
        return await asyncio.to_thread(call.record, await handler(call.request))

    def after_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> None:
        self._memory(runtime).finish(state["messages"])

    async def aafter_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> None:
        await asyncio.to_thread(self.after_agent, state, runtime)

    def _memory(self, runtime: Runtime[Any]) -> AgentMemory[BaseMessage]:
        user, session = (name(runtime) if callable(name) else name for name in self._names)
        return AgentMemory(self._client, user, session, self._options, _to_openai, _prompt_hash_of)


class _ModelCall:
    def __init__(self, memory: AgentMemory[BaseMessage], request: ModelRequest[Any]) -> None:
        systems = [
            each
            for each in (request.system_message, *request.messages)
            if isinstance(each, SystemMessage)
        ]
        tools = [t if isinstance(t, dict) else convert_to_openai_tool(t) for t in request.tools]
        system = "\n\n".join(each.text for each in systems)
        self._memory = memory
        # Other models refuse Anthropic's cache markers.
        is_claude = str(getattr(request.model, "_llm_type", "")).startswith("anthropic")
        cache = is_claude and memory.options.get("cache_ttl") != "off"
        self._prompt = prompt = memory.prepare(request.messages, system, tools, cache=cache)
        if prompt.facts:
            systems.append(SystemMessage(prompt.facts))
        markers = _Markers(request, memory.options.get("cache_ttl"), enabled=cache)
        messages = _to_messages(prompt, request.messages, markers)
        settings = request.model_settings
        self.request = request.override(
            messages=messages,
            # In the settings, a marker stands for the end of the request.
            model_settings=markers.mark(settings) if prompt.in_tool_loop else settings,
            system_message=markers.mark_end(_merged(systems)) if systems else None,
        )

    def record(self, response: ModelResponse[Any]) -> ModelResponse[Any]:
        reply = response.result[0]
        if isinstance(reply, AIMessage):
            reply.id = reply.id or str(uuid.uuid4())
            used = reply.usage_metadata
            usage = openai_usage(used["input_tokens"], used["output_tokens"]) if used else None
            reply.response_metadata[HASH_KEY] = self._memory.add_reply(self._prompt, reply, usage)
        return response


class _Markers:
    """Hands out the cache markers that the app's own leave free."""

    def __init__(self, request: ModelRequest[Any], ttl: str | None, *, enabled: bool) -> None:
        holders = [
            request.model_settings,
            *(each if isinstance(each, dict) else each.extras or {} for each in request.tools),
            *(_blocks(request.system_message) if request.system_message else ()),
        ]
        own = [each["cache_control"] for each in holders if "cache_control" in each]
        self._free = _CACHE_MARKERS - len(own) if enabled else 0
        # A longer life may not follow a shorter one, so the app's own choice is taken over.
        self._marker = own[0] if own else {"type": "ephemeral", "ttl": ttl or "5m"}

    def mark(self, block: Json) -> Json:
        self._free -= 1
        return {"cache_control": self._marker} | block if self._free >= 0 else block

    def mark_end(self, message: SystemMessage) -> SystemMessage:
        if self._free <= 0 or not message.content:
            return message
        *rest, last = _blocks(message)
        return SystemMessage([*rest, self.mark(last)])


def _prompt_hash_of(message: BaseMessage) -> str | None:
    return message.response_metadata.get(HASH_KEY)


def _to_openai(message: BaseMessage) -> list[Json]:
    if isinstance(message, SystemMessage):
        return []
    body = convert_to_openai_messages(message.model_copy(update={"content": message.text}))
    if isinstance(message, HumanMessage) and isinstance(message.content, list):
        body["content"] = [_to_part(block) for block in message.content]
    return [with_id(body, message.id)]


def _to_part(block: str | Json) -> Json:
    try:
        converted = convert_to_openai_messages(HumanMessage([block]), text_format="block")
    except ValueError:
        # OpenAI has no such part (a PDF by its URL, say). memsvc keeps unknown ones as they are.
        return {"type": "langchain", "content": block}
    return cast(Json, converted["content"][0])


def _to_message(body: Json, markers: _Markers) -> BaseMessage:
    if isinstance(parts := body.get("content"), list):
        blocks: list[Json] = []
        for part in parts:
            if part is CACHE_POINT:
                blocks[-1] = markers.mark(blocks[-1])
            else:
                blocks.append(part["content"] if part["type"] == "langchain" else part)
        body = body | {"content": blocks}
    return convert_to_messages([body])[0]


def _blocks(message: BaseMessage) -> list[Json]:
    content = [message.content] if isinstance(message.content, str) else message.content
    return [{"type": "text", "text": each} if isinstance(each, str) else each for each in content]


def _merged(systems: list[SystemMessage]) -> SystemMessage:
    """One message, in which blocks keep their cache markers."""
    if all(isinstance(each.content, str) for each in systems):
        return SystemMessage("\n\n".join(each.text for each in systems))
    return SystemMessage([block for each in systems for block in _blocks(each)])


def _to_messages(
    prompt: Prompt[BaseMessage], history: list[AnyMessage], markers: _Markers
) -> list[AnyMessage]:
    """A result that memsvc left whole is the agent's own, with its images and its status."""
    results = {
        (each.tool_call_id, str(each.text)): each
        for each in history
        if isinstance(each, ToolMessage)
    }
    return [
        cast(
            AnyMessage,
            own
            or results.get((body.get("tool_call_id", ""), text_of(body)))
            or _to_message(body, markers),
        )
        for body, own in prompt.messages
    ]
