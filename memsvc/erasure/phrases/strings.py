"""Visits every string of a message that people or tools wrote, in any provider's format."""

import json
import re
from collections.abc import Callable
from typing import Any, Literal

Place = Literal["text", "name", "metadata", "tool_call", "tool_result", "citation", "thinking"]
Replace = Callable[[str, Place], str]

_PLACES: dict[str, Place] = {
    "metadata": "metadata",
    "citations": "citation",
    "annotations": "citation",
    "tool_calls": "tool_call",
    "input": "tool_call",
    "arguments": "tool_call",
}
_FREE_FORM = ("metadata", "input", "arguments")
# A provider's own words and ids, which a request needs as they are.
_PROTOCOL = re.compile(
    r"(?:\w+_)?(?:type|role|id|model|status|reason|signature|tier)|encrypted_\w+|object|format"
    r"|created_at|detail|phase|caller|container|usage|cache_control|system_fingerprint|logprobs"
)
_ENCODED = re.compile(r"data:[^,]*;base64,.*|[A-Za-z0-9+/]{256,}={0,2}", re.DOTALL)


def map_strings(body: dict[str, Any], change: Replace) -> dict[str, Any]:
    """A copy in which `change` has replaced each string."""
    changed: dict[str, Any] = _in_message(body, "text", change)
    if isinstance(name := body.get("name"), str) and body.get("type") in (None, "message"):
        changed["name"] = change(name, "name")
    return changed


def list_strings(body: dict[str, Any]) -> list[tuple[str, Place]]:
    found: list[tuple[str, Place]] = []

    def note(text: str, place: Place) -> str:
        found.append((text, place))
        return text

    map_strings(body, note)
    return found


def _in_message(value: Any, place: Place, change: Replace) -> Any:
    if isinstance(value, list):
        return [_in_message(item, place, change) for item in value]
    if not isinstance(value, dict):
        return _in_data(value, place, change) if isinstance(value, str) else value
    kind = str(value.get("type"))
    if kind == "base64":
        return value
    if value.get("role") == "tool" or kind.endswith(("_result", "_output")):
        place = "tool_result"
    elif kind.endswith(("_use", "_call")):
        place = "tool_call"
    return {
        key: item
        if key == "name" or _PROTOCOL.fullmatch(key)
        else (_in_data if key in _FREE_FORM else _in_message)(item, _PLACES.get(key, place), change)
        for key, item in value.items()
    }


def _in_data(value: Any, place: Place, change: Replace) -> Any:
    """In an app's own data, keys and numbers count too."""
    if isinstance(value, list):
        return [_in_data(item, place, change) for item in value]
    if isinstance(value, dict):
        return {change(key, place): _in_data(item, place, change) for key, item in value.items()}
    if isinstance(value, int | float) and not isinstance(value, bool):
        changed = change(str(value), place)
        return value if changed == str(value) else changed
    if not isinstance(value, str) or _ENCODED.fullmatch(value):
        return value
    # Tools pass JSON as a string, in which the phrase may be escaped.
    if not value.lstrip().startswith(("{", "[", '"')):
        return change(value, place)
    try:
        data = json.loads(value)
        changed = _in_data(data, place, change)
    except (ValueError, RecursionError):
        return change(value, place)
    return value if changed == data else json.dumps(changed, ensure_ascii=value.isascii())
