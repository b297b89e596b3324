"""Lays a window out as messages that the provider accepts. The same input gives the same bytes."""

import math
from collections.abc import Collection, Sequence

from memsvc.context.options import Options
from memsvc.context.prompt import thinking
from memsvc.context.prompt.dates import Calendar
from memsvc.context.prompt.draft import Change, Draft, Round, Slot, into_rounds, user_text
from memsvc.context.prompt.instructions import Instructions
from memsvc.context.prompt.media import find_media, without_media
from memsvc.context.prompt.server_edits import find_compaction
from memsvc.context.prompt.shortening import clear, cut
from memsvc.context.prompt.system_messages import place_system_messages, sets_effort
from memsvc.context.prompt.thinking import PrefixHash
from memsvc.context.prompt.tool_pairing import pair_tools
from memsvc.context.session.history import Entry, History
from memsvc.context.session.state import Window
from memsvc.llm.formats import FORMATS
from memsvc.llm.messages import Block, Call, Compaction, Message, Result, Text, Thinking
from memsvc.llm.quoting import speaker_label
from memsvc.llm.reading import is_paused
from memsvc.llm.translation import translate

FILLER = "[No message from the user here.]"


class Layout:
    def __init__(
        self,
        history: History,
        options: Options,
        instructions: Instructions,
        calendar: Calendar,
        turn_seq: int,
        hash_key: bytes,
    ) -> None:
        self.history = history
        self.options = options
        self.format = FORMATS[options.format]
        self.instructions = instructions
        self.calendar = calendar
        self.turn_seq = turn_seq
        self._hash_key = hash_key
        self._thinks = Thinking in history.block_types
        self._last: tuple[Window, list[Round], list[Change]] | None = None

    def draft(
        self,
        window: Window,
        opening: Sequence[Slot] = (),
        turn_blocks: Sequence[Slot] = (),
        stale: Collection[int] | None = None,
    ) -> Draft:
        """`opening` goes before the messages, and `turn_blocks` beside the newest turn.

        `stale` names the messages whose thinking must be left out. None names them all.
        """
        if self._last is None or self._last[0] != window:
            self._last = (window, *self._rounds(window))
        rounds, changes = self._last[1], self._last[2].copy()
        slots = [*self._compaction(window), *opening]
        turn = self._turn(rounds)
        for round in rounds:
            slots += round.reply
            slots += round.beside_inputs(turn_blocks) if round is turn else round.inputs
        slots = self._alternate(slots, rounds, changes)

        def allowed(entry: Entry) -> bool:
            wanted = stale is not None and entry.seq not in stale
            return wanted and not self.history.may_repeat_expired(entry)

        thinking_tokens, dropped = 0, list[int]()
        if self._thinks:
            prefix = self.prefix_hash()
            slots, thinking_tokens, dropped = thinking.drop_stale(slots, prefix, allowed, changes)
        tokens = sum([slot.message.tokens for slot in slots])
        return Draft(slots, changes, turn_blocks, tokens, thinking_tokens, dropped)

    def prefix_hash(self) -> PrefixHash | None:
        if not self.format.signs_thinking:
            return None
        instructions = self.instructions.tools + self.instructions.system
        return PrefixHash(self.format, instructions, self._hash_key)

    def _turn(self, rounds: list[Round]) -> Round:
        return next(round for round in reversed(rounds) if round.seq <= self.turn_seq)

    def _rounds(self, window: Window) -> tuple[list[Round], list[Change]]:
        changes: list[Change] = []
        compacted = find_compaction(self.history, window, self.options)
        in_place = compacted.entry if compacted and compacted.can_stay else None
        slots = []
        for entry in self.history.entries:
            if window.holds(entry.seq):
                message = self._sendable(entry, window, entry is in_place, changes)
                if message.blocks or sets_effort(message):
                    slots.append(Slot(message, entry))
        _name_speakers(slots)
        rounds = into_rounds(slots)
        for round in rounds:
            if round.seq <= window.cleared[0]:
                clear(round, window.cleared, self.options.clearing, changes)
        for slot in slots if window.cuts else ():
            if slot.entry and slot.entry.seq in window.cuts:
                cut(slot, window.cuts[slot.entry.seq], changes)
        if has_more_than_text := self.history.block_types - {Text}:
            pair_tools(rounds, self.options.format, self.instructions.tools, changes)
        for round in rounds if self._thinks else ():
            thinking.drop_trailing(round, changes)
        if self.format.strict_turns and any(e.role == "system" for e in self.history.entries):
            rounds = place_system_messages(rounds, self.options.format)
        if self.options.pins:
            self.calendar.mark_gaps(rounds)
            if has_more_than_text:
                self.calendar.keep_dates(rounds, self._turn(rounds))
        return rounds, changes

    def _sendable(
        self, entry: Entry, window: Window, keeps_compaction: bool, changes: list[Change]
    ) -> Message:
        message = entry.message
        # Most messages are one plain text, call or result, and need none of the steps below.
        if len(message.blocks) == 1 and not message.fields:
            only = message.blocks[0]
            if type(only) is Text and not only.native and only.text.strip():
                return message
            is_text_result = type(only) is Result and [*map(type, only.content)] == [Text]
            if (is_text_result or type(only) is Call) and message.format == self.options.format:
                return message
        losses = 0
        if entry.seq <= window.media_from[0]:
            first_kept = window.media_from[1] if entry.seq == window.media_from[0] else math.inf
            if losses := int(min(len([*find_media(message.blocks)]), first_kept)):
                message = message.holding(without_media(message.blocks, first_kept))
        message, untranslated = translate(message, self.options.format)
        if losses := losses + untranslated:
            changes.append(Change("blocks_replaced", entry, entry.tokens, message.tokens, losses))
        # A citation points into earlier messages, and holds only while those are all there.
        edited = window.start or window.cuts or window.cleared[0] or window.media_from[0]
        cites = not (edited or self.history.expired_seq)
        blocks: list[Block] = []
        for block in message.blocks:
            if isinstance(block, Compaction):
                if block.text and keeps_compaction:
                    blocks.append(block)
            elif not isinstance(block, Text):
                blocks.append(block)
            elif block.text.strip():
                stale = not cites and block.native and "citations" in block.native
                blocks.append(Text(block.text) if stale else block)
        return message if blocks == message.blocks else message.holding(blocks)

    def _compaction(self, window: Window) -> list[Slot]:
        """The provider ignores what precedes a compaction block, so the block comes first."""
        entry = self.history.find(window.compaction) if window.compaction else None
        blocks = [b for b in entry.message.blocks if isinstance(b, Compaction)] if entry else []
        return [Slot(Message("assistant", [block]), part="summary") for block in blocks[-1:]]

    def _alternate(
        self, slots: list[Slot], rounds: list[Round], changes: list[Change]
    ) -> list[Slot]:
        """Puts a user turn wherever the provider needs one. Most need one only at the start."""
        strict = self.format.strict_turns
        reply_starts = {id(round.reply[0]) for round in rounds if round.reply} if strict else ()
        laid: list[Slot] = []
        last: Message | None = None

        def fill() -> None:
            laid.append(user_text(FILLER))
            changes.append(Change("turn_added", None, 0, laid[-1].message.tokens))

        def needs_user(slot: Slot) -> bool:
            if slot.message.role == "system":
                return strict and bool(slot.message.blocks)
            if last is None:
                return not _may_open(slot.message)
            return id(slot) in reply_starts and not is_paused(last)

        for slot in slots if strict else slots[:1]:
            is_due = last is None or last.role == "assistant"
            if is_due and slot.message.role in ("assistant", "system") and needs_user(slot):
                fill()
            laid.append(slot)
            last = slot.message if slot.message.blocks else last
        ends_in_answer = last and last.role == "assistant" and not is_paused(last)
        if last is None or (strict and ends_in_answer and not self.options.compacts_now):
            fill()
        return laid if strict else laid + slots[1:]


def _name_speakers(slots: list[Slot]) -> None:
    """Writes a name into the text where the format has no field for it.

    That is done for a person who answers in the model's place, and for a change of user.
    """
    user_name = None
    for index, slot in enumerate(slots):
        message, entry = slot.message, slot.entry
        if not (entry and (name := entry.body.get("name")) and message.words):
            continue
        has_field = "name" in (message.fields or ())
        if message.role == "user":
            is_merged = index and slots[index - 1].message.role == "user"
            wanted = user_name not in (None, name) and (is_merged or not has_field)
            user_name = name
        else:
            wanted = message.role == "assistant" and not (
                entry.context_id or has_field or Thinking in map(type, message.blocks)
            )
        if wanted:
            label = Text(f"[{speaker_label(message.role, name)}]")
            slot.message = message.holding([label, *message.blocks])


def _may_open(message: Message) -> bool:
    block = message.blocks[0]
    return isinstance(block, Compaction) and (block.signed or not block.text)
