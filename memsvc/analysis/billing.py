"""What a series of Anthropic requests would be billed, under the documented rules of its cache."""

from collections.abc import Iterator
from dataclasses import dataclass

from pydantic_core import to_json

from memsvc.llm.formats import read_message
from memsvc.llm.messages import Json, count_tokens
from memsvc.llm.tokens import estimate_json

_LOOKBACK_POSITIONS = 20
_SMALLEST_CACHED_TOKENS = 512
_READ_PRICE, _WRITE_PRICE = 0.1, 1.25


@dataclass(frozen=True, slots=True)
class Bill:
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
        prefixes: list[tuple[int, int, int]] = []
        markers = []
        digest, tokens, position, last_type = 0, 0, 0, None
        for role, block in _blocks(request):
            plain = {key: value for key, value in block.items() if key != "cache_control"}
            if (own := to_json([role, plain])) not in self._sizes:
                self._sizes[own] = estimate_block(role, plain)
            digest = hash((digest, own))
            tokens += self._sizes[own]
            kind = block.get("type")
            position += not (kind == last_type and kind in ("tool_use", "tool_result"))
            last_type = kind
            if block.get("cache_control"):
                markers.append(len(prefixes))
            prefixes.append((digest, tokens, position))

        read = cached = 0
        for marker in markers:
            for digest, size, position in prefixes[marker::-1]:
                if prefixes[marker][2] - position >= _LOOKBACK_POSITIONS:
                    break
                if digest in self._entries:
                    read = max(read, size)
                    break
        for digest, size, _ in (prefixes[marker] for marker in markers):
            if size >= _SMALLEST_CACHED_TOKENS:
                self._entries.add(digest)
                cached = size
        written = max(cached - read, 0)
        return Bill(read, written, tokens - read - written)


def _blocks(request: Json) -> Iterator[tuple[str, Json]]:
    for tool in request.get("tools") or ():
        yield "tools", tool
    system: Json = {"role": "system", "content": request.get("system") or []}
    for message in [system, *request["messages"]]:
        content = message.get("content") or []
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            yield message["role"], block
