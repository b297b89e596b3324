"""Puts system messages where Anthropic takes them: after a user turn, just before the reply."""

from memsvc.context.prompt.draft import Round, Slot
from memsvc.llm import fields
from memsvc.llm.formats import FORMATS, Format
from memsvc.llm.messages import Message, Opaque, Text
from memsvc.llm.quoting import enclose, escape


def changes_tools(message: Message) -> bool:
    has_own_blocks = message.role == "system" and Opaque in map(type, message.blocks)
    return has_own_blocks and FORMATS[message.format].server_edits


def sets_effort(message: Message) -> bool:
    return message.role == "system" and "output_config" in (message.fields or ())


def is_setting(message: Message) -> bool:
    """Unlike text, such a message must keep its place among the others."""
    return changes_tools(message) or sets_effort(message)


def place_system_messages(rounds: list[Round], target: Format) -> list[Round]:
    joined = rounds[:1]
    for round in rounds[1:]:
        if round.reply:
            joined.append(round)
        else:  # Nothing of its reply could be sent.
            joined[-1].inputs += round.inputs
    for round in joined:
        _place(round, target)
    return joined


def _place(round: Round, target: Format) -> None:
    """A change of tools moves to that place. Text that stands elsewhere becomes user text."""
    others = [index for index, slot in enumerate(round.inputs) if slot.message.role != "system"]
    inputs, trailing = [], []
    for index, slot in enumerate(round.inputs):
        message = slot.message
        follows_user = others and index > others[-1] and message.format == target
        # One that only sets the effort may stand anywhere.
        if message.role != "system" or not message.blocks:
            inputs.append(slot)
        elif follows_user or changes_tools(message):
            trailing.append(slot)
        else:
            if effort := fields.only(message.fields or {}, "output_config"):
                inputs.append(Slot(Message("system", [], effort, target), slot.entry))
            text = enclose("system_message", escape(message.text))
            inputs.append(Slot(Message("user", [Text(text)]), slot.entry))
    round.inputs = inputs + trailing
