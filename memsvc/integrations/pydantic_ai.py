"""A capability for pydantic-ai agents. Needs `memsvc[pydantic-ai]`."""

import asyncio
import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self, Unpack

from pydantic_ai import AgentRunResult, RunContext
from pydantic_ai.capabilities import AbstractCapability, WrapModelRequestHandler
from pydantic_ai.messages import (
    CachePoint,
    InstructionPart,
    ModelMessage,
    ModelResponse,
    SystemPromptPart,
)
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.tools import ToolDefinition

from memsvc.client import Client, ContextOptions
from memsvc.client.replies import Json
from memsvc.integrations.agent_memory import HASH_KEY, AgentMemory, Prompt, openai_usage
from memsvc.integrations.pydantic_ai_messages import prompt_hash_of, to_messages, to_openai

Name = str | Callable[[RunContext[Any]], str]

_CACHE_SETTINGS = ("cache", "anthropic_cache", "anthropic_cache_messages")


class MemoryCapability(AbstractCapability[Any]):
    """Stores each turn, and gives the model memsvc's context in place of the run's history.

    `user` and `session` are ids, or functions from the run's context to an id.
    """

    def __init__(
        self, client: Client, *, user: Name, session: Name, **options: Unpack[ContextOptions]
    ) -> None:
        self._client = client
        self._names = user, session
        self._options = options
        self._prompt: Prompt[ModelMessage] | None = None

    @classmethod
    def get_serialization_name(cls) -> None:
        """An agent spec cannot hold a client."""

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        # Runs of one agent overlap, and each has a prompt of its own.
        return copy.copy(self)

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        history, parameters = request_context.messages, request_context.model_request_parameters
        instructions = parameters.instruction_parts or []
        prompts = [p for each in history for p in each.parts if isinstance(p, SystemPromptPart)]
        system = "\n\n".join([*(p.content for p in prompts), *(p.content for p in instructions)])
        tools = [_to_tool(each) for each in (*parameters.function_tools, *parameters.output_tools)]
        model, ttl = request_context.model, self._options.get("cache_ttl")
        cache = "claude" in model.model_name.lower() and ttl != "off"
        prepare = self._memory(ctx).prepare
        self._prompt = prompt = await asyncio.to_thread(
            prepare, history, system, tools, cache=cache
        )
        if prompt.facts:
            facts = InstructionPart(prompt.facts, dynamic=True)
            parameters = replace(parameters, instruction_parts=[*instructions, facts])
        settings: Any = {**(model.settings or {}), **(request_context.model_settings or {})}
        # A longer life may not follow a shorter one, so the app's own choice is taken over.
        own = [settings.get(name) for name in _CACHE_SETTINGS]
        point = CachePoint(ttl="1h" if "1h" in repr([ttl, *own]) else "5m")
        if cache:
            # Outside a tool loop the request ends with snippets, which are never read again.
            settings.setdefault("cache", {"retention": point.ttl, "messages": prompt.in_tool_loop})
        return replace(
            request_context,
            messages=to_messages(prompt, history, point),
            model_request_parameters=parameters,
            model_settings=settings if cache else request_context.model_settings,
        )

    async def wrap_model_request(
        self,
        ctx: RunContext[Any],
        *,
        request_context: ModelRequestContext,
        handler: WrapModelRequestHandler,
    ) -> ModelResponse:
        self._prompt = None
        response = await handler(request_context)
        if self._prompt:
            usage = openai_usage(response.usage.input_tokens, response.usage.output_tokens)
            add_reply = self._memory(ctx).add_reply
            prompt_hash = await asyncio.to_thread(add_reply, self._prompt, response, usage)
            response.metadata = (response.metadata or {}) | {HASH_KEY: prompt_hash}
        return response

    async def after_run(
        self, ctx: RunContext[Any], *, result: AgentRunResult[Any]
    ) -> AgentRunResult[Any]:
        await asyncio.to_thread(self._memory(ctx).finish, result.all_messages())
        return result

    def _memory(self, ctx: RunContext[Any]) -> AgentMemory[ModelMessage]:
        user, session = (name(ctx) if callable(name) else name for name in self._names)
        return AgentMemory(self._client, user, session, self._options, to_openai, prompt_hash_of)


def _to_tool(tool: ToolDefinition) -> Json:
    function = {
        "name": tool.name,
        "description": tool.description or "",
        "parameters": tool.parameters_json_schema,
    }
    return {"type": "function", "function": function}
