"""Makes tool calls and results pair up as providers demand, whatever the stored history holds."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace

from memsvc.context.models import EditType
from memsvc.context.prompt.draft import Change, Round, Slot
from memsvc.llm.editing import edit_call, with_arguments
from memsvc.llm.formats import FORMATS, Format
from memsvc.llm.messages import Block, Call, Json, Message, Opaque, Result, Text, count_tokens
from memsvc.llm.reading import is_paused

NO_RESULT = "No result was recorded: the call was interrupted."
_NOT_PLAIN = re.compile(r"[^a-zA-Z0-9_-]")


def pair_tools(
    rounds: Sequence[Round], target: Format, tools: list[Json], changes: list[Change]
) -> None:
    """`tools` are those that the request declares."""
    _drop_unpaired_server_calls(rounds, target, changes)
    pairing = _Pairing(target, tools, changes)
    for round in rounds:
        pairing.pair(round)


class _Pairing:
    """Pairs by position, since real logs reuse ids."""

    def __init__(self, target: Format, tools: list[Json], changes: list[Change]) -> None:
        self._target, self._format = target, FORMATS[target]
        self._changes = changes
        functions = filter(None, map(self._format.read_tool, tools))
        self._declared = [function.get("name") for function in functions]
        self._used: set[str] = set()
        self._running: dict[str, str] = {}
        """Calls that may be answered in a later round: the stored id, and the one sent."""
        self._built_in: dict[str | None, str] = {}
        """The same for the calls of built-in tools that await their output."""

    def pair(self, round: Round) -> None:
        for slot in round.reply + round.inputs if self._format.has_items else ():
            if Opaque in map(type, slot.message.blocks):
                blocks = [self._with_valid_id(slot, block) for block in slot.message.blocks]
                if blocks != slot.message.blocks:
                    slot.message = slot.message.holding(blocks)
        waiting: dict[str, deque[str]] = defaultdict(deque)
        for slot in round.reply:
            if Call in map(type, slot.message.blocks):
                self._mend_calls(slot, waiting)
        results: list[Slot] = []
        others: list[Slot] = []
        for slot in round.inputs:
            message = slot.message
            if message.role != "tool" and Result not in map(type, message.blocks):
                others.append(slot)
                continue
            answers, rest = self._sort_blocks(slot, waiting)
            if message.role == "tool" and answers == message.blocks:
                results.append(slot)
                continue
            if answers:
                results.append(Slot(Message("tool", answers), slot.entry))
            if rest:
                others.append(Slot(Message("user", rest), slot.entry))
        for sent in waiting.values():
            for call_id in sent:
                stand_in = Message("tool", [Result(call_id, [Text(NO_RESULT)], is_error=True)])
                results.append(Slot(stand_in))
                entry = round.reply[-1].entry
                self._changes.append(Change("result_added", entry, 0, stand_in.tokens))
        round.inputs = results + others

    def _mend_calls(self, slot: Slot, waiting: dict[str, deque[str]]) -> None:
        blocks = list(slot.message.blocks)
        for index, call in enumerate(slot.message.blocks):
            if not isinstance(call, Call):
                continue
            sent = call
            if self._format.parses_arguments and _has_broken_arguments(call):
                sent = with_arguments(call, call.arguments_object)
                self._changes.append(Change("blocks_replaced", slot.entry, 0, 0))
            call_id, name = self._unique(call.id, slot.message.format), self._valid(call.name)
            if (call_id, name) != (call.id, call.name):
                sent = edit_call(sent, id=call_id, name=name)
                self._changes.append(Change("call_renamed", slot.entry, 0, 0))
            if call.native and call.native.get("async"):
                self._running[call.id] = call_id
            else:
                waiting[call.id].append(call_id)
            blocks[index] = sent
        if blocks != slot.message.blocks:
            slot.message = slot.message.holding(blocks)

    def _with_valid_id(self, slot: Slot, block: Block) -> Block:
        """The call of a built-in tool, or its output, has the same limits as a function's."""
        if not isinstance(block, Opaque):
            return block
        # A program keeps its id, by which its own calls name it.
        if block.opens and block.native["type"] != "program":
            sent = self._built_in[block.opens] = self._unique(block.opens, slot.message.format)
            if sent != block.opens:
                self._changes.append(Change("call_renamed", slot.entry, 0, 0))
        elif not (sent := self._built_in.pop(block.closes, "")):
            return block
        return Opaque(block.native | {"call_id": sent}, block.opens and sent, block.closes and sent)

    def _valid(self, name: str) -> str:
        """Models make up names that their own API refuses. It does take those of declared tools."""
        plain = _NOT_PLAIN.sub("_", name[: self._format.longest_tool_name])
        return name if plain == name or name in self._declared else plain

    def _unique(self, call_id: str, source: Format) -> str:
        any_length = source == self._target and self._format.keeps_own_call_ids
        sent = _NOT_PLAIN.sub("_", call_id) if self._format.plain_call_ids else call_id
        while sent in self._used or (len(sent) > self._format.longest_call_id and not any_length):
            suffix = f"_{len(self._used)}"
            sent = (sent[:30] if sent[:30] + suffix != sent else "_" + sent[:29]) + suffix
        self._used.add(sent)
        return sent

    def _sort_blocks(
        self, slot: Slot, waiting: dict[str, deque[str]]
    ) -> tuple[list[Block], list[Block]]:
        answers: list[Block] = []
        rest: list[Block] = []
        for block in slot.message.blocks:
            if not isinstance(block, Result):
                is_item = isinstance(block, Opaque) and self._format.has_items
                (answers if is_item else rest).append(block)
                continue
            queue = waiting.get(block.call_id)
            sent = queue.popleft() if queue else self._running.pop(block.call_id, None)
            if sent is None:
                self._changes.append(Change("result_dropped", slot.entry, count_tokens(block), 0))
                continue
            if block.running:
                self._running[block.call_id] = sent
            same = sent == block.call_id
            answers.append(block if same else replace(block, call_id=sent, native=None))
        return answers, rest


