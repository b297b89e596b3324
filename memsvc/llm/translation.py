"""Carries messages and tools from one provider's form to another's."""

from dataclasses import replace

from memsvc.llm.editing import as_text
from memsvc.llm.formats import FORMATS, Format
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

_FUNCTION_FIELDS = ("name", "description", "strict")
_MEDIA_TYPES = {
    "image": ("image/jpeg", "image/png", "image/gif", "image/webp"),
    "pdf": ("application/pdf",),
}


def translate(message: Message, target: Format) -> tuple[Message, int]:
    """The message in blocks that `target` takes, and how many had to be dropped or replaced."""
    foreign = message.format != target
    if not foreign and {Text, Call}.issuperset(map(type, message.blocks)):
        return message, 0
    losses: list[Block] = []

    def carry(block: Block, role: Role) -> Block | None:
        match block:
            case Thinking() | Compaction() if foreign or not block.native:
                losses.append(block)
                return None
            case Result():
                content = [each for inner in block.content if (each := carry(inner, "tool"))]
                if foreign or content != block.content:
                    return Result(block.call_id, content, block.is_error)
            case Media() | Opaque():
                sent = _for_others(block) if foreign else block
                if sent and FORMATS[target].takes(sent, role):
                    return sent
                losses.append(block)
                return as_text(block)
            case Text() | Call() if foreign and block.native is not None:
                return replace(block, native=None)
        return block

    blocks = [each for block in message.blocks if (each := carry(block, message.role))]
    if not (foreign or losses):
        return message, 0
    fields = None if foreign else message.fields
    tokens = None if losses else message.known_tokens
    return Message(message.role, blocks, fields, message.format, tokens), len(losses)


def _for_others(block: Media | Opaque) -> Media | None:
    """Only a URL, or data of a common type, means anything to another provider."""
    if isinstance(block, Opaque):
        return None
    is_usable = block.media_type in _MEDIA_TYPES[block.kind] if block.data else block.url
    return replace(block, native=None) if is_usable else None


def translate_tool(tool: Json, target: Format) -> Json:
    """A function in any form, in the form of `target`. Other tools stay as they are."""
    for name, source in FORMATS.items():
        if (function := source.read_tool(tool)) is None:
            continue
        if name == target:
            break
        kept = {key: function[key] for key in _FUNCTION_FIELDS if function.get(key)}
        parameters = function.get("parameters") or {"type": "object", "properties": {}}
        return FORMATS[target].write_tool(kept, parameters)
    return tool
