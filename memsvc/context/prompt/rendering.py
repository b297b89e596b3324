"""Turns a draft into keyword arguments for the provider's SDK, with Anthropic's cache markers."""

from collections.abc import Iterator, Sequence
from itertools import islice

from memsvc.context.prompt.draft import Draft, Slot, user_text
from memsvc.context.prompt.layout import Layout
from memsvc.context.prompt.server_edits import server_parameters
from memsvc.llm.messages import Block, Call, Json, Media, Message, Opaque, Result, Text

_SMALLEST_CACHED_TOKENS = 512
_LOOKBACK_BLOCKS = 20
_BEFORE_BLOCKS = user_text("Background, which you need not repeat:")
_BEFORE_WORDS = user_text("Answer this message:")


def render(draft: Draft, layout: Layout) -> Json:
    format, options, tools = layout.format, layout.options, layout.instructions.tools
    system, slots = layout.instructions.system, draft.slots
    if format.cache_markers and options.cache_ttl != "off":
        system, slots = _with_cache_markers(draft, layout)
    if format.joins_user_messages:
        messages = _join_user_messages(slots, words_first=options.words_first)
    else:
        messages = [slot.message for slot in slots]
    request = ({"tools": tools} if tools else {}) | format.write_request(system, messages)
    if format.server_edits:
        request |= server_parameters(draft.slots, layout.history, options)
    return request


def _join_user_messages(slots: Sequence[Slot], *, words_first: bool) -> list[Message]:
    runs: list[list[Slot]] = []
    for slot in slots:
        if runs and slot.message.role == "user" == runs[-1][0].message.role:
            runs[-1].append(slot)
        else:
            runs.append([slot])
    return [run[0].message if len(run) == 1 else _joined(run, words_first) for run in runs]


def _joined(slots: list[Slot], words_first: bool) -> Message:
    run = [slot.message for slot in (slots if words_first else _words_last(slots))]
    blocks: list[Block] = [block for message in run for block in message.blocks]
    if all(type(block) is Text for block in blocks):  # Some chat templates take only a string.
        blocks = [Text("\n\n".join(message.words for message in run))]
    return next((message for message in run if message.fields), run[0]).holding(blocks)


def _words_last(slots: list[Slot]) -> list[Slot]:
    """Small models copy memsvc's blocks, and do not answer, unless these are set off this way."""
    spoken = [index for index, slot in enumerate(slots) if slot.entry]
    if not spoken or slots[-1].entry:
        return slots
    start, stop = spoken[0], spoken[-1] + 1
    return [_BEFORE_BLOCKS, *slots[:start], *slots[stop:], _BEFORE_WORDS, *slots[start:stop]]


def _with_cache_markers(draft: Draft, layout: Layout) -> tuple[list[Json], list[Slot]]:
    """The system prompt and the messages."""
    instructions = layout.instructions
    system, slots = instructions.system.copy(), draft.slots.copy()
    own = [b["cache_control"] for b in instructions.tools + system if "cache_control" in b]
    marker = {"type": "ephemeral"}
    # A longer life may not follow a shorter one.
    if layout.options.cache_ttl == "1h" and all(map(_lives_long, own)):
        marker["ttl"] = "1h"
    free = layout.format.cache_markers - len(own)
    if system and not own and instructions.tokens >= _SMALLEST_CACHED_TOKENS:
        # Before the user's facts, so that all users share the entry.
        end = len(instructions.prompt) - 1
        system[end] = system[end] | {"cache_control": marker}
        free -= 1
    for index in list(dict.fromkeys(_cache_points(draft, layout.turn_seq)))[:free]:
        *rest, last = (message := slots[index].message).blocks
        marked = Opaque(layout.format.write_block(last) | {"cache_control": marker})
        slots[index] = Slot(message.holding([*rest, marked]), slots[index].entry)
    return system, slots


def _lives_long(marker: object) -> bool:
    return isinstance(marker, dict) and marker.get("ttl") == "1h"


def _takes_marker(block: Block) -> bool:
    if type(block) is Call:
        return block.program_id is None
    return not block.for_program if type(block) is Result else type(block) in (Text, Media)


def _cache_points(draft: Draft, turn_seq: int) -> Iterator[int]:
    """The slots to mark, the most useful first."""
    slots, dropped_next_turn = draft.slots, set(map(id, draft.turn_blocks))

    def stable_before(stop: int) -> Iterator[int]:
        """Backwards, the slots that can be marked and that later requests will repeat."""
        for index in reversed(range(stop)):
            slot = slots[index]
            lasts = slot.entry or (slot.part != "recent" and id(slot) not in dropped_next_turn)
            if lasts and slot.message.role != "system" and _takes_marker(slot.message.blocks[-1]):
                yield index

    # The next step of a tool loop reads up to the end, and the next turn up to the turn's blocks.
    end = list(map(id, slots)).index(id(draft.turn_blocks[0])) if draft.turn_blocks else len(slots)
    yield from islice(stable_before(len(slots)), 1)
    yield from islice(stable_before(end), 1)
    # A marker looks back only so far, and a long tool loop may lie since the last turn's marker.
    blocks = 0
    for index in stable_before(end):
        entry = slots[index].entry
        if entry and entry.seq < turn_seq and entry.starts_turn:
            if blocks >= _LOOKBACK_BLOCKS:
                yield index
            return
        blocks += len(slots[index].message.blocks)
