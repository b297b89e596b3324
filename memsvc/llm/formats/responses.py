"""OpenAI's Responses form, in which each call, output and piece of reasoning is its own item."""

from collections.abc import Sequence

from memsvc.errors import InvalidInput
from memsvc.llm import fields
from memsvc.llm.formats.base import ProviderFormat
from memsvc.llm.formats.openai import ROLES, join_text, read_url, write_url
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
    text_of,
)

_NOT_FOR_THE_PROVIDER = ("created_at", "metadata", "created_by")
_CALL_FIELDS = ("type", "id", "call_id", "name", "arguments", "input", "caller", "namespace")
_OTHER_FORMS = ("tool_use", "tool_result", "image_url")


class ResponsesFormat(ProviderFormat):
    history_field = "input"
    has_items = True

    def read(self, body: Json) -> Message:
        if body.get("object") == "response":
            # Only the model writes a reply. Anything else there would make later requests invalid.
            blocks = [
                block
                for item in fields.each(body, "output", self.read)
                for block in item.blocks
                if item.role == "assistant" or (item.role == "tool" and isinstance(block, Opaque))
            ]
            return Message("assistant", blocks)
        if (kind := fields.optional(body, "type", str) or "message") == "message":
            return _read_message(body)
        role, block = _read_item(kind, body)
        return Message(role, [block])

    def write_block(self, block: Block) -> Json:
        return _write_part(block)

    def write_request(self, system: list[Json], messages: Sequence[Message]) -> Json:
        items: list[Json] = []
        calls: dict[str, Json] = {}
        reasoned = False
        for message in messages:
            if message.role in ("user", "system"):
                content = _write_content(message.blocks)
                items.append({"role": message.role, "content": content, **(message.fields or {})})
                reasoned = False
                continue
            for block in message.blocks:
                reasoned = message.role == "assistant" and (reasoned or isinstance(block, Thinking))
                items.append(_write_item(block, calls, keep_id=reasoned))
        return ({"instructions": join_text(system)} if system else {}) | {"input": items}

    def read_tool(self, tool: Json) -> Json | None:
        return tool if tool.get("type") == "function" else None

    def write_tool(self, function: Json, parameters: Json) -> Json:
        # This API alone is strict unless told otherwise.
        return {"type": "function", "strict": False, **function, "parameters": parameters}


def _read_message(body: Json) -> Message:
    sender = fields.one_of(body, "role", ROLES)
    if body.get("tool_calls"):
        raise InvalidInput("tool_calls", "belongs to the `openai` format")
    blocks = fields.content(body, "content", _read_part)
    if sender != "assistant":
        return Message(ROLES[sender], blocks, {"role": sender})
    native = fields.only(body, "id", "status", "phase")
    return Message("assistant", [Text(text_of(blocks), native)])


def _read_part(raw: Json) -> Block:
    kind = fields.identifier(raw, "type")
    if kind in _OTHER_FORMS:
        raise InvalidInput("type", f"{kind} belongs to another form: set `format`")
    native = fields.without(raw, "cache_control", "prompt_cache_breakpoint")
    match kind:
        case "input_text" | "output_text" | "text":
            return Text(fields.required(raw, "text", str))
        case "refusal":
            return Text(fields.required(raw, "refusal", str))
        case "input_image":
            return read_url(Media("image", native=native), fields.optional(raw, "image_url", str))
        case "input_file":
            url = fields.optional(raw, "file_data", str) or fields.optional(raw, "file_url", str)
            return read_url(Media("pdf", native=native), url)
    return Opaque(native)


def _read_item(kind: str, raw: Json) -> tuple[Role, Block]:
    native = fields.without(raw, *_NOT_FOR_THE_PROVIDER)
    match kind:
        case "function_call" | "custom_tool_call":
            call_id, name = fields.identifier(raw, "call_id"), fields.identifier(raw, "name")
            text = fields.required(raw, "arguments" if kind == "function_call" else "input", str)
            native = fields.only(raw, *_CALL_FIELDS)
            if raw.get("async") or raw.get("async_"):
                native["async"] = True
            return "assistant", Call(call_id, name, text, native)
        case "function_call_output" | "custom_tool_call_output":
            output = fields.content(raw, "output", _read_part)
            return "tool", Result(fields.identifier(raw, "call_id"), output)
        case "reasoning":
            summary = fields.each(raw, "summary", lambda part: fields.required(part, "text", str))
            if isinstance(raw.get("content"), list):
                summary += fields.each(raw, "content", lambda part: str(part.get("text", "")))
            sealed = fields.optional(raw, "encrypted_content", str) or ""
            native = {"summary": []} | fields.only(
                raw, "type", "id", "summary", "content", "encrypted_content"
            )
            return "assistant", Thinking("\n".join(summary), sealed, native)
        case "compaction":
            sealed = fields.required(raw, "encrypted_content", str)
            native = fields.only(raw, "type", "id", "encrypted_content")
            return "assistant", Compaction("", sealed, native)
    call = fields.optional(raw, "call_id", str)
    if kind.endswith("_output"):
        return "tool", Opaque(native, closes=call)
    if kind == "mcp_approval_response":
        return "tool", Opaque(native)
    return "assistant", Opaque(native, opens=call)


def _write_item(block: Block, calls: dict[str, Json], *, keep_id: bool) -> Json:
    """OpenAI refuses an item's id unless the reasoning that led to the item is sent too."""
    native = block.native or {}
    # An id without one of these prefixes is the caller's own.
    keep_id = keep_id and str(native.get("id")).startswith(("msg_", "fc_", "ctc_"))
    match block:
        case Text() if keep_id:
            part = {"type": "output_text", "text": block.text, "annotations": []}
            reply = {"type": "message", "role": "assistant", "status": "completed"}
            return reply | native | {"content": [part]}
        case Text():
            return {"role": "assistant", "content": block.text} | fields.only(native, "phase")
        case Call() if native:
            calls[block.id] = native
            return native if keep_id else fields.without(native, "id")
        case Call():
            call = {"type": "function_call", "call_id": block.id, "name": block.name}
            return call | {"arguments": block.arguments_text}
        case Result():
            call = calls.get(block.call_id, {"type": "function_call"})
            result = {"type": f"{call['type']}_output", "call_id": block.call_id}
            return result | {"output": _write_content(block.content)} | fields.only(call, "caller")
    return native


def _write_content(blocks: Sequence[Block]) -> str | list[Json]:
    if len(blocks) < 2 and all(isinstance(block, Text) for block in blocks):
        return text_of(blocks)
    return list(map(_write_part, blocks))


def _write_part(block: Block) -> Json:
    if block.native is not None:
        return block.native
    if not isinstance(block, Media):
        return {"type": "input_text", "text": text_of([block])}
    if block.kind == "image":
        return {"type": "input_image", "image_url": write_url(block), "detail": "auto"}
    if block.data:
        return {"type": "input_file", "filename": "document.pdf", "file_data": write_url(block)}
    return {"type": "input_file", "file_url": block.url}
