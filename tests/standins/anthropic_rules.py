"""The shape and order that the Messages API demands of a request."""

import base64
import io
import re

from PIL import Image

from tests.standins.replies import require, text

EDITING_BETA = "context-management-2025-06-27"
THRESHOLD_BETA = "compact-2026-01-12"
ON_DEMAND_BETA = "compact-2026-09-04"

_PARAMETERS = {
    *("model", "max_tokens", "messages", "system", "tools", "tool_choice", "thinking", "stream"),
    *("metadata", "stop_sequences", "output_config", "cache_control", "service_tier"),
    *("context_management", "compaction", "mcp_servers", "container"),
}
_FIELDS = {
    "text": ({"text"}, {"citations", "cache_control"}),
    "image": ({"source"}, {"transformations", "cache_control"}),
    "document": ({"source"}, {"citations", "context", "title", "cache_control"}),
    "thinking": ({"thinking", "signature"}, set()),
    "redacted_thinking": ({"data"}, set()),
    "tool_use": ({"id", "name", "input"}, {"caller", "toolset_name", "cache_control"}),
    "tool_result": (
        {"tool_use_id"},
        {"content", "is_error", "status", "toolset_name", "cache_control"},
    ),
}
_EDITS = {
    "clear_thinking_20251015": (EDITING_BETA, {"keep"}),
    "clear_tool_uses_20250919": (
        EDITING_BETA,
        {"trigger", "keep", "clear_at_least", "exclude_tools", "clear_tool_inputs"},
    ),
    "compact_20260112": (THRESHOLD_BETA, {"trigger", "instructions", "pause_after_compaction"}),
}


def blocks_of(content):
    return [text(content)] if isinstance(content, str) else list(content or ())


def merged(messages):
    """(role, blocks) for each turn, with neighbours of one role merged."""
    turns = []
    for message in messages:
        if not message.get("content"):
            continue  # It only sets the effort, and may stand anywhere.
        if turns and turns[-1][0] == message["role"]:
            turns[-1][1].extend(blocks_of(message.get("content")))
        else:
            turns.append((message["role"], blocks_of(message.get("content"))))
    return turns


def check(request, betas):
    require(request.keys() <= _PARAMETERS, f"extra inputs: {request.keys() - _PARAMETERS}")
    require(0 < len(request.get("messages", ())) <= 100_000, "messages: at least one is required")
    for block in blocks_of(request.get("system")):
        require(block.get("type") == "text", "system: only text")
        _check_block(block, "system")
    for tool in request.get("tools", ()):
        require("function" not in tool and ("input_schema" in tool or "type" in tool), "bad tool")
    for message in request["messages"]:
        _check_message(message, betas)
    turns = merged(request["messages"])
    _check_order(turns, request)
    _check_pairs(turns)
    _check_server_tools(turns)
    _check_programs(turns, request)
    _check_images(turns)
    _check_markers(request)
    _check_compaction(turns, request, betas)
    _check_edits(request, betas)


def _check_message(message, betas):
    role = message.get("role")
    require(role in ("user", "assistant", "system"), f"unexpected role {role}")
    own = {"clear_at", "output_config"} if role == "system" else set()
    require(message.keys() <= {"role", "content"} | own, f"extra inputs: {sorted(message)}")
    require(message.get("content") or "output_config" in message, "messages must not be empty")
    if "clear_at" in message:
        require("mid-conversation-system-clear-at-2026-08-21" in betas, "clear_at needs its beta")
    if "output_config" in message:
        require("mid-conversation-output-config-2026-07-01" in betas, "effort needs its beta")
    types = [block["type"] for block in blocks_of(message.get("content"))]
    if {"tool_addition", "tool_removal"} & set(types):
        require(role == "system", "a change of tools outside a system message")
        require("mid-conversation-tool-changes-2026-07-01" in betas, "tool changes need their beta")
    if "fallback" in types:
        require(any(beta.startswith("server-side-fallback") for beta in betas), "fallback's beta")
        declined = types[: types.index("fallback")]
        require(not {"thinking", "tool_use"} & set(declined), "a declined model's blocks")
    for block in blocks_of(message.get("content")):
        _check_block(block, role)


def _check_block(block, role):
    kind = block["type"]
    if kind in _FIELDS:
        needed, optional = _FIELDS[kind]
        require(needed <= block.keys() - {"type"} <= needed | optional, f"{kind}: {sorted(block)}")
    if kind == "text":
        require(block["text"].strip(), "text content blocks must contain non-whitespace text")
        require(role == "assistant" or not block.get("citations"), "citations on user text")
    if kind in ("tool_use", "thinking", "redacted_thinking", "compaction"):
        require(role == "assistant", f"{kind} outside an assistant message")
    if kind in ("image", "document"):
        require(role == "user", f"{kind} outside a user message")
    if kind == "tool_use":
        require(re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), "tool_use.id: bad pattern")
        require(re.fullmatch(r"[a-zA-Z0-9_-]{1,200}", block["name"]), "tool_use.name: bad pattern")
        require(isinstance(block["input"], dict), "tool_use.input: must be an object")
    if kind == "tool_result":
        require(role == "user", "tool_result outside a user message")
        require(not {"status", "is_error"} <= block.keys(), "status excludes is_error")
        for inner in block["content"] if isinstance(block.get("content"), list) else ():
            _check_block(inner, role)


