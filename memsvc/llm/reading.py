"""Reads a message in any provider's format, and sets its thinking apart."""

from collections.abc import Iterator, Sequence

from memsvc.llm import thinking
from memsvc.llm.formats import FORMATS, Format
from memsvc.llm.messages import Block, Json, Message, Opaque, Text, Thinking


def read_message(format: Format, body: Json) -> Message:
    """Raises InvalidInput for a malformed message. Unknown blocks and fields are fine."""
    # Most messages are plain text, and a context reads every one in its window.
    role, text = body.get("role"), body.get("content")
    is_bare = len(body) == 2 + ("id" in body and not FORMATS[format].has_items)
    if is_bare and role in ("user", "assistant") and type(text) is str and "think>" not in text:
        return Message(role, [Text(text)], None, format)
    message = FORMATS[format].read(body)
    message.format = format
    if message.role == "assistant":
        message.blocks = list(_set_thinking_apart(message.blocks))
    return message


def _set_thinking_apart(blocks: Sequence[Block]) -> Iterator[Block]:
    """Thinking in tags, or in a framework's own blocks, is in no form that a provider takes."""
    for block in blocks:
        if isinstance(block, Text):
            block.text, thought = thinking.split_tags(block.text)
            if thought:
                yield Thinking(thought, "", {})
        elif isinstance(block, Opaque) and thinking.is_thinking(block.native):
            block = Thinking("", "", {})
        yield block


def is_paused(message: Message) -> bool:
    """Whether a reply stopped amid the provider's own tools, and is to be sent back to go on."""
    last = message.blocks[-1]
    in_tool = isinstance(last, Opaque) and bool(last.opens or last.closes)
    return in_tool and message.role == "assistant" and FORMATS[message.format].pauses_turns


def strip_body(format: Format, body: Json) -> tuple[Json | None, int]:
    """The message without its thinking, or None if that was all, and how many pieces it lost."""
    if unsigned := thinking.unsigned_result(body):
        return unsigned, int(unsigned != body)
    if FORMATS[format].has_items and thinking.is_thinking(body):
        return None, 1
    removed: list[object] = []
    stripped = thinking.remove_thinking(body, removed)
    if not removed or (left := read_message(format, stripped)).role != "assistant":
        return body, 0
    return (None if left.is_empty else stripped), len(removed)
