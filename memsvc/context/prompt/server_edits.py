"""Anthropic's own editing, compaction and betas: the parameters out, and the blocks back."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from memsvc.context.options import LOWEST_COMPACTION_TRIGGER, Compacting, Options
from memsvc.context.prompt.draft import Change, Slot
from memsvc.context.prompt.thinking import read_context_id
from memsvc.context.session.history import Entry, History, read_report
from memsvc.context.session.state import Window
from memsvc.llm.messages import Compaction, Json, Opaque

_EDITING_BETA = "context-management-2025-06-27"
_THRESHOLD_BETA = "compact-2026-01-12"
_ON_DEMAND_BETA = "compact-2026-09-04"
_BETAS = {
    "clear_at": "mid-conversation-system-clear-at-2026-08-21",
    "output_config": "mid-conversation-output-config-2026-07-01",
    "tool_addition": "mid-conversation-tool-changes-2026-07-01",
    "tool_removal": "mid-conversation-tool-changes-2026-07-01",
    "tool_definition": "inline-tools-2026-09-15",
    "fallback": "server-side-fallback-2026-07-01",
}


class Compacted(NamedTuple):
    entry: Entry
    first_seq: int
    """Where the messages that its block does not cover begin."""
    can_stay: bool
    """Whether the provider also takes the block after the messages that it covers."""


def server_parameters(slots: Sequence[Slot], history: History, options: Options) -> Json:
    betas: list[str] = []
    edits: list[Json] = []
    parameters: Json = {}
    signed = {block.signed for block in compactions(slots)} if history.compactions else set()
    if options.clearing.mode == "server" and not options.compacts_now:
        betas.append(_EDITING_BETA)
        edits += _clearing_edits(options)
    # A request with a signed block cannot be compacted by threshold.
    if False in signed or (options.compaction and not options.compacts_now and not signed):
        betas.append(_THRESHOLD_BETA)
        edits.append(_threshold_edit(options))
    if True in signed or options.compacts_now:
        betas.append(_ON_DEMAND_BETA)
    if options.compaction and options.compacts_now:
        parameters["compaction"] = {"type": "summarize"} | _instructions(options.compaction)
    elif edits:
        parameters["context_management"] = {"edits": edits}
    if container := _container_in_use(slots, history):
        parameters["container"] = container
    betas += dict.fromkeys(_BETAS[name] for name in _features(slots) if name in _BETAS)
    return parameters | ({"betas": betas} if betas else {})


def compactions(slots: Sequence[Slot]) -> list[Compaction]:
    return [block for slot in slots for block in slot.message.blocks if type(block) is Compaction]


def _features(slots: Sequence[Slot]) -> Iterator[str]:
    """The names of the fields and blocks in use that may need a beta."""
    for slot in slots:
        if slot.message.fields:
            yield from slot.message.fields
        for block in slot.message.blocks:
            if type(block) is Opaque:
                tool = block.native.get("tool")
                yield from (block.native["type"], str(isinstance(tool, dict) and tool.get("type")))


def _container_in_use(slots: Sequence[Slot], history: History) -> object:
    """Code that waits for a tool's result goes on only in the container that it runs in."""
    for slot in reversed(slots) if history.in_loop else ():
        if slot.entry and slot.entry.seq > history.turn_seq and slot.message.role == "assistant":
            container = slot.entry.body.get("container")
            if isinstance(container, dict):
                return container.get("id")
    return None


def _clearing_edits(options: Options) -> list[Json]:
    clearing, budget = options.clearing, options.budget_tokens
    edit: Json = {"type": "clear_tool_uses_20250919", "keep": clearing.keep.model_dump()}
    if clearing.trigger is None:
        edit |= {"trigger": _tokens(budget // 2), "clear_at_least": _tokens(budget // 4)}
    edit |= clearing.model_dump(exclude={"mode", "keep_thinking"}, exclude_defaults=True)
    if (keep := clearing.keep_thinking) is None:
        return [edit]
    turns = keep if keep == "all" else {"type": "thinking_turns", "value": keep}
    return [{"type": "clear_thinking_20251015", "keep": turns}, edit]


def _threshold_edit(options: Options) -> Json:
    edit: Json = {"type": "compact_20260112"}
    if compaction := options.compaction:
        edit |= {"trigger": _tokens(compaction_trigger(options))} | _instructions(compaction)
        if compaction.pause_after_compaction:
            edit["pause_after_compaction"] = True
    return edit


def compaction_trigger(options: Options) -> int:
    if options.compaction and options.compaction.trigger:
        return options.compaction.trigger.value
    return max(options.budget_tokens // 2, LOWEST_COMPACTION_TRIGGER)


def _tokens(value: int) -> Json:
    return {"type": "input_tokens", "value": max(value, 1)}


def _instructions(compaction: Compacting) -> Json:
    return {"instructions": compaction.instructions} if compaction.instructions else {}


def compaction_of(entry: Entry, history: History, options: Options) -> Compaction | None:
    """The entry's compaction block, if it succeeded and may be sent."""
    if entry.message.format == options.format and not history.may_repeat_expired(entry):
        for block in reversed(entry.message.blocks):
            if isinstance(block, Compaction) and (block.text or block.sealed):
                return block
    return None


def find_compaction(history: History, window: Window, options: Options) -> Compacted | None:
    """The newest block that the window does not use yet."""
    for entry in reversed(history.compactions):
        unused = entry.seq >= window.start and entry.seq > window.compaction
        if unused and (block := compaction_of(entry, history, options)):
            # One made on demand covers its request, which may have left out the newest turn.
            answered = read_context_id(entry.context_id) if block.signed else None
            first_seq = min(answered[1] + 1, entry.seq) if answered else entry.seq
            return Compacted(entry, first_seq, can_stay=bool(block.text) and not block.signed)
    return None


def applied_edits(history: History) -> Iterator[Change]:
    """What Anthropic reported with its newest reply."""
    reply = next((each for each in reversed(history.entries) if each.role == "assistant"), None)
    for applied in read_report(None, reply.body)[1] if reply else ():
        counts = {key: value for key, value in applied.items() if type(value) is int}
        tokens = counts.get("cleared_input_tokens", 0)
        if "cleared_tool_uses" in counts:
            yield Change("server_cleared", reply, tokens, 0, counts["cleared_tool_uses"])
        if turns := counts.get("cleared_thinking_turns"):
            yield Change("server_thinking_cleared", reply, tokens, 0, turns)
