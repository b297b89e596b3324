"""Takes a provider's request apart into what a context needs, and puts it together again."""

import re
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from memsvc.errors import InvalidInput
from memsvc.llm import fields
from memsvc.llm.formats import Format, read_message
from memsvc.llm.messages import Json, Text, Thinking

# With these the provider keeps the conversation, or the answer, where memsvc cannot see it.
_KEPT_BY_PROVIDER = ("conversation", "background", "thread")
_REPLACED = ("messages", "input", "system", "instructions", "previous_response_id", "cache_control")


@dataclass(slots=True)
class ModelRequest:
    format: Format
    body: Json
    history: list[Json]
    system: list[Json] = field(default_factory=list)
    """Text blocks, from the request's own field and from the system messages that open it."""
    opening: list[Json] = field(default_factory=list)
    """Those messages."""
    prefill: Json | None = None
    """A reply at the end of the history, which the model is to continue."""

    @property
    def history_field(self) -> str:
        return "input" if self.format == "openai-responses" else "messages"

    def context_fields(self) -> Json:
        """What the request says about its context, in the fields of the context route."""
        asked = {"format": self.format, "system": self.system, "tools": self.body.get("tools")}
        if self.format == "anthropic":
            # memsvc places the markers in the messages, with the life that the client wants.
            if self.history and _wants_long_cache([self.body, *_blocks(self.history[-1])]):
                asked["cache_ttl"] = "1h"
            if compaction := fields.optional(self.body, "compaction", dict):
                asked["compaction"] = {"mode": "on_demand"} | fields.only(
                    compaction, "instructions"
                )
        return asked

    def with_context(self, assembled: Json) -> Json:
        """The client's own parameters, around the prompt that memsvc assembled."""
        own = {key: value for key, value in self.body.items() if key not in _REPLACED}
        body = fields.without(assembled, "betas") | own | fields.only(assembled, "tools")
        messages = body[self.history_field]
        if self.opening and self.format == "openai" and messages[0]["role"] == "system":
            messages[0]["role"] = self.opening[0]["role"]
        if self.prefill:
            messages.append(self.prefill)
        return body

    def as_stored(self, reply: Json) -> Json:
        """The reply as later requests can send it, with the text that it continues."""
        begun = self.prefill and read_message(self.format, self.prefill).words
        if self.format == "openai-responses":
            output = [{"role": "assistant", "content": begun}] if begun else []
            # OpenAI refuses reasoning that it did not keep, unless that holds its own content.
            kept = self.body.get("store") is not False
            for item in reply["output"]:
                if kept or item.get("type") != "reasoning" or item.get("encrypted_content"):
                    output.append(item)
            return reply | {"output": output}
        if not begun:
            return reply
        if not isinstance(content := reply.get("content") or "", list):
            return reply | {"content": begun + content}
        if content[0]["type"] == "text":
            begun, content = begun + content[0]["text"], content[1:]
        return reply | {"content": [{"type": "text", "text": begun}, *content]}

    def own_name(self, context_field: str) -> str:
        """A field of the context's request, by the name that it has in the client's."""
        shift = len(self.opening) - bool(self.body.get("previous_response_id"))
        return re.sub(
            r"^messages\.(\d+)",
            lambda at: f"{self.history_field}.{int(at[1]) + shift}",
            context_field,
        )


def read_request(format: Format, body: Json) -> ModelRequest:
    for name in _KEPT_BY_PROVIDER:
        if body.get(name):
            raise InvalidInput(name, "works only without memory: send `X-Memsvc-Memory: off`")
    request = ModelRequest(format, body, [])
    if isinstance(text := body.get("input"), str) and format == "openai-responses":
        messages = [{"role": "user", "content": text}]
    else:
        messages = fields.each(body, request.history_field, lambda message: message)
    if format == "anthropic":
        system = body.get("system") or []
        request.system = _blocks({"content": system})
    else:
        request.opening = list(
            takewhile(lambda m: m.get("role") in ("system", "developer"), messages)
        )
        texts = [fields.optional(body, "instructions", str)]
        texts += (read_message(format, message).words for message in request.opening)
        request.system = [{"type": "text", "text": text} for text in texts if text]
    request.history = messages[len(request.opening) :]
    if request.history and not body.get("compaction") and _is_prefill(format, request.history[-1]):
        request.prefill = request.history.pop()
    return request


def _is_prefill(format: Format, body: Json) -> bool:
    if body.get("role") != "assistant":
        return False
    message = read_message(format, body)
    return all(isinstance(block, Text | Thinking) for block in message.blocks)


def _blocks(message: Json) -> list[Any]:
    content = message.get("content")
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def _wants_long_cache(holders: list[Any]) -> bool:
    for holder in holders:
        match holder:
            case {"cache_control": {"ttl": "1h"}}:
                return True
    return False
