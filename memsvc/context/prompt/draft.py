"""A request as it is being built: messages, where each came from, and what was done to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from memsvc.context.models import EditType
from memsvc.context.session.history import Entry
from memsvc.llm.messages import Message, Text

Part = Literal["facts", "profile", "summary", "recent", "snippets"]


@dataclass(slots=True)
class Slot:
    """A message as it will be sent."""

    message: Message
    entry: Entry | None = None
    """None for what memsvc wrote."""
    part: Part = "recent"
    shows: Sequence[Any] = ()
    """The facts, statements, summary or snippets that the message quotes."""


def user_text(text: str, part: Part = "recent", shows: Sequence[Any] = ()) -> Slot:
    return Slot(Message("user", [Text(text)]), None, part, shows)


@dataclass(slots=True)
class Round:
    """A reply of the model's, and the results and user messages that follow it."""

    seq: int
    reply: list[Slot]
    inputs: list[Slot]

    def beside_inputs(self, blocks: Sequence[Slot]) -> list[Slot]:
        """The blocks follow the user's words, and precede the system messages that end the turn."""
        end = len(self.inputs)
        while end and self.inputs[end - 1].message.role == "system":
            end -= 1
        return [*self.inputs[:end], *blocks, *self.inputs[end:]]


class Change(NamedTuple):
    """One way in which a message differs from what is stored."""

    type: EditType
    entry: Entry | None
    tokens_before: int
    tokens_after: int
    items: int = 1


@dataclass(slots=True)
class Draft:
    slots: list[Slot]
    changes: list[Change]
    turn_blocks: Sequence[Slot]
    """Those of the slots that go beside the newest turn, and that the next turn drops."""
    tokens: int
    """Of the messages alone, uncorrected."""
    thinking_tokens: int
    stale_thinking: list[int]

    def shown(self, part: Part) -> list[Any]:
        return [item for slot in self.slots if slot.part == part for item in slot.shows]

    def saved_by(self, type: EditType) -> int:
        return sum(c.tokens_before - c.tokens_after for c in self.changes if c.type == type)


def into_rounds(slots: list[Slot]) -> list[Round]:
    rounds = [current := Round(0, [], [])]
    answered: str | None = None
    for slot in slots:
        assert slot.entry
        if slot.message.role != "assistant":
            current.inputs.append(slot)
            continue
        # Replies to different contexts are different rounds, even with nothing between them.
        context_id = slot.entry.context_id
        if current.inputs or not current.reply or (context_id and context_id != answered):
            rounds.append(current := Round(slot.entry.seq, [], []))
        current.reply.append(slot)
        answered = context_id
    return rounds
