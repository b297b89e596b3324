"""Rebuilds a model's reply from its answer, whole or streamed, as the message to store.

A stream may stop at any event. Its text is then kept as far as it came, and an unfinished tool
call is left out, since no provider would take it back.
"""

import json
from abc import ABC, abstractmethod
from typing import Any

from memsvc.llm import fields
from memsvc.llm.formats import Format
from memsvc.llm.messages import Json

# Some servers repeat these in every delta. Other strings come in pieces.
_WHOLE_FIELDS = ("role", "id", "type", "name", "format", "signature", "thought_signature")


class Reply(ABC):
    def __init__(self) -> None:
        self.answer: Json = {}
        """In the form of an answer that was not streamed."""

    @abstractmethod
    def add(self, data: str) -> bool:
        """Takes in one event's data, and says whether that was the last."""

    @abstractmethod
    def message(self) -> Json: ...


class ChatReply(Reply):
    def add(self, data: str) -> bool:
        if data.startswith("[DONE]"):
            return True
        chunk = json.loads(data)
        self.answer |= fields.only(chunk, "usage")
        [choice] = self.answer.setdefault("choices", [{"message": {}}])
        for each in chunk.get("choices") or ():
            if not each.get("index"):
                _merge(choice["message"], each.get("delta") or {})
                choice |= fields.only(each, "finish_reason")
        return False

    def message(self) -> Json:
        choice = self.answer["choices"][0]
        said = fields.without(choice["message"], "id", "tool_calls")
        message = {"role": "assistant"} | {key: value for key, value in said.items() if value != []}
        calls = [
            fields.without(call, "index")
            for call in choice["message"].get("tool_calls") or ()
            if choice.get("finish_reason") or _is_json(call.get("function", {}).get("arguments"))
        ]
        return message | ({"tool_calls": calls} if calls else {})


class AnthropicReply(Reply):
    def __init__(self) -> None:
        super().__init__()
        self._open: Json = {}

    def add(self, data: str) -> bool:
        event = json.loads(data)
        match event.get("type"):
            case "message_start":
                self.answer = event["message"]
            case "content_block_start":
                self._open = event["content_block"]
                if self._open["type"] == "text":
                    self.answer["content"].append(self._open)
            case "content_block_delta":
                delta = fields.without(event["delta"], "type")
                _merge(
                    self._open, {"citations": [delta["citation"]]} if "citation" in delta else delta
                )
            case "content_block_stop" if self._open["type"] != "text":
                arguments = self._open.pop("partial_json", "")
                if not event.get("incomplete") and _is_json(arguments or "{}"):
                    given = {"input": json.loads(arguments)} if arguments else {}
                    self.answer["content"].append(self._open | given)
            case "message_delta":
                usage = self.answer.get("usage", {}) | fields.without(event.get("usage") or {})
                self.answer |= event["delta"] | fields.only(event, "context_management")
                self.answer["usage"] = usage
        return bool(event.get("type") == "message_stop")

    def message(self) -> Json:
        kept = ("role", "content", "stop_reason", "container", "context_management")
        return fields.only(self.answer, *kept)


class ResponsesReply(Reply):
    def __init__(self) -> None:
        super().__init__()
        self._items: dict[int, Json] = {}

    def add(self, data: str) -> bool:
        event = json.loads(data)
        match kind := event.get("type"):
            case "response.output_text.delta":
                item = self._items.setdefault(event["output_index"], {"role": "assistant"})
                _merge(item, {"content": event["delta"]})
            case "response.output_item.done":
                self._items[event["output_index"]] = event["item"]
        self.answer = event.get("response") or self.answer
        return kind in ("response.completed", "response.incomplete", "response.failed")

    def message(self) -> Json:
        output = self.answer.get("output") or list(self._items.values())
        # A later call may name this id in place of sending the history.
        metadata = {"response_id": self.answer.get("id")}
        return {"object": "response", "output": output, "metadata": metadata}


READERS: dict[Format, type[Reply]] = {
    "anthropic": AnthropicReply,
    "openai": ChatReply,
    "openai-responses": ResponsesReply,
}


def _merge(whole: Json, delta: Json) -> None:
    for key, value in fields.without(delta).items():
        known = whole.get(key)
        if isinstance(value, dict) and isinstance(known, dict):
            _merge(known, value)
        elif isinstance(value, list):
            whole[key] = known = known or []
            for item in value:
                if begun := next((each for each in known[::-1] if _continues(each, item)), None):
                    _merge(begun, item)
                else:
                    known.append(item)
        elif isinstance(value, str) and isinstance(known, str) and key not in _WHOLE_FIELDS:
            whole[key] = known + value
        else:
            whole[key] = value or known or value


def _continues(begun: Any, item: Any) -> bool:
    """Gemini gives all of its calls one index, so the id and the type must agree too."""
    return (
        isinstance(item, dict)
        and "index" in item
        and item["index"] == begun.get("index")
        and all(item.get(key) in (None, "", begun.get(key)) for key in ("id", "type"))
    )


def _is_json(text: str | None) -> bool:
    try:
        json.loads(text or "")
    except ValueError:
        return False
    return True
