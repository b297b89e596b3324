"""Anthropic's Messages API."""

import json
import re
from typing import Any, ClassVar

from memsvc.gateway.providers.base import ModelCall, Provider, is_json, merge_delta
from memsvc.llm import fields
from memsvc.llm.messages import Json


class MessagesCall(ModelCall):
    format = "anthropic"
    media = re.compile('"type":"(image|document)"')
    replaced_fields = ("system",)
    _open: Json
    """The block that the stream is writing."""

    def read(self) -> tuple[list[Json], list[Json]]:
        return _blocks(self.body.get("system") or []), fields.objects(self.body, "messages")

    def ends_in_prefill(self) -> bool:
        return not self.body.get("compaction") and super().ends_in_prefill()

    def context_fields(self) -> Json:
        asked = super().context_fields()
        # memsvc places the markers in the messages, with the life that the client wants.
        for holder in [self.body, *_blocks(self.history[-1].get("content"))]:
            match holder:
                case {"cache_control": {"ttl": "1h"}}:
                    asked["cache_ttl"] = "1h"
        if compaction := fields.optional(self.body, "compaction", dict):
            asked["compaction"] = {"mode": "on_demand"} | fields.only(compaction, "instructions")
        return asked

    def add_event(self, data: str) -> bool:
        event = json.loads(data)
        match event.get("type"):
            case "message_start":
                self.answer = event["message"]
            case "content_block_start":
                self._open = event["content_block"]
                if self._open["type"] == "text":
                    self.answer["content"].append(self._open)
            case "content_block_delta" if "citation" in event["delta"]:
                merge_delta(self._open, {"citations": [event["delta"]["citation"]]})
            case "content_block_delta":
                merge_delta(self._open, fields.without(event["delta"], "type"))
            case "content_block_stop" if self._open["type"] != "text":
                arguments = self._open.pop("partial_json", "")
                if not event.get("incomplete") and is_json(arguments or "{}"):
                    given = {"input": json.loads(arguments)} if arguments else {}
                    self.answer["content"].append(self._open | given)
            case "message_delta":
                usage = self.answer.get("usage", {}) | fields.without(event.get("usage") or {})
                self.answer |= event["delta"] | fields.only(event, "context_management")
                self.answer["usage"] = usage
        return bool(event.get("type") == "message_stop")

    def reply(self) -> Json:
        kept = ("role", "content", "stop_reason", "container", "context_management")
        return self.after_prefill(fields.only(self.answer, *kept))


class CountingCall(MessagesCall):
    only_counts = True


class AnthropicProvider(Provider):
    name = "anthropic"
    base_path = "/anthropic"
    beta_header = "anthropic-beta"
    routes: ClassVar = {
        "/anthropic/v1/messages": MessagesCall,
        "/anthropic/v1/messages/count_tokens": CountingCall,
    }

    def headers(self, key: str | None) -> dict[str, str]:
        # Older versions of the API read the key from `x-api-key`.
        keys = {"authorization": f"Bearer {key}", "x-api-key": key} if key else {}
        return {"anthropic-version": "2023-06-01"} | keys

    def error_body(self, error: Json, field: str | None) -> Json:
        return {"type": "error", "error": error}


def _blocks(content: Any) -> list[Json]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}]
