"""What a series of Anthropic requests would be billed, under the documented rules of its cache."""

from collections.abc import Iterator
from typing import NamedTuple

from pydantic_core import to_json

from memsvc.llm.messages import Json, count_tokens
from memsvc.llm.reading import read_message
from memsvc.llm.tokens import estimate_json

_LOOKBACK_POSITIONS = 20
_SMALLEST_CACHED_TOKENS = 512
_READ_PRICE, _WRITE_PRICE = 0.1, 1.25


class Bill(NamedTuple):
    read: int
    written: int
    uncached: int

    @property
    def tokens(self) -> int:
        return self.read + self.written + self.uncached

    def cost(self) -> float:
        """In uncached input tokens."""
        return self.read * _READ_PRICE + self.written * _WRITE_PRICE + self.uncached


def estimate_block(role: str, block: Json) -> int:
    if role == "tools":
        return estimate_json(block)
    return count_tokens(read_message("anthropic", {"role": role, "content": [block]}).blocks[0])


class PromptCache:
    """Entries never expire: it stands for a conversation without long pauses."""

    def __init__(self) -> None:
        self._entries: set[int] = set()
        self._sizes: dict[bytes, int] = {}

    def bill(self, request: Json) -> Bill:
        prefix, tokens, position, last_type = 0, 0, 0, None
        hit_tokens, hit_position, read, cached = 0, 0, 0, 0
        for role, block in _blocks(request):
            plain = {key: value for key, value in block.items() if key != "cache_control"}
            if (own := to_json([role, plain])) not in self._sizes:
                self._sizes[own] = estimate_block(role, plain)
            prefix, tokens, kind = hash((prefix, own)), tokens + self._sizes[own], block.get("type")
            # A run of calls, or of results, is one position.
            position += not (kind == last_type and kind in ("tool_use", "tool_result"))
            last_type = kind
            if prefix in self._entries:
                hit_tokens, hit_position = tokens, position
            # A marker reads the nearest entry before it, and writes one.
            if block.get("cache_control") and tokens >= _SMALLEST_CACHED_TOKENS:
                read = hit_tokens if position - hit_position < _LOOKBACK_POSITIONS else read
                cached = tokens
                self._entries.add(prefix)
        return Bill(read, cached - read, tokens - cached)


def _blocks(request: Json) -> Iterator[tuple[str, Json]]:
    for tool in request.get("tools") or ():
        yield "tools", tool
    system: Json = {"role": "system", "content": request.get("system") or []}
    for message in [system, *request["messages"]]:
        content = message.get("content") or []
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            yield message["role"], block
