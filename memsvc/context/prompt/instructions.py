"""What precedes the conversation: the tools, the system prompt and the app's pinned facts."""

from collections.abc import Sequence

from memsvc.context.options import Options
from memsvc.facts.versions import FactVersion
from memsvc.llm import fields
from memsvc.llm.formats import FORMATS
from memsvc.llm.messages import MESSAGE_TOKENS, Json
from memsvc.llm.quoting import enclose, escape, quote
from memsvc.llm.tokens import estimate_json, estimate_text
from memsvc.llm.translation import translate_tool

_TOOL_USE_TOKENS = 560
"""The instructions that Anthropic adds once any tool is declared."""
_BUILT_IN_TOOL_TOKENS = 1_800
"""The provider's own tools are declared by name, and their description is billed."""
_CONVERSATION_MARKERS = 2
"""Of the provider's cache markers, the app may use only the rest."""


class Instructions:
    def __init__(self, options: Options, stored: Sequence[str], facts: Sequence[FactVersion]):
        """`stored` are the system messages that open the session."""
        given = [{"text": options.system}] if isinstance(options.system, str) else options.system
        prompt = fields.each({"system": given}, "system", _read_block)
        for text in stored:
            if all(text != block["text"] for block in prompt):
                prompt.append({"type": "text", "text": text})
        self.prompt = [block for block in prompt if block["text"].strip()]
        self.tools = [dict(translate_tool(tool, options.format)) for tool in options.tools]

        kept = FORMATS[options.format].cache_markers - _CONVERSATION_MARKERS
        marked = [block for block in self.tools + self.prompt if "cache_control" in block]
        for block in marked[:-kept] if kept > 0 else marked:
            del block["cache_control"]

        pinned = [{"type": "text", "text": write_pinned(facts)}] if facts else []
        self.facts, self.system = facts, self.prompt + pinned
        self.prompt_tokens, self.pinned_tokens = _count(self.prompt), _count(pinned)
        self.tools_tokens = _count_tools(self.tools)
        self.tokens = self.tools_tokens + self.prompt_tokens + self.pinned_tokens


def write_pinned(facts: Sequence[FactVersion]) -> str:
    lines = "\n".join(f"{escape(fact.key)}: {quote(fact.value)}" for fact in facts)
    return enclose("pinned_facts", lines) if facts else ""


def _read_block(raw: Json) -> Json:
    text = fields.required(raw, "text", str)
    marker = fields.optional(raw, "cache_control", dict)
    return {"type": "text", "text": text} | ({"cache_control": marker} if marker else {})


def _count(blocks: list[Json]) -> int:
    return sum(MESSAGE_TOKENS + estimate_text(block["text"]) for block in blocks)


def _count_tools(tools: list[Json]) -> int:
    if not tools:
        return 0
    built_in = sum(tool.get("type") not in (None, "custom", "function") for tool in tools)
    return _TOOL_USE_TOKENS + estimate_json(tools) + built_in * _BUILT_IN_TOOL_TOKENS
