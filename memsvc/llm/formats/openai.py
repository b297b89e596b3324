"""OpenAI's Chat Completions form."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from pydantic_core import to_json

from memsvc.errors import InvalidInput
from memsvc.llm import fields
from memsvc.llm.formats.base import ProviderFormat
from memsvc.llm.messages import (
    Block,
    Call,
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
from memsvc.llm.thinking import split_chat_reply, unsigned_id

ROLES: dict[str, Role] = {
    "user": "user",
    "assistant": "assistant",
    "system": "system",
    "developer": "system",
}
_ALL_ROLES: dict[str, Role] = ROLES | {"tool": "tool", "function": "tool"}
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "redacted_thinking")
_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_DATA_URL = re.compile(r"data:([^;,]{1,100});base64,")


class ChatFormat(ProviderFormat):
    longest_call_id = 40
    # Other servers speak this form too. Some put a signature into the id, and some parse the JSON.
    keeps_own_call_ids = True
    parses_arguments = True

    def read(self, body: Json) -> Message:
        if "choices" not in body or "role" in body:
            return _read_message(body)
        replies = fields.each(body, "choices", lambda raw: fields.nested(raw, "message", self.read))
        if not replies:
            raise InvalidInput("choices", "must not be empty")
        return replies[0]

    def takes(self, block: Media | Opaque, role: Role) -> bool:
        is_pdf_by_url = isinstance(block, Media) and block.kind == "pdf" and not block.data
        return role == "user" and (block.native is not None or not is_pdf_by_url)

    def write_block(self, block: Block) -> Json:
        if block.native is not None:
            return block.native
        if not isinstance(block, Media):
            return {"type": "text", "text": text_of([block])}
        url = write_url(block)
        if block.kind == "image":
            return {"type": "image_url", "image_url": {"url": url}}
        return {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}

    def write_request(self, system: list[Json], messages: Sequence[Message]) -> Json:
        written: list[Json] = [{"role": "system", "content": join_text(system)}] if system else []
        for role, run in groupby(messages, attrgetter("role")):
            if role == "assistant":
                written += _write_replies(list(run))
            elif role == "tool":
                written += _write_results(run, written[-1] if written else {})
            else:
                written += map(self._write_input, run)
        return {"messages": written}

    def _write_input(self, message: Message) -> Json:
        first = message.blocks[0]
        plain = isinstance(first, Text) and len(message.blocks) == 1 and first.text
        content = plain or list(map(self.write_block, message.blocks))
        return {"role": message.role, "content": content, **(message.fields or {})}

    def read_tool(self, tool: Json) -> Json | None:
        return tool["function"] if isinstance(tool.get("function"), dict) else None

    def write_tool(self, function: Json, parameters: Json) -> Json:
        return {"type": "function", "function": function | {"parameters": parameters}}


def _read_message(body: Json) -> Message:
    sender = fields.one_of(body, "role", _ALL_ROLES)
    role = _ALL_ROLES[sender]
    own: Json = {"role": sender} if sender == "developer" else {}
    if isinstance(speaker := body.get("name"), str) and _NAME.fullmatch(speaker):
        own["name"] = speaker
    may_be_empty = sender in ("assistant", "function") and body.get("content") is None
    blocks = [] if may_be_empty else fields.content(body, "content", _read_part)
    if role == "tool":
        # The older `function` role pairs by name.
        call_id = fields.identifier(body, "tool_call_id" if sender == "tool" else "name")
        return Message(role, [Result(unsigned_id(call_id), blocks)])
    if role == "assistant":
        body, thinking = split_chat_reply(body)
        if thinking:
            text = "\n".join(value for value in thinking.values() if isinstance(value, str))
            blocks.insert(0, Thinking(text, to_json(thinking).decode(), thinking))
        if refusal := fields.optional(body, "refusal", str):
            blocks.append(Text(refusal))
        audio = fields.optional(body, "audio", dict)
        if audio and not blocks and isinstance(audio.get("transcript"), str):
            blocks.append(Text(audio["transcript"]))
        blocks += fields.each(body, "tool_calls", _read_call)
        if body.get("function_call") is not None:
            name, arguments = fields.nested(body, "function_call", _read_function)
            blocks.append(Call(name, name, arguments))
        own |= fields.only(body, "reasoning_content")
    return Message(role, blocks, own)


def _read_part(raw: Json) -> Block:
    kind = fields.identifier(raw, "type")
    if kind in _ANTHROPIC_BLOCKS:
        raise InvalidInput("type", f"{kind} belongs to Anthropic's form: set `format`")
    native = fields.without(raw, "cache_control", "prompt_cache_breakpoint")
    match kind:
        case "text" | "refusal":
            return Text(fields.required(raw, kind, str))
        case "image_url":
            url = fields.nested(raw, kind, lambda image: fields.required(image, "url", str))
            return read_url(Media("image", native=native), url)
        case "file":
            data = fields.nested(raw, kind, lambda file: fields.optional(file, "file_data", str))
            return read_url(Media("pdf", native=native), data)
    return Opaque(native)


def read_url(media: Media, url: str | None) -> Media:
    if url and (inline := _DATA_URL.match(url)):
        media.media_type, media.data = inline[1], url[inline.end() :]
    elif url and url.startswith(("https://", "http://")):
        media.url = url
    return media


def write_url(media: Media) -> str | None:
    return f"data:{media.media_type};base64,{media.data}" if media.data else media.url


def join_text(blocks: list[Json]) -> str:
    return "\n\n".join(block["text"] for block in blocks)


def _read_call(raw: Json) -> Call:
    call_id = fields.identifier(raw, "id")
    if raw.get("type") == "custom":
        name = fields.nested(raw, "custom", lambda custom: fields.identifier(custom, "name"))
        text = fields.nested(raw, "custom", lambda custom: fields.required(custom, "input", str))
        return Call(call_id, name, text, fields.only(raw, "id", "type", "custom"))
    call = Call(call_id, *fields.nested(raw, "function", _read_function))
    if extra := fields.only(raw, "extra_content"):
        call.native = _write_call(call) | extra
    return call


def _read_function(raw: Json) -> tuple[str, str]:
    return fields.identifier(raw, "name"), fields.required(raw, "arguments", str)


def _write_replies(run: list[Message]) -> list[Json]:
    if len(run) > 1 and any(isinstance(block, Call) for each in run for block in each.blocks):
        # Results must directly follow the one message that holds all the calls.
        run = [run[-1].holding([block for each in run for block in each.blocks])]
    return list(map(_write_reply, run))


def _write_reply(message: Message) -> Json:
    reply: Json = {"role": "assistant", "content": None, **(message.fields or {})}
    signatures: Json = {}
    texts = []
    for block in message.blocks:
        if isinstance(block, Text):
            texts.append(block.text)
        elif isinstance(block, Thinking):
            reply |= fields.without(block.native, "tool_calls")
            signatures |= block.native.get("tool_calls", {})
        elif isinstance(block, Call):
            call = _write_call(block) | signatures.get(block.id, {})
            reply.setdefault("tool_calls", []).append(call)
    reply["content"] = "\n".join(texts) or None
    return reply


def _write_call(call: Call) -> Json:
    function = {"name": call.name, "arguments": call.arguments_text}
    return call.native or {"id": call.id, "type": "function", "function": function}


def _write_results(run: Iterable[Message], reply: Json) -> Iterator[Json]:
    """A result names its call by the whole id, with any signature that is in it."""
    ids = {unsigned_id(call["id"]): call["id"] for call in reply.get("tool_calls", ())}
    for block in (block for message in run for block in message.blocks):
        if isinstance(block, Result):
            call_id = ids.get(block.call_id, block.call_id)
            yield {"role": "tool", "tool_call_id": call_id, "content": text_of(block.content)}
