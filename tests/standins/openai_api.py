"""OpenAI's Chat Completions and Responses APIs: their rules, and their form of a reply."""

import json
import re
import time
from itertools import pairwise

from tests.standins.replies import count_tokens, new_id, require

_CHAT_FIELDS = {
    "system": {"content", "name"},
    "developer": {"content", "name"},
    "user": {"content", "name"},
    "assistant": {"content", "name", "tool_calls", "refusal", "audio"},
    "tool": {"content", "tool_call_id"},
}
_CHAT_PARTS = ("text", "image_url", "input_audio", "file")
_INPUT_PARTS = ("input_text", "input_image", "input_file")
_ITEM_FIELDS = {
    "message": {"role", "content", "id", "status", "phase"},
    "function_call": {
        "call_id",
        "name",
        "arguments",
        "id",
        "status",
        "caller",
        "namespace",
        "async",
    },
    "function_call_output": {"call_id", "output", "id", "status", "caller"},
    "reasoning": {"id", "summary", "content", "encrypted_content", "status"},
}
_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_SIGNED_ID = "__thought__" + "c2lnbmF0dXJl" * 30
_ANTHROPIC_ONLY = {"system", "betas", "compaction"}


def _check_parts(content, kinds):
    require(isinstance(content, str) or content, "content must be a string or a non-empty list")
    for part in content if isinstance(content, list) else ():
        require(part.get("type") in kinds, f"invalid part type {part.get('type')}")
        require("cache_control" not in part, "unknown parameter cache_control")


def check_chat(request, dialect=None):
    """`dialect` adds the rules of a compatible server: deepseek, gemini, litellm or mistral."""
    require(not request.keys() & _ANTHROPIC_ONLY, "unknown parameter")
    require(request.get("messages"), "messages must not be empty")
    for tool in request.get("tools", ()):
        require(isinstance(tool.get(tool.get("type")), dict), "tools: a nested function is needed")
    waiting = set()
    for message in request["messages"]:
        role = message.get("role")
        require(role in _CHAT_FIELDS, f"invalid role {role}")
        known = _CHAT_FIELDS[role] | ({"reasoning_content"} if dialect == "deepseek" else set())
        require(message.keys() - {"role"} <= known, f"unknown: {sorted(message)}")
        require(re.fullmatch(r"[^\s<|\\/>]+", message.get("name", "x")), "name: bad pattern")
        if role == "tool":
            require(message.get("tool_call_id") in waiting, "a tool message without its call")
            waiting.remove(message["tool_call_id"])
        else:
            require(not waiting, f"tool calls without a response: {waiting}")
        require(message.get("tool_calls") != [], "tool_calls must not be empty")
        for call in message.get("tool_calls") or ():
            require(call["id"] not in waiting, "a tool call's id is used twice")
            require(dialect or len(call["id"]) <= 40, "bad tool call id")
            if call["type"] == "function":
                require(isinstance(call["function"]["arguments"], str), "arguments: not a string")
                require(dialect or _NAME.fullmatch(call["function"]["name"]), "bad function name")
            waiting.add(call["id"])
        if message.get("content") is not None or not message.get("tool_calls"):
            _check_parts(message.get("content"), _CHAT_PARTS if role == "user" else ["text"])
    require(not waiting, f"tool calls without a response: {waiting}")
    _check_dialect(request["messages"], dialect)


def _check_dialect(messages, dialect):
    roles = [message["role"] for message in messages]
    if dialect == "mistral":
        require(("user", "user") not in pairwise(roles), "roles must alternate")
    turn = max((index for index, role in enumerate(roles) if role == "user"), default=0)
    for index, message in enumerate(messages):
        for call in (message.get("tool_calls") or ())[:1]:
            if dialect == "deepseek":
                require("reasoning_content" in message, "reasoning_content must be passed back")
            if dialect == "gemini" and index > turn:
                google = call.get("extra_content", {}).get("google", {})
                require(google.get("thought_signature"), "the call lacks its thought_signature")
            if dialect == "litellm" and index > turn:
                require(call["id"].endswith(_SIGNED_ID), "the call lacks its thought_signature")


