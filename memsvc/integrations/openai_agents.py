"""A session for the OpenAI Agents SDK. Needs `memsvc[openai-agents]`."""

import asyncio
import re
from typing import Any, NamedTuple, Unpack, cast

from agents import Agent, FunctionTool, RunConfig, SessionSettings, TResponseInputItem
from agents.run_config import CallModelData, ModelInputData

from memsvc.client import Client, ContextOptions, Message
from memsvc.client.replies import Json

# Other models than OpenAI's own give all their items one stand-in id.
_UNIQUE_ID = re.compile(r"[a-z]+_[0-9A-Za-z]{16,}")
_OWN_ID = "openai_agents_id"
_HISTORY_ITEMS = 100
_COMPARED_ITEMS = 20


class _Asked(NamedTuple):
    """A model call whose reply is not stored yet."""

    agent: Agent[Any]
    context_id: str | None


class MemorySession:
    """Keeps a run's items in memsvc. With `run_config()`, the model gets memsvc's context."""

    session_settings: SessionSettings | None = None

    def __init__(
        self, client: Client, *, user: str, session: str, **options: Unpack[ContextOptions]
    ) -> None:
        self.session_id = session
        self._client = client
        self._user = user
        self._options = options
        self._asked: _Asked | None = None
        self._popped: set[str] = set()

    def run_config(self, **settings: Any) -> RunConfig:
        """A `RunConfig` with the input filter. It spares each run reading the whole session."""
        settings.setdefault("session_settings", SessionSettings(limit=_HISTORY_ITEMS))
        return RunConfig(call_model_input_filter=self.input_filter, **settings)

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        return [_to_item(each) for each in reversed(await self._newest(limit))]

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        if not items:
            return
        bodies = cast(list[Json], items)
        asked, self._asked = self._asked, None
        answers = any(body.get("role") != "user" for body in bodies)
        await asyncio.to_thread(
            self._client.add,
            self._user,
            self.session_id,
            [self._to_message(body) for body in bodies],
            format="openai-responses",
            context_id=asked.context_id if asked and answers else None,
        )

    async def pop_item(self) -> TResponseInputItem | None:
        for message in await self._newest(1):
            await asyncio.to_thread(
                self._client.delete_message, self._user, self.session_id, message.id
            )
            self._popped.add(message.id)
            self._asked = None
            return _to_item(message)
        return None

    async def clear_session(self) -> None:
        await asyncio.to_thread(self._client.delete_session, self._user, self.session_id)

    async def input_filter(self, call: CallModelData[Any]) -> ModelInputData:
        """For `RunConfig.call_model_input_filter`."""
        given = call.model_data
        if not await self._is_own(call):
            return given
        context = await asyncio.to_thread(
            self._client.context,
            self._user,
            self.session_id,
            format="openai-responses",
            system=given.instructions,
            tools=[_to_tool(tool) for tool in call.agent.tools if isinstance(tool, FunctionTool)],
            **self._options,
        )
        self._asked = _Asked(call.agent, context.context_id)
        items = _with_provider_data(context.request["input"], cast(list[Json], given.input))
        return ModelInputData(items, context.request.get("instructions"))

    async def _is_own(self, call: CallModelData[Any]) -> bool:
        """Whether the call's input ends as the session does.

        An agent that runs as a tool inherits the filter but not the session, and a handoff may
        have left items out on purpose. Neither must be given the session's context.
        """
        if self._asked and self._asked.agent is not call.agent:
            return False
        items = cast(list[Json], call.model_data.input)
        stored = await self._newest(min(len(items), _COMPARED_ITEMS))
        for item, message in zip(reversed(items), stored, strict=False):
            if _essence(item) != _essence(message.body):
                return False
            if item.get("role") == "user":
                break
        return bool(stored)

    async def _newest(self, limit: int | None) -> list[Message]:
        listed = self._client.messages(self._user, self.session_id, order="newest", limit=limit)
        return await asyncio.to_thread(list, listed)

    def _to_message(self, item: Json) -> Json:
        own_id = item.get("id")
        if own_id and _UNIQUE_ID.fullmatch(own_id) and own_id not in self._popped:
            return item
        return item | {"id": None, "metadata": {_OWN_ID: own_id}}


def _to_item(message: Message) -> TResponseInputItem:
    own_id = (message.metadata or {}).get(_OWN_ID, message.id)
    return cast(TResponseInputItem, message.body | ({"id": own_id} if own_id else {}))


def _essence(item: Json) -> list[Any]:
    return [item.get(key) for key in ("role", "content", "call_id", "output")]


def _with_provider_data(items: list[Json], given: list[Json]) -> list[TResponseInputItem]:
    """Put back the SDK's own notes, in which other providers' thinking signatures travel."""

    def key(item: Json) -> tuple[Any, Any]:
        return item.get("type"), item.get("call_id") or item.get("encrypted_content")

    notes = {key(item): item.get("provider_data") for item in given if key(item)[1]}
    noted = [
        item | {"provider_data": note} if (note := notes.get(key(item))) else item for item in items
    ]
    return cast(list[TResponseInputItem], noted)


def _to_tool(tool: FunctionTool) -> Json:
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.params_json_schema,
    }
