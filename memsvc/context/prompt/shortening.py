"""Clears old tool results, and cuts large messages, as the window says."""

from memsvc.context.prompt.draft import Change, Round, Slot
from memsvc.context.session.state import BlockPosition, Cut
from memsvc.llm.editing import cut_block, with_arguments, with_content
from memsvc.llm.messages import Block, Call, Result, Text
from memsvc.policy import Clearing

PLACEHOLDER = "[Old result cleared to save space.]"


def clear(round: Round, before: BlockPosition, clearing: Clearing, changes: list[Change]) -> None:
    old_ids = {
        block.id
        for slot in round.reply
        if slot.entry
        for index, block in enumerate(slot.entry.message.blocks)
        if isinstance(block, Call)
        and (slot.entry.seq, index) < before
        and block.program_id is None
        and block.name not in clearing.exclude_tools
    }
    for slot in round.reply + round.inputs if old_ids else ():
        message = slot.message
        blocks = [_cleared(block, old_ids, clearing) for block in message.blocks]
        changed = [new for new, was in zip(blocks, message.blocks, strict=True) if new is not was]
        if changed:
            slot.message = message.holding(blocks)
            sizes = (message.tokens, slot.message.tokens)
            results = sum(isinstance(block, Result) for block in changed)
            changes.append(Change("cleared", slot.entry, *sizes, results))


def _cleared(block: Block, old_ids: set[str], clearing: Clearing) -> Block:
    if isinstance(block, Result) and block.call_id in old_ids and not _is_short(block):
        return with_content(block, [Text(PLACEHOLDER)])
    if isinstance(block, Call) and block.id in old_ids and block.arguments not in ({}, "{}"):
        inputs = clearing.clear_tool_inputs
        if inputs is True or (inputs and block.name in inputs):
            return with_arguments(block, {})
    return block


def _is_short(result: Result) -> bool:
    texts = [block.text for block in result.content if isinstance(block, Text)]
    return len(texts) == len(result.content) and sum(map(len, texts)) <= len(PLACEHOLDER)


def cut(slot: Slot, limit: Cut, changes: list[Change]) -> None:
    message, cap_tokens = slot.message, limit.cap_tokens
    blocks = [
        block if limit.spare_words and isinstance(block, Text) else cut_block(block, cap_tokens)
        for block in message.blocks
        if cap_tokens or isinstance(block, Text)
    ]
    if changed := len(message.blocks) - len({*map(id, blocks)} & {*map(id, message.blocks)}):
        slot.message = message.holding(blocks)
        changes.append(Change("cut", slot.entry, message.tokens, slot.message.tokens, changed))