def check_responses(request):
    require(not request.keys() & (_ANTHROPIC_ONLY | {"messages"}), "unknown parameter")
    require(request.get("input"), "input must not be empty")
    for tool in request.get("tools", ()):
        require("type" in tool and "function" not in tool, "tools: a flat function is needed")
    items = request["input"] if isinstance(request["input"], list) else []
    used, waiting, optional = set(), set(), set()
    for item, following in zip(items, [*items[1:], None], strict=False):
        kind = item.get("type", "message")
        if kind in _ITEM_FIELDS:
            require(item.keys() - {"type"} <= _ITEM_FIELDS[kind], f"unknown: {sorted(item)}")
        if kind == "message":
            said = item.get("role") == "assistant"
            _check_parts(item.get("content"), ("output_text", "refusal") if said else _INPUT_PARTS)
            require(item.get("id", "msg").startswith("msg"), "id: must begin with msg")
        elif kind == "reasoning":
            by_model = following and following.get("role", "assistant") == "assistant"
            require(by_model, "reasoning without its required following item")
            require(not following.get("type", "").endswith("_output"), "reasoning before an output")
        elif kind.endswith("_call_output"):
            require(item.get("call_id") in waiting, "no tool call found for an output")
            waiting.remove(item["call_id"])
            if kind == "function_call_output":
                _check_parts(item.get("output"), _INPUT_PARTS)
        elif kind.endswith("_call") and "call_id" in item:
            require(item["call_id"] not in used and len(item["call_id"]) <= 64, "bad call_id")
            require(isinstance(item.get("arguments", ""), str), "arguments: not a string")
            require(_NAME.fullmatch(item.get("name", "x")), "bad function name")
            for ids in (used, waiting, optional) if item.get("async") else (used, waiting):
                ids.add(item["call_id"])
    require(waiting <= optional, f"no tool output found for {waiting}")


def _function(block):
    return {"name": block["name"], "arguments": json.dumps(block["input"], ensure_ascii=False)}


def answer_chat(request, reply, dialect=None):
    words = "".join(block["text"] for block in reply.content if block["type"] == "text")
    message = {"role": "assistant", "content": words or None, "refusal": None, "annotations": []}
    if calls := [block for block in reply.content if block["type"] == "tool_use"]:
        message["tool_calls"] = [
            {"id": call["id"], "type": "function", "function": _function(call)} for call in calls
        ]
    if dialect == "deepseek":
        message["reasoning_content"] = "".join(b.get("thinking", "") for b in reply.content)
    if calls and dialect == "gemini":
        message["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": new_id("sig")}}
    if calls and dialect == "litellm":
        message["tool_calls"][0]["id"] += _SIGNED_ID
    read, written = count_tokens([request["messages"], request.get("tools")]), count_tokens(message)
    return {
        "id": new_id("chatcmpl"),
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request.get("model"),
        "choices": [
            {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
        ],
        "usage": {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        },
    }


def _as_item(block):
    if block["type"] == "thinking":
        summary = [{"type": "summary_text", "text": block["thinking"]}]
        sealed = new_id("sealed")
        return {
            "type": "reasoning",
            "id": new_id("rs"),
            "summary": summary,
            "encrypted_content": sealed,
        }
    if block["type"] == "tool_use":
        call = {"type": "function_call", "id": new_id("fc"), "call_id": block["id"]}
        return call | _function(block) | {"status": "completed"}
    part = {"type": "output_text", "text": block["text"], "annotations": []}
    message = {"type": "message", "id": new_id("msg"), "role": "assistant", "status": "completed"}
    return message | {"content": [part]}


def answer_responses(request, reply):
    output = list(map(_as_item, reply.content))
    read = count_tokens([request.get(key) for key in ("instructions", "input", "tools")])
    return {
        "id": new_id("resp"),
        "object": "response",
        "created_at": int(time.time()),
        "status": "completed",
        "model": request.get("model"),
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": request.get("tools", []),
        "usage": {
            "input_tokens": read,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": count_tokens(output),
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": read + count_tokens(output),
        },
    }
