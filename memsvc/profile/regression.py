"""Kernel ridge regression on a text's vector and its wording, with scores as log-odds.

The vector knows that celiac disease is an illness. The wording knows what vectors blur: who is
spoken of, in which tense, and whether it is a question.
"""

import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from memsvc.embeddings.runtimes import Floats
from memsvc.text.normalising import fold

# A word of a spaced script, a number, or any other single character.
_TOKEN = re.compile(r"'?[a-z]+|\d+|\S")
_SPELLED_OUT = {
    "'m": "am", "'ve": "have", "'re": "are", "'ll": "will", "'d": "would", "'s": "is",
    "im": "i am", "ive": "i have", "dont": "do not", "cant": "ca not", "cannot": "ca not",
}  # fmt: skip
_WORDING_WEIGHT = 1.5
_SHARPNESS = 2
_RIDGE = 0.15
_NEWTON_STEPS = 12


class Regression(NamedTuple):
    """Each array of weights has a column for each label."""

    centre: Floats
    examples: Floats
    example_weights: Floats
    grams: NDArray[np.uint32]
    """Sorted."""
    gram_weights: Floats
    bias: Floats

    @classmethod
    def fit(cls, texts: Sequence[str], vectors: Floats, labels: NDArray[np.bool_]) -> Self:
        """With vectors of no dimensions, it goes by the wording alone."""
        grams = [_grams(text) for text in texts]
        shares = np.array([len(each) ** -0.5 for each in grams], np.float32)
        holders = defaultdict(list)
        for row, each in enumerate(grams):
            for gram in each.tolist():
                holders[gram].append(row)
        overlap = np.zeros((len(texts), len(texts)), np.float32)
        for rows in holders.values():
            overlap[np.ix_(rows, rows)] += 1

        centre = vectors.mean(axis=0)
        examples = unit(vectors - centre)
        kernel = _likeness(examples, examples) + _WORDING_WEIGHT * overlap * np.outer(
            shares, shares
        )
        inverse = np.linalg.inv(kernel + 1 + _RIDGE * np.eye(len(texts), dtype=np.float32))
        weights = (inverse @ labels).astype(np.float32)
        # What each example would score had it been left out. Log-odds fitted to these mean the
        # same for every embedder, so no threshold depends on one.
        left_out = labels - weights / np.diag(inverse)[:, None]
        slope, offset = np.array([*map(_log_odds, left_out.T, labels.T)], np.float32).T
        weights *= slope

        known = sorted(holders)
        per_gram = _WORDING_WEIGHT * shares[:, None] * weights
        gram_weights = np.array([per_gram[holders[gram]].sum(axis=0) for gram in known])
        bias = weights.sum(axis=0) + offset
        if not vectors.size:
            # Without vectors every text is equally like every example, so that part is a constant.
            bias += _likeness(examples[0], examples) @ weights
            examples, weights = examples[:0], weights[:0]
        return cls(centre, examples, weights, np.array(known, np.uint32), gram_weights, bias)

    def score(self, texts: Sequence[str], vectors: Floats) -> Floats:
        """A row for each text."""
        likeness = _likeness(unit(vectors - self.centre), self.examples)
        return likeness @ self.example_weights + self.score_wording(texts)

    def score_wording(self, texts: Sequence[str]) -> Floats:
        """The part of `score` that needs no vector, which is all of it if fitted without them."""
        scores = np.empty((len(texts), len(self.bias)), np.float32)
        for row, grams in zip(scores, map(_grams, texts), strict=True):
            places = self.grams.searchsorted(grams).clip(max=len(self.grams) - 1)
            known = places[self.grams[places] == grams]
            row[:] = self.gram_weights[known].sum(axis=0) * len(grams) ** -0.5 + self.bias
        return scores


def unit(rows: Floats) -> Floats:
    scaled: Floats = rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(min=1e-6)
    return scaled


def _likeness(these: Floats, those: Floats) -> Floats:
    likeness: Floats = np.exp(_SHARPNESS * (these @ those.T - 1))
    return likeness


def _grams(text: str) -> NDArray[np.uint32]:
    """The hashes of its runs of one to three tokens. A full stop is a habit, and says nothing."""
    words = _TOKEN.findall(fold(text).rstrip(".。!").replace("n't", " not"))
    tokens = ["^", *" ".join(_SPELLED_OUT.get(word, word) for word in words).split(), "$"]
    runs = {" ".join(tokens[at : at + size]) for size in (1, 2, 3) for at in range(len(tokens))}
    return np.array([zlib.crc32(run.encode()) for run in runs], np.uint32)


def _log_odds(scores: Floats, labels: NDArray[np.bool_]) -> NDArray[np.float64]:
    """The slope and offset of a logistic curve (Platt scaling), by Newton's method."""
    inputs = np.column_stack([scores, np.ones(len(scores))])
    line = np.zeros(2)
    for _ in range(_NEWTON_STEPS):
        chance = 1 / (1 + np.exp(-inputs @ line))
        curvature = inputs.T * (chance * (1 - chance)) @ inputs + 0.01 * np.eye(2)
        line += np.linalg.solve(curvature, inputs.T @ (labels - chance) - 0.01 * line)
    return line
