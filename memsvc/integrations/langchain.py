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
from memsvc.integrations.conversation import (
    MARK,
    Conversation,
    Prompt,
    identified,
    openai_usage,
    text_of,
)

Name = str | Callable[[Runtime[Any]], str]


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
        call = _ModelCall(self._conversation(request.runtime), request)
        return call.record(handler(call.request))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        call = await asyncio.to_thread(_ModelCall, self._conversation(request.runtime), request)
        return await asyncio.to_thread(call.record, await handler(call.request))

    def after_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> None:
        self._conversation(runtime).finish(state["messages"])

    async def aafter_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> None:
        await asyncio.to_thread(self.after_agent, state, runtime)

    def _conversation(self, runtime: Runtime[Any]) -> Conversation[BaseMessage]:
        user, session = (name(runtime) if callable(name) else name for name in self._names)
        return Conversation(self._client, user, session, self._options, _Dialect())


class _ModelCall:
    def __init__(self, conversation: Conversation[BaseMessage], request: ModelRequest[Any]) -> None:
        systems = [
            each
            for each in (request.system_message, *request.messages)
            if isinstance(each, SystemMessage)
        ]
        tools = [t if isinstance(t, dict) else convert_to_openai_tool(t) for t in request.tools]
        system = "\n\n".join(each.text for each in systems)
        self._conversation = conversation
        self._prompt = prompt = conversation.prepare(request.messages, system, tools)
        if prompt.facts:
            systems.append(SystemMessage(prompt.facts))
        self.request = request.override(
            system_message=_merged(systems), messages=_restored(prompt, request.messages)
        )

    def record(self, response: ModelResponse[Any]) -> ModelResponse[Any]:
        reply = response.result[0]
        if isinstance(reply, AIMessage):
            reply.id = reply.id or str(uuid.uuid4())
            used = reply.usage_metadata
            usage = openai_usage(used["input_tokens"], used["output_tokens"]) if used else None
            reply.response_metadata[MARK] = self._conversation.add_reply(self._prompt, reply, usage)
        return response


class _Dialect:
    def is_reply(self, message: BaseMessage) -> bool:
        return isinstance(message, AIMessage)

    def seal_of(self, message: BaseMessage) -> str | None:
        return message.response_metadata.get(MARK)

    def to_openai(self, message: BaseMessage) -> list[Json]:
        if isinstance(message, SystemMessage):
            return []
        body = convert_to_openai_messages(message.model_copy(update={"content": message.text}))
        if isinstance(message, HumanMessage) and isinstance(message.content, list):
            body["content"] = [_to_part(block) for block in message.content]
        return [identified(body, message.id)]


def _to_part(block: str | Json) -> Json:
    try:
        converted = convert_to_openai_messages(HumanMessage([block]), text_format="block")
    except ValueError:
        # OpenAI has no such part (a PDF by its URL, say). memsvc keeps unknown ones as they are.
        return {"type": "langchain", "content": block}
    return cast(Json, converted["content"][0])


def _to_message(body: Json) -> BaseMessage:
    if isinstance(parts := body.get("content"), list):
        blocks = [part["content"] if part["type"] == "langchain" else part for part in parts]
        body = body | {"content": blocks}
    return convert_to_messages([body])[0]


def _merged(systems: list[SystemMessage]) -> SystemMessage | None:
    """One message, in which blocks keep their cache markers."""
    if all(isinstance(each.content, str) for each in systems):
        return SystemMessage("\n\n".join(each.text for each in systems)) if systems else None
    return SystemMessage(
        [
            block
            for each in systems
            for block in (
                [{"type": "text", "text": each.content}]
                if isinstance(each.content, str)
                else each.content
            )
        ]
    )


def _restored(prompt: Prompt[BaseMessage], history: list[AnyMessage]) -> list[AnyMessage]:
    """A result that memsvc left whole is the agent's own, with its images and its status."""
    results = {
        (each.tool_call_id, str(each.text)): each
        for each in history
        if isinstance(each, ToolMessage)
    }
    return [
        cast(
            AnyMessage,
            sealed
            or results.get((body.get("tool_call_id", ""), text_of(body)))
            or _to_message(body),
        )
        for body, sealed in prompt.messages
    ]
