"""Anthropic's Messages form."""

from collections.abc import Sequence

from memsvc.errors import InvalidInput
from memsvc.llm import fields
from memsvc.llm.formats.base import ProviderFormat
from memsvc.llm.messages import (
    Block,
    Call,
    Compaction,
    Json,
    Media,
    Message,
    Opaque,
    Result,
    Role,
    Text,
    Thinking,
)

_ROLES: tuple[Role, ...] = ("user", "assistant", "system")
# A block in the wrong message is refused if it is listed here, and sent as text if listed below.
_SENDER = {
    "tool_use": "assistant",
    "thinking": "assistant",
    "redacted_thinking": "assistant",
    "compaction": "assistant",
    "tool_result": "user",
}
_ONLY_FROM = {"tool_addition": "system", "tool_removal": "system", "fallback": "assistant"}
_DISCARDED = ("refusal", "schema_enforcement_failed")
_DECLINED = ("thinking", "redacted_thinking", "connector_text", "tool_use")
_OPENAI_PARTS = ("image_url", "input_text", "output_text", "input_image", "input_file")
_OTHER_FORMAT = "belongs to one of OpenAI's forms: set `format`"


class AnthropicFormat(ProviderFormat):
    longest_tool_name = 128
    longest_call_id = 256
    plain_call_ids = True
    joins_user_messages = False
    strict_turns = True
    pauses_turns = True
    signs_thinking = True
    cache_markers = 4
    server_edits = True
    counts_tokens = True

    def read(self, body: Json) -> Message:
        role = fields.one_of(body, "role", _ROLES)
        if body.get("tool_calls"):
            raise InvalidInput("tool_calls", _OTHER_FORMAT)
        own = fields.only(body, "clear_at", "output_config") if role == "system" else {}
        empty = "output_config" in own and body.get("content") is None
        blocks = [] if empty else fields.content(body, "content", lambda raw: _read(raw, role))
        if role == "assistant":
            discarded = body["stop_reason"] if body.get("stop_reason") in _DISCARDED else None
            return Message(role, _without_declined(blocks), discarded=discarded)
        kinds = set(map(type, blocks))
        return Message("tool" if Result in kinds and Text not in kinds else role, blocks, own)

    def takes(self, block: Media | Opaque, role: Role) -> bool:
        if isinstance(block, Media) or block.native["type"] == "document":
            return role != "assistant" and super().takes(block, role)
        return _ONLY_FROM.get(block.native["type"], role) == role

    def write_block(self, block: Block) -> Json:
        return _write(block)

    def write_request(self, system: list[Json], messages: Sequence[Message]) -> Json:
        """Neighbours of one role are merged, as the provider would merge them."""
        written: list[Json] = []
        for message in messages:
            role = "user" if message.role == "tool" else message.role
            content = list(map(_write, message.blocks))
            if written and written[-1]["role"] == role != "system":
                written[-1]["content"] += content
            else:
                written.append({"role": role, "content": content, **(message.fields or {})})
        if not system:
            return {"messages": written}
        plain = len(system) == 1 and "cache_control" not in system[0]
        return {"system": system[0]["text"] if plain else system, "messages": written}

    def read_tool(self, tool: Json) -> Json | None:
        return tool | {"parameters": tool["input_schema"]} if "input_schema" in tool else None

    def write_tool(self, function: Json, parameters: Json) -> Json:
        return function | {"input_schema": parameters}


def _without_declined(blocks: list[Block]) -> list[Block]:
    """Before a fallback to another model, the first model's thinking and calls are void."""
    if len(blocks) < 2:
        return blocks
    types = [(block.native or {}).get("type") for block in blocks]
    last = max((index for index, kind in enumerate(types) if kind == "fallback"), default=0)
    return [b for index, b in enumerate(blocks) if index >= last or types[index] not in _DECLINED]