def _check_order(turns, request):
    role, blocks = turns[0]
    require(role == "user" or blocks[0].get("signature"), "the first message must be the user's")
    require(role == "user" or blocks[0]["type"] == "compaction", "the first must be the user's")
    for index, (role, blocks) in enumerate(turns):
        if role == "system":
            require(turns[index - 1][0] == "user", "a system message must follow a user turn")
            following = [role for role, _ in turns[index + 1 : index + 2]]
            require(following != ["user"], "a system message must precede the assistant")
        if role == "assistant":
            require("thinking" not in blocks[-1]["type"], "the final block cannot be thinking")
    role, blocks = turns[-1]
    if role == "assistant" and "compaction" not in request:
        require(blocks[-1]["type"] != "text", "this model does not support prefill")


def _check_pairs(turns):
    used, waiting, running = set(), set(), set()
    for role, blocks in turns:
        results = [block for block in blocks if block["type"] == "tool_result"]
        require(blocks[: len(results)] == results, "tool_result blocks must come first")
        for result in results:
            call = result["tool_use_id"]
            require(call in waiting | running, f"unexpected tool_use_id {call}")
            waiting.discard(call)
            (running.add if result.get("status") == "running" else running.discard)(call)
        require(not waiting, f"tool_use without tool_result immediately after: {waiting}")
        for block in blocks if role == "assistant" else ():
            if block["type"] == "tool_use":
                require(block["id"] not in used, "tool_use ids must be unique")
                used.add(block["id"])
                waiting.add(block["id"])
    require(not waiting, f"tool_use without tool_result immediately after: {waiting}")


def _check_server_tools(turns):
    pending = set()
    for role, blocks in turns:
        for block in blocks:
            if block["type"].endswith("_tool_use"):
                pending.add(block["id"])
            elif block["type"].endswith("_tool_result"):
                require(block["tool_use_id"] in pending, "a server tool's result without its call")
                pending.remove(block["tool_use_id"])
            elif role == "user" and block["type"] != "tool_result":
                require(not pending, "a server tool's call without its result")


def _check_programs(turns, request):
    running, calls = set(), set()
    for block in (block for _, blocks in turns for block in blocks):
        if block["type"] == "server_tool_use":
            running.add(block["id"])
        elif block["type"].endswith("_tool_result"):
            running.discard(block["tool_use_id"])
        elif program := block.get("caller", {}).get("tool_id"):
            require(program in running, "a call from a program that is not running")
            calls.add(block["id"])
        if {block.get("id"), block.get("tool_use_id")} & calls:
            require("cache_control" not in block, "cache_control on a program's call or result")
    if any(block.get("tool_use_id") in calls for block in turns[-1][1]):
        require("container" in request, "container is required while a program waits")


def _check_images(turns):
    blocks = [block for _, blocks in turns for block in blocks]
    blocks += [
        inner for b in blocks if b["type"] == "tool_result" for inner in blocks_of(b.get("content"))
    ]
    data = [block["source"].get("data", "") for block in blocks if block["type"] == "image"]
    require(len(data) <= 100 and sum(map(len, data)) < 32_000_000, "too many images")
    for each in filter(None, data if len(data) > 20 else ()):
        size = Image.open(io.BytesIO(base64.b64decode(each))).size
        require(max(size) <= 2_000, "an image is too large for a request with many")


def _check_markers(request):
    blocks = [*request.get("tools", ()), *blocks_of(request.get("system"))]
    for message in request["messages"]:
        for block in blocks_of(message.get("content")):
            inner = block.get("content") if block["type"] == "tool_result" else None
            blocks += [*(inner if isinstance(inner, list) else ()), block]
    markers = [each["cache_control"] for each in [*blocks, request] if each.get("cache_control")]
    require(len(markers) <= 4, "at most 4 blocks may have cache_control")
    require(all(marker["type"] == "ephemeral" for marker in markers), "cache_control.type")
    lives = [marker.get("ttl", "5m") for marker in markers]
    require(lives == sorted(lives), "a 1h marker must not follow a 5m marker")


def _check_compaction(turns, request, betas):
    for index, (_, blocks) in enumerate(turns):
        for place, block in enumerate(blocks):
            if block["type"] != "compaction":
                continue
            require(block.get("content") != "", "compaction.content must not be empty")
            if block.get("signature"):
                require(ON_DEMAND_BETA in betas, "a signed compaction block needs its beta")
                require(index == place == 0, "compaction_block_misplaced")
                edits = request.get("context_management", {}).get("edits", ())
                require(
                    all("compact" not in e["type"] for e in edits), "threshold after a signed block"
                )
            else:
                require(THRESHOLD_BETA in betas, "a compaction block needs its beta")
    if "compaction" in request:
        require(ON_DEMAND_BETA in betas, "compaction needs its beta")
        require(request["compaction"].get("type") == "summarize", "compaction.type")
        require("context_management" not in request, "compaction excludes context_management")
        role, blocks = turns[-1]
        require(role != "assistant" or blocks[-1]["type"] == "text", "compaction_incomplete_turn")


def _check_edits(request, betas):
    for index, edit in enumerate(request.get("context_management", {}).get("edits", ())):
        require(edit["type"] in _EDITS, f"unknown edit {edit['type']}")
        beta, fields = _EDITS[edit["type"]]
        require(beta in betas, f"{edit['type']} needs the beta {beta}")
        require(edit.keys() <= fields | {"type"}, f"extra inputs: {sorted(edit)}")
        require(index == 0 or "thinking" not in edit["type"], "clear_thinking must come first")
        for quantity in (edit[key] for key in ("trigger", "clear_at_least") if edit.get(key)):
            require(quantity.keys() == {"type", "value"}, "a quantity is {type, value}")
        if edit["type"] == "compact_20260112" and edit.get("trigger"):
            require(edit["trigger"]["value"] >= 50_000, "the trigger must be at least 50000")
