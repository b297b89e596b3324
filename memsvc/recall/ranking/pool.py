"""The chunks that are worth scoring for one query, with all that is known of them."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from memsvc.recall.index.arrays import Floats, Mask, Rows
from memsvc.recall.index.vectors import Codes
from memsvc.recall.query.reading import Query

Scores = NDArray[np.float64]

REACH = 3
"""How many chunks to each side count as nearby."""


@dataclass(frozen=True, slots=True)
class Pool:
    """Session by session, in the order spoken. A chunk has the same place in each array."""

    COLUMNS: ClassVar = ("message_id", "session_id", "start", "stop", "seconds", "traits", "length")
    """The fields that are copied from the index."""

    query: Query
    message_id: NDArray[np.int64]
    session_id: NDArray[np.int64]
    start: NDArray[np.int32]
    stop: NDArray[np.int32]
    seconds: NDArray[np.float64]
    traits: NDArray[np.uint8]
    length: NDArray[np.int16]
    mean_length: float
    """In terms, of all the user's chunks."""
    position: Rows
    """Each chunk's place in its session."""
    eligible: Mask
    """The chunks that may be results. The others only inform their neighbours."""
    has_vector: Mask
    similarity: Floats
    codes: Codes
    """Each chunk's vector, without the user's mean."""
    term_counts: Floats
    """By term of the query and chunk."""
    term_shares: Floats
    """The rarer a term, the greater its share. They add up to 1."""
    identifiers: list[int]
    """Which of the terms are identifiers."""
    piece_similarity: Floats
    """By word piece of the query and chunk: how close the chunk's closest piece comes."""
    by_speaker: Mask
    """Said by the one whom the query names, or means by "I" or "you"."""
    timeliness: Floats
    """How near it is to the time that the query asks about."""

    def __len__(self) -> int:
        return len(self.message_id)

    def has_every_term(self) -> Mask:
        holds_all: Mask = (self.term_counts > 0).sum(axis=0) == (len(self.query.terms) or -1)
        return holds_all

    def best_first(self, scores: Scores) -> Rows:
        """The places of the eligible chunks. Of equals, the later leads."""
        order = np.lexsort((self.seconds, scores))[::-1]
        return order[self.eligible[order]]

    def best_of_each_message(self, scores: Scores, count: int) -> list[int]:
        """The places of the best chunks of `count` messages, best first."""
        order = self.best_first(scores)
        best: dict[int, int] = {}
        for place, message_id in zip(order.tolist(), self.message_id[order].tolist(), strict=True):
            if len(best) == count:
                break
            best.setdefault(message_id, place)
        return list(best.values())
