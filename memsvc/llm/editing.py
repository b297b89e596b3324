"""Altered copies of blocks, for a context. Stored messages never change."""

from dataclasses import replace
from typing import Any

from pydantic_core import to_json

from memsvc.llm import fields
from memsvc.llm.messages import (
    Block,
    Call,
    Json,
    Media,
    Opaque,
    Result,
    Text,
    count_tokens,
    text_of,
)
from memsvc.llm.quoting import enclose, escape
from memsvc.llm.tokens import estimate_text

_MOST_CHARACTERS_PER_TOKEN = 8


def cut_text(text: str, cap_tokens: int) -> str:
    """Both ends of `text`, within the cap if that can hold the notice of the cut."""
    kept = min(len(text), cap_tokens * _MOST_CHARACTERS_PER_TOKEN)
    while True:
        shown = text
        if kept < len(text):
            notice = f"\n[… {len(text) - kept} characters cut …]\n"
            shown = text[: kept - kept // 2] + notice + text[len(text) - kept // 2 :]
        tokens = estimate_text(shown)
        if tokens <= cap_tokens or kept == 0:
            return shown
        kept = int(kept * 0.97 * cap_tokens / tokens)


def cut_block(block: Block, cap_tokens: int) -> Block:
    """The same block if it is within the cap, or if it cannot be cut."""
    match block:
        case Text():
            shown = cut_text(block.text, cap_tokens)
            # Citations go with the text that they quote.
            native = None if "citations" in (block.native or ()) else block.native
            return block if shown is block.text else Text(shown, native)
        case Result(for_program=False):
            share = cap_tokens // max(len(block.content), 1)
            if len(block.content) > 1 and count_tokens(block) <= cap_tokens:
                return block
            content = [cut_block(each, share) for each in block.content]
            if len(content) > 1 and sum(map(count_tokens, content)) > cap_tokens:
                content = [Text(cut_text(text_of(block.content), cap_tokens))]
            return block if content == block.content else with_content(block, content)
        case Call() if count_tokens(block) > cap_tokens:
            return with_arguments(block, _cut_arguments(block, cap_tokens))
        case Media() | Opaque() if count_tokens(block) > cap_tokens:
            return as_text(block, cap_tokens)
    return block


def _cut_arguments(call: Call, cap_tokens: int) -> Json:
    arguments = call.arguments_object
    share = max(cap_tokens // max(len(arguments), 1), 24)
    cut = {}
    for key, value in arguments.items():
        text = value if isinstance(value, str) else to_json(value).decode()
        shown = cut_text(text, share)
        cut[key] = value if shown is text else shown
    return cut


def as_text(block: Media | Opaque, cap_tokens: int | None = None) -> Text:
    """What stands in for a block that cannot be sent as it is."""
    if text := text_of([block]):
        text = escape(text)
        return Text(enclose("attachment", cut_text(text, cap_tokens) if cap_tokens else text))
    kind = block.kind if isinstance(block, Media) else "block"
    return Text(f"[{'An' if kind == 'image' else 'A'} {kind} was left out here.]")


def with_content(result: Result, content: list[Block]) -> Result:
    return Result(result.call_id, content, result.is_error, result.running)


def with_arguments(call: Call, arguments: Json) -> Call:
    is_text = isinstance(call.arguments, str)
    return edit_call(call, arguments=to_json(arguments).decode() if is_text else arguments)


def edit_call(call: Call, **changes: Any) -> Call:
    """A copy with another `id`, `name` or `arguments`, in its native form too."""
    call = replace(call, **changes)
    if native := call.native:
        # Every place in which some format has these. Only those that `native` has are set.
        flat = {"name": call.name, "arguments": call.arguments, "input": call.arguments}
        places = flat | {
            "call_id" if "call_id" in native else "id": call.id,
            "function": fields.only(flat, "name", "arguments"),
            "custom": fields.only(flat, "name", "input"),
        }
        call.native = {key: places.get(key, value) for key, value in native.items()}
    return call
