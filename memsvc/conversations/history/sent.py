"""A whole conversation as a client sends it, read no further than matching needs."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from pydantic_core import to_json

from memsvc.conversations.batches import Batch, Incoming, read_at
from memsvc.store.database import Database
from memsvc.store.fingerprints import combine, fingerprint


@dataclass(frozen=True, slots=True)
class SentTurn:
    """Messages that are matched as one: clients split and join replies, and reorder results."""

    start: int
    stop: int
    role: str
    fingerprint: int
    is_reference: bool = False
    """Whether it only names a reply that the provider has kept."""

    @property
    def is_optional(self) -> bool:
        """Thinking and system messages come and go, without making it another conversation."""
        return self.role == "system" or not (self.fingerprint or self.is_reference)


class SentHistory:
    def __init__(self, database: Database, batch: Batch) -> None:
        self.batch = batch
        self._database = database
        self._read: dict[int, tuple[Incoming, int]] = {}
        opening = takewhile(
            lambda each: each.message.role == "system", map(self.at, range(len(self)))
        )
        self.prompts = list(opening)
        """The system messages that open it. They are never matched."""

    def __len__(self) -> int:
        return len(self.batch.messages)

    def at(self, index: int) -> Incoming:
        if index not in self._read:
            incoming = read_at(self.batch, index)
            self._read[index] = incoming, fingerprint(self._database, incoming.message)
        return self._read[index][0]

    def _single(self, index: int) -> SentTurn:
        incoming = self.at(index)
        is_reference = incoming.body.get("type") == "item_reference"
        return SentTurn(index, index + 1, incoming.message.role, self._read[index][1], is_reference)

    def turns(self, start: int) -> Iterator[SentTurn]:
        while start < len(self):
            run = [self._single(start)]
            role = run[0].role
            while role in ("assistant", "tool") and run[-1].stop < len(self):
                if (following := self._single(run[-1].stop)).role != role:
                    break
                run.append(following)
            total = combine(each.fingerprint for each in run)
            yield SentTurn(start, run[-1].stop, role, total, any(each.is_reference for each in run))
            start = run[-1].stop

    def spoken_turns(self, start: int) -> Iterator[SentTurn]:
        return (turn for turn in self.turns(start) if not turn.is_optional)

    def singles(self, turn: SentTurn) -> Iterator[SentTurn]:
        return map(self._single, range(turn.start, turn.stop))

    def first_fingerprints(self, turn: SentTurn) -> set[int]:
        """What the first stored message of a turn may be: all of it, or only its first part."""
        first = next(filter(None, (each.fingerprint for each in self.singles(turn))), 0)
        return {turn.fingerprint, first} - {0}

    def hash_of_first(self, count: int) -> int:
        """Of that many messages after the prompts, exactly as they were sent."""
        start = len(self.prompts)
        sent = to_json(self.batch.messages[start : start + count])
        return int.from_bytes(self._database.keyed_hash(hashlib.sha256(sent).hexdigest())[:8])