def _has_broken_arguments(call: Call) -> bool:
    """Servers that speak OpenAI's chat form parse them, and a reply may have been cut off."""
    if not isinstance(call.arguments, str) or "custom" in (call.native or ()):
        return False
    return not call.arguments or call.arguments_object == {"input": call.arguments}


def _drop_unpaired_server_calls(
    rounds: Sequence[Round], target: Format, changes: list[Change]
) -> None:
    """A provider's own tools have results that memsvc cannot make up."""
    # Dropping a call can end a paused turn, and so part another pair.
    while unpaired := _find_unpaired(rounds, target):
        for slot, block in unpaired:
            is_result = isinstance(block, Opaque) and block.closes
            type: EditType = "result_dropped" if is_result else "call_dropped"
            changes.append(Change(type, slot.entry, count_tokens(block), 0))
        dropped = {id(block) for _, block in unpaired}
        for slot in {id(slot): slot for slot, _ in unpaired}.values():
            slot.message = slot.message.holding(
                [block for block in slot.message.blocks if id(block) not in dropped]
            )
        for round in rounds:
            for slots in (round.reply, round.inputs):
                slots[:] = [
                    each for each in slots if each.message.blocks or each.message.role == "system"
                ]


def _find_unpaired(rounds: Sequence[Round], target: Format) -> list[tuple[Slot, Block]]:
    opened: dict[str, tuple[Slot, Opaque]] = {}
    unpaired: list[tuple[Slot, Block]] = []
    for round in rounds:
        for slot in round.reply + round.inputs:
            for block in slot.message.blocks:
                if type(block) is Call and block.program_id and block.program_id not in opened:
                    unpaired.append((slot, block))
                if type(block) is not Opaque:
                    continue
                if block.opens:
                    if block.opens in opened:
                        unpaired.append(opened[block.opens])
                    opened[block.opens] = (slot, block)
                elif block.closes and not opened.pop(block.closes, None):
                    unpaired.append((slot, block))
        if opened and not _goes_on(round, target):
            unpaired += opened.values()
            opened.clear()
    return unpaired


def _goes_on(round: Round, target: Format) -> bool:
    """A provider runs its pending call when the turn that made it comes back unfinished."""
    calls = [block for slot in round.reply for block in slot.message.blocks if type(block) is Call]
    if round.reply and round.reply[-1].message.format == target and FORMATS[target].pauses_turns:
        unfinished = bool(calls) or is_paused(round.reply[-1].message)
    else:
        unfinished = any(call.program_id for call in calls)
    # A system message needs a user turn before it, which ends the reply unless it holds results.
    inputs = [slot.message for slot in round.inputs]
    if calls:
        inputs = [each for each in inputs if each.role != "system" or each.words]
    return unfinished and all(type(block) is Result for each in inputs for block in each.blocks)
