"""Keeps only the thinking that the provider will accept.

Anthropic binds a thinking block to the system prompt, the tools and all earlier messages. A
context's id holds a digest of those, so the id stored with a reply tells whether they still stand.
"""

import hashlib
import secrets
from collections.abc import Callable, Sequence
from typing import Any

from pydantic_core import to_json

from memsvc.chat import fields
from memsvc.chat.anthropic import write_block
from memsvc.chat.messages import Thinking, count_tokens
from memsvc.context.draft import Edits, Round, Slot
from memsvc.context.history import Entry
from memsvc.context.preamble import Preamble


def new_context_id(digest: str, through_seq: int) -> str:
    return f"ctx_{digest}_{through_seq}_{secrets.token_hex(6)}"


def read_context_id(context_id: str | None) -> tuple[str, int] | None:
    """The digest, and the last message that the context held."""
    match (context_id or "").split("_"):
        case ["ctx", digest, seq, _] if seq.isdecimal():
            return digest, int(seq)
    return None


def drop_trailing(round: Round, edits: Edits) -> None:
    """Thinking that led to nothing is refused."""
    while round.reply and isinstance((slot := round.reply[-1]).message.blocks[-1], Thinking):
        *rest, last = slot.message.blocks
        edits.note("thinking_dropped", slot.entry, count_tokens(last), 0)
        slot.message = slot.message.holding(rest)
        if not rest:
            round.reply.pop()


class Prefix:
    """A running digest of a request, without its cache markers."""

    def __init__(self, preamble: Preamble, key: bytes) -> None:
        self._hash = hashlib.blake2b(key=key, digest_size=12)
        blocks = preamble.tools + preamble.prompt + preamble.pinned
        self._pending: list[Any] = [fields.without(block, "cache_control") for block in blocks]

    def add(self, slot: Slot) -> None:
        message = slot.message
        self._pending.append(message.role)
        self._pending += map(write_block, message.blocks)

    def digest(self) -> str:
        if self._pending:
            self._hash.update(to_json(self._pending)[1:-1] + b",")
            self._pending.clear()
        return self._hash.hexdigest()


def drop_stale(
    slots: Sequence[Slot], prefix: Prefix | None, allowed: Callable[[Entry], bool], edits: Edits
) -> tuple[list[Slot], int, list[int]]:
    """The slots, the tokens of the thinking that stays, and the seqs of that which does not.

    Without `prefix` the thinking is OpenAI's, which is bound to nothing earlier.
    """
    kept: list[Slot] = []
    tokens, dropped = 0, []
    valid_id = None
    thinks = any(Thinking in map(type, slot.message.blocks) for slot in slots)
    for slot in slots:
        message, entry = slot.message, slot.entry
        if message.role != "assistant":
            valid_id = None
        elif thinks and prefix and entry and entry.context_id != valid_id:
            # Checked where the reply begins, since it may be stored as several messages.
            bound_to = read_context_id(entry.context_id)
            valid_id = entry.context_id if bound_to and bound_to[0] == prefix.digest() else None
        thoughts = [b for b in message.blocks if isinstance(b, Thinking)] if thinks else ()
        if thoughts and entry:
            size = sum(map(count_tokens, thoughts))
            bound = prefix is None or (valid_id is not None and valid_id == entry.context_id)
            whole = all(block.sealed or "id" in block.native for block in thoughts)
            if bound and whole and allowed(entry):
                tokens += size
            else:
                valid_id = None
                dropped.append(entry.seq)
                edits.note("thinking_dropped", entry, size, 0, len(thoughts))
                rest = message.holding([b for b in message.blocks if not isinstance(b, Thinking)])
                if not rest.blocks:
                    continue
                slot = Slot(rest, entry)
        kept.append(slot)
        if prefix:
            prefix.add(slot)
    return kept, tokens, dropped
