"""Keeps only the thinking that the provider will accept.

Anthropic signs thinking over the system prompt, the tools and all earlier messages. A context's
id holds a hash of that prefix, so the id stored with a reply tells whether it is still the same.
"""

import hashlib
import secrets
from collections.abc import Callable, Iterable
from typing import Any

from pydantic_core import to_json

from memsvc.context.prompt.draft import Change, Round, Slot
from memsvc.context.session.history import Entry
from memsvc.llm import fields
from memsvc.llm.formats.base import ProviderFormat
from memsvc.llm.messages import Json, Thinking, count_tokens


def new_context_id(prefix_hash: str, through_seq: int) -> str:
    return f"ctx_{prefix_hash}_{through_seq}_{secrets.token_hex(6)}"


def read_context_id(context_id: str | None) -> tuple[str, int] | None:
    """The hash of the prefix, and the last message that the context held."""
    match (context_id or "").split("_"):
        case ["ctx", prefix_hash, seq, _] if seq.isdecimal():
            return prefix_hash, int(seq)
    return None


class PrefixHash:
    """A running hash of a request, without its cache markers."""

    def __init__(self, format: ProviderFormat, instructions: Iterable[Json], key: bytes) -> None:
        self._write_block = format.write_block
        self._hash = hashlib.blake2b(key=key, digest_size=12)
        self._pending: list[Any] = [fields.without(each, "cache_control") for each in instructions]

    def add(self, *slots: Slot) -> None:
        for slot in slots:
            self._pending += (slot.message.role, *map(self._write_block, slot.message.blocks))

    def hexdigest(self) -> str:
        if self._pending:
            self._hash.update(to_json(self._pending)[1:-1] + b",")
            self._pending.clear()
        return self._hash.hexdigest()


def drop_trailing(round: Round, changes: list[Change]) -> None:
    """Providers refuse a reply that ends with thinking."""
    while round.reply and isinstance((slot := round.reply[-1]).message.blocks[-1], Thinking):
        blocks = list(slot.message.blocks)
        while blocks and isinstance(blocks[-1], Thinking):
            changes.append(Change("thinking_dropped", slot.entry, count_tokens(blocks.pop()), 0))
        slot.message = slot.message.holding(blocks)
        if not blocks:
            round.reply.pop()


def drop_stale(
    slots: list[Slot],
    prefix: PrefixHash | None,
    allowed: Callable[[Entry], bool],
    changes: list[Change],
) -> tuple[list[Slot], int, list[int]]:
    """The slots, the tokens of the thinking that stays, and the seqs of that which does not.

    Without `prefix` the thinking is OpenAI's, which does not depend on earlier messages.
    """
    kept: list[Slot] = []
    tokens, dropped = 0, []
    valid_id = None
    for slot in slots:
        message, entry = slot.message, slot.entry
        if message.role != "assistant":
            valid_id = None
        elif prefix and entry and entry.context_id != valid_id:
            # Checked where the reply begins, since it may be stored as several messages.
            signed = read_context_id(entry.context_id)
            valid_id = entry.context_id if signed and signed[0] == prefix.hexdigest() else None
        if entry and (thoughts := [b for b in message.blocks if isinstance(b, Thinking)]):
            size = sum(map(count_tokens, thoughts))
            whole = all(block.sealed or "id" in block.native for block in thoughts)
            if (prefix is None or valid_id) and whole and allowed(entry):
                tokens += size
            else:
                valid_id = None
                dropped.append(entry.seq)
                changes.append(Change("thinking_dropped", entry, size, 0, len(thoughts)))
                rest = message.holding([b for b in message.blocks if not isinstance(b, Thinking)])
                if not rest.blocks:
                    continue
                slot = Slot(rest, entry)
        kept.append(slot)
        if prefix:
            prefix.add(slot)
    return kept, tokens, dropped
