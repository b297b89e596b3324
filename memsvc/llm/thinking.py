"""Every form in which a reply carries the model's thinking.

Thinking may repeat anything that the model saw, so it is never searched, and an erasure removes
it. Providers want it back unchanged, and some refuse a tool call that comes without it.
"""

import re
from typing import Any

from memsvc.llm.messages import Json

BLOCK_TYPES = ("thinking", "redacted_thinking", "reasoning", "compaction")
TRACES = (
    b'"thinking',
    b'"redacted_thinking',
    b'"reasoning',
    b'"compaction',
    b"think>",
    b"thought_",
)
"""The JSON of a message with thinking contains one of these, so SQL can look for them."""

# Where servers that speak OpenAI's chat form put thinking. Gemini uses `extra_content`.
_REPLY_FIELDS = ("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks")
_SIGNATURE_FIELDS = ("extra_content", "provider_specific_fields")
_SIGNATURE_IN_ID = "__thought__"  # LiteLLM appends Gemini's signature to the call's id.
# Gemini accepts this value in place of a signature.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_CONTAINERS = ("content", "output", "choices", "message")

_TAGGED = re.compile(
    r"""
    (?P<thought>
        \A\s*<think>.*?(?:</think>|\Z)\s*        # at the start, perhaps cut off
      | \A(?:(?!</?think>).)*+(?<=\n)</think>\s* # the chat template wrote the opening tag
      | <think>(?:(?!</?think>).)*+</think>\s*
    )
    | ```.*?(?:```|\Z) | `[^`\n]*`               # code that only shows the tags
    """,
    re.DOTALL | re.VERBOSE,
)


def split_tags(text: str) -> tuple[str, str]:
    """What a reply says, and what it thinks inside `<think>` tags."""
    if "think>" not in text:
        return text, ""
    thought = "".join(found["thought"] or "" for found in _TAGGED.finditer(text))
    return _TAGGED.sub(lambda found: "" if found["thought"] else found[0], text), thought


def unsigned_id(call_id: str) -> str:
    return call_id.partition(_SIGNATURE_IN_ID)[0] or call_id


def unsigned_result(body: Json) -> Json | None:
    """A tool result in OpenAI's chat form, without a signature in its call's id. Else None."""
    if isinstance(call_id := body.get("tool_call_id"), str) and body.get("role") == "tool":
        return body | {"tool_call_id": unsigned_id(call_id)}
    return None


def split_chat_reply(reply: Json) -> tuple[Json, Json]:
    """A reply in OpenAI's chat form without its thinking, and the fields that held the thinking.

    Those of the tool calls are under `tool_calls`, by the id that the call is left with.
    """
    plain, thinking = _split_fields(reply, _REPLY_FIELDS)
    if not isinstance(calls := reply.get("tool_calls"), list) or not calls:
        return plain, thinking
    if "reasoning_content" in thinking:
        plain["reasoning_content"] = ""  # DeepSeek demands the field beside tool calls.
    plain["tool_calls"] = []
    for call in calls:
        if isinstance(call, dict) and isinstance(call_id := call.get("id"), str):
            call, signed = _split_fields(call)
            if "extra_content" in signed:
                call["extra_content"] = _UNSIGNED
            if unsigned_id(call_id) != call_id:
                call["id"], signed["id"] = unsigned_id(call_id), call_id
            if signed:
                thinking.setdefault("tool_calls", {})[call["id"]] = signed
        plain["tool_calls"].append(call)
    return plain, thinking


def _split_fields(source: Json, names: tuple[str, ...] = ()) -> tuple[Json, Json]:
    thinking = {name: source[name] for name in names if source.get(name)}
    for name in _SIGNATURE_FIELDS:
        if source.get(name, _UNSIGNED) != _UNSIGNED and re.search(
            "thought_signature|reasoning|thinking", str(source[name])
        ):
            thinking[name] = source[name]
    return {key: value for key, value in source.items() if key not in thinking}, thinking


def remove_thinking(value: Any, removed: list[object]) -> Any:
    """A reply or a whole response without its thinking, which is appended to `removed`."""
    if isinstance(value, str):
        said, thought = split_tags(value)
        removed += filter(None, [thought])
        return said
    if isinstance(value, list):
        removed += filter(is_thinking, value)
        return [remove_thinking(item, removed) for item in value if not is_thinking(item)]
    if not isinstance(value, dict):
        return value
    if value.get("role") == "assistant":
        value, thinking = split_chat_reply(value)
        removed += thinking
    elif value.get("type") in ("text", "output_text"):
        return value | {"text": remove_thinking(value.get("text"), removed)}
    elif not ("message" in value or "choices" in value or value.get("object") == "response"):
        return value  # The result of a provider's own tool is not the model's writing.
    return value | {
        key: remove_thinking(value[key], removed) for key in _CONTAINERS if key in value
    }


def is_thinking(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") in BLOCK_TYPES