def _read(raw: Json, sender: str) -> Block:
    kind = fields.identifier(raw, "type")
    if _SENDER.get(kind, sender) != sender:
        raise InvalidInput("type", f"{kind} belongs in the content of the {_SENDER[kind]}")
    if kind in _OPENAI_PARTS:
        raise InvalidInput("type", f"{kind} {_OTHER_FORMAT}")
    match kind:
        case "text":
            cited = sender == "assistant" and fields.each(raw, "citations", _read_citation)
            text = fields.required(raw, "text", str)
            return Text(text, {"type": kind, "text": text, "citations": cited} if cited else None)
        case "image" | "document":
            native = fields.without(raw, "cache_control")
            return fields.nested(raw, "source", lambda source: _read_source(source, native))
        case "thinking":
            text = fields.required(raw, "thinking", str)
            signature = fields.optional(raw, "signature", str) or ""
            return Thinking(text, signature, fields.only(raw, "type", "thinking", "signature"))
        case "redacted_thinking":
            return Thinking("", fields.required(raw, "data", str), fields.only(raw, "type", "data"))
        case "compaction":
            text = fields.optional(raw, "content", str) or ""
            sealed = fields.optional(raw, "encrypted_content", str) or ""
            return Compaction(text, sealed if text else "", fields.without(raw, "cache_control"))
        case "tool_use":
            return Call(
                fields.identifier(raw, "id"),
                fields.identifier(raw, "name"),
                fields.required(raw, "input", dict),
                fields.only(raw, "type", "id", "name", "input", "caller", "toolset_name"),
            )
        case "tool_result":
            return _read_result(raw)
    native = fields.without(raw, "cache_control")
    if kind.endswith("_tool_use"):
        return Opaque(native, opens=fields.optional(raw, "id", str))
    if kind.endswith("_tool_result"):
        return Opaque(native, closes=fields.optional(raw, "tool_use_id", str))
    if "from_" in native:  # The SDK's name for a field that is a keyword in Python.
        native["from"] = native.pop("from_")
    return Opaque(native)


def _read_citation(raw: Json) -> Json:
    # Replies name the cited file, and requests may not.
    return {key: value for key, value in raw.items() if key != "file_id"}


def _read_source(source: Json, native: Json) -> Block:
    is_image = native["type"] == "image"
    media = Media("image" if is_image else "pdf", native=native)
    match fields.identifier(source, "type"):
        case "base64":
            media.media_type = fields.required(source, "media_type", str)
            media.data = fields.required(source, "data", str)
        case "url":
            media.url = fields.required(source, "url", str)
        case "text" | "content" if not is_image:
            return Opaque(native)
    return media


def _read_result(raw: Json) -> Result:
    status = fields.optional(raw, "status", str)
    is_error = bool(fields.optional(raw, "is_error", bool)) or status == "failed"
    flag = "status" if status else "is_error"
    native = fields.only(raw, "type", "tool_use_id", "content", flag, "toolset_name")
    blocks: list[Block] = []
    if "content" in native:
        blocks = fields.content(raw, "content", lambda inner: _read(inner, "tool"))
        if isinstance(raw["content"], list):
            native["content"] = _write_all(blocks)
    call_id = fields.identifier(raw, "tool_use_id")
    return Result(
        call_id, blocks, is_error, status == "running", native if any(map(_says, blocks)) else None
    )


def _write(block: Block) -> Json:
    if block.native is not None:
        return block.native
    match block:
        case Text():
            return {"type": "text", "text": block.text}
        case Media():
            source = {"type": "url", "url": block.url}
            if block.data:
                source = {"type": "base64", "media_type": block.media_type, "data": block.data}
            return {"type": "image" if block.kind == "image" else "document", "source": source}
        case Call():
            arguments = block.arguments_object
            return {"type": "tool_use", "id": block.id, "name": block.name, "input": arguments}
        case Result():
            result: Json = {"type": "tool_result", "tool_use_id": block.call_id}
            if content := _write_all(block.content):
                plain = len(content) == 1 and content[0]["type"] == "text"
                result["content"] = content[0]["text"] if plain else content
            elif block.is_error:
                result["content"] = "Error."  # An error without content is refused.
            if block.running:
                result["status"] = "running"
            elif block.is_error:
                result["is_error"] = True
            return result
    raise AssertionError("every other block has a native form")


def _write_all(blocks: Sequence[Block]) -> list[Json]:
    return [_write(block) for block in blocks if _says(block)]


def _says(block: Block) -> bool:
    return not isinstance(block, Text) or bool(block.text.strip())
