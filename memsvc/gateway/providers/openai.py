"""OpenAI's Chat Completions and Responses APIs, which many other servers also speak."""

import json
import re
from typing import ClassVar

from memsvc.gateway.providers.base import ModelCall, Provider, is_json, merge_delta
from memsvc.llm import fields
from memsvc.llm.messages import Json


class ChatCall(ModelCall):
    format = "openai"
    media = re.compile('"type":"(image_url|file)"')

    def read(self) -> tuple[list[Json], list[Json]]:
        return self.split_opening(fields.objects(self.body, "messages"), None)

    def with_context(self, assembled: Json) -> Json:
        body = super().with_context(assembled)
        # Some models want `developer`, and some servers know only `system`.
        if self.opening and body["messages"][0]["role"] == "system":
            body["messages"][0]["role"] = self.opening[0]["role"]
        return body

    def add_event(self, data: str) -> bool:
        if data.startswith("[DONE]"):
            return True
        chunk = json.loads(data)
        self.answer |= fields.only(chunk, "usage")
        [choice] = self.answer.setdefault("choices", [{"message": {}}])
        for each in chunk.get("choices") or ():
            if not each.get("index"):
                merge_delta(choice["message"], each.get("delta") or {})
                choice |= fields.only(each, "finish_reason")
        return False

    def reply(self) -> Json:
        choice = self.answer["choices"][0]
        calls = [
            fields.without(call, "index")
            for call in choice["message"].get("tool_calls") or ()
            if choice.get("finish_reason") or is_json(call.get("function", {}).get("arguments"))
        ]
        said = fields.without(choice["message"], "id", "tool_calls") | {"tool_calls": calls}
        message = {"role": "assistant"} | {key: value for key, value in said.items() if value != []}
        return self.after_prefill(message)


class ResponsesCall(ModelCall):
    format = "openai-responses"
    media = re.compile('"type":"input_(image|file)"')
    replaced_fields = ("instructions", "previous_response_id")

    def __init__(self, body: Json) -> None:
        super().__init__(body)
        self.previous_id = fields.optional(body, "previous_response_id", str)
        self._items: dict[int, Json] = {}

    def read(self) -> tuple[list[Json], list[Json]]:
        if isinstance(text := self.body.get("input"), str):
            items = [{"role": "user", "content": text}]
        else:
            items = fields.objects(self.body, "input")
        return self.split_opening(items, fields.optional(self.body, "instructions", str))

    def refers_to_store(self) -> bool:
        types = (item.get("type") for item in self.history)
        return bool(self.previous_id) or "item_reference" in types

    def add_event(self, data: str) -> bool:
        event = json.loads(data)
        match kind := event.get("type"):
            case "response.output_text.delta":
                item = self._items.setdefault(event["output_index"], {"role": "assistant"})
                merge_delta(item, {"content": event["delta"]})
            case "response.output_item.done":
                self._items[event["output_index"]] = event["item"]
        self.answer = event.get("response") or self.answer
        return kind in ("response.completed", "response.incomplete", "response.failed")

    def reply(self) -> Json:
        begun = self.prefilled_words()
        output = [{"role": "assistant", "content": begun}] if begun else []
        # OpenAI refuses reasoning that it did not keep, unless that holds its own content.
        kept = self.body.get("store") is not False
        for item in self.answer.get("output") or self._items.values():
            if kept or item.get("type") != "reasoning" or item.get("encrypted_content"):
                output.append(item)
        # A later call may name this id in place of sending the history.
        metadata = {"response_id": self.answer.get("id")}
        return {"object": "response", "output": output, "metadata": metadata}


class OpenAIProvider(Provider):
    name = "openai"
    base_path = "/openai/v1"
    beta_header = "openai-beta"
    routes: ClassVar = {
        "/openai/v1/chat/completions": ChatCall,
        "/openai/v1/responses": ResponsesCall,
    }

    def headers(self, key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def error_body(self, error: Json, field: str | None) -> Json:
        return {"error": error | {"param": field, "code": None}}
