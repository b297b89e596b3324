"""Tells statements from other sentences, what each is about, and what memory can do for a turn.

The classifiers are fitted to the loaded embedder on the sentences in `examples/`. That takes some
seconds, once for each embedder: the result is kept beside the exported models.
"""

import hashlib
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np

from memsvc.embeddings.models import Encoder
from memsvc.embeddings.runtimes import Floats
from memsvc.profile.regression import Regression, unit

Kind = Literal[
    "health", "limit", "wish", "identity", "contact", "home", "work",
    "people", "taste", "habit", "belonging", "plan",
]  # fmt: skip
KINDS: tuple[Kind, ...] = get_args(Kind)
CORE_KINDS = ("health", "limit", "wish", "identity", "home", "work")

TOPICS = 32
"""Room for the headings of `topics.txt`. Statements store them by position, so add at the end."""

_HERE = Path(__file__).parent
_EXAMPLES = _HERE / "examples"
_ASKING = ("none question", "none task")
_LASTING_OFFSET = 0.25
# The log-odds from which a sentence is of a second kind too.
_ALSO_OF_KIND = -1.0
_BATCH = 32
# Of a text that fits no topic well, this much is left to none.
_NO_TOPIC = 0.2


class Meaning(NamedTuple):
    """Of one text, or a row for each of several. The more alike, the nearer a product is to 1."""

    vector: Floats
    """The embedder's, without what all sentences have in common."""
    topics: Floats


class Verdict(NamedTuple):
    kind: Kind
    """The likeliest, even for a sentence that is no statement."""
    lasting: float
    """The log-odds that it is a statement."""
    change: float
    """The log-odds that it replaces something said before."""
    meaning: Meaning


class Need(NamedTuple):
    """The chances that a turn is of each sort. They add up to 1."""

    general: float
    personal: float
    lookup: float


class Classifiers(NamedTuple):
    wording: Regression
    statements: Regression
    topics: Regression
    turns: Regression

    def skim(self, sentences: Sequence[str]) -> Floats:
        """For each, the log-odds that it is a statement and that it only asks for something.

        It takes a fiftieth of the time that a vector does.
        """
        return self.wording.score_wording(sentences)

    def judge(self, sentences: Sequence[str], vectors: Floats) -> list[Verdict]:
        scores = self.statements.score(sentences, vectors)
        of_kinds, of_others = np.split(scores[:, 2:], [len(KINDS)], axis=1)
        # A statement looks like those of some one kind, and like no one sort of other sentence.
        lasting = 0.6 * scores[:, 0] + 0.35 * of_kinds.max(axis=1) - 0.45 * of_others.max(axis=1)
        lasting -= _LASTING_OFFSET
        # Of two things that a sentence tells, one that belongs in the core decides its kind.
        in_core = np.isin(KINDS, CORE_KINDS) & (of_kinds > _ALSO_OF_KIND)
        kinds = [KINDS[best] for best in np.lexsort((of_kinds, in_core))[:, -1]]
        meanings = self.meanings(sentences, vectors)
        return [*map(Verdict, kinds, lasting.tolist(), scores[:, 1].tolist(), meanings)]

    def meanings(self, texts: Sequence[str], vectors: Floats) -> list[Meaning]:
        chances = _chances(self.topics.score(texts, vectors))
        topics = np.zeros((len(texts), TOPICS), np.float32)
        topics[:, : chances.shape[1]] = chances / (chances.sum(axis=1, keepdims=True) + _NO_TOPIC)
        return [*map(Meaning, unit(vectors - self.statements.centre), np.sqrt(topics))]

    def need(self, turn: str, vector: Floats) -> Need:
        chances = _chances(self.turns.score([turn], vector[None])[0])
        return Need(*(chances / chances.sum()).tolist())


def _chances(log_odds: Floats) -> Floats:
    chances: Floats = 1 / (1 + np.exp(-log_odds))
    return chances


@cache
def load_classifiers(encoder: Encoder, model_dir: Path) -> Classifiers:
    from filelock import FileLock

    sources = [Path(__file__), _HERE / "regression.py", *sorted(_EXAMPLES.glob("*.txt"))]
    recipe = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    path = model_dir / f"classifiers-{encoder.id}-{recipe}.npz"
    if not path.exists():
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                _save(path, _fit(encoder))
    with np.load(path) as stored:
        arrays = iter(stored.values())
        return Classifiers(
            *(Regression(*(next(arrays) for _ in Regression._fields)) for _ in Classifiers._fields)
        )


def _save(path: Path, classifiers: Classifiers) -> None:
    draft = path.with_suffix(".draft")
    with draft.open("wb") as file:
        np.savez(file, *(array for regression in classifiers for array in regression))
        file.flush()
        os.fsync(file.fileno())
    draft.rename(path)


def _fit(encoder: Encoder) -> Classifiers:
    def encode(texts: Sequence[str]) -> Floats:
        # In batches, so that new messages are embedded meanwhile.
        batches = (texts[at : at + _BATCH] for at in range(0, len(texts), _BATCH))
        return np.concatenate([encoder.encode(batch) for batch in batches])

    sentences, headings = _read_examples("statements.*.txt")
    vectors = encode(sentences)
    labels = np.array(
        [
            [words[0] != "none", words[-1] == "change", *(kind in words for kind in KINDS)]
            for words in map(str.split, headings)
        ]
    )
    others = np.equal.outer(headings, sorted({each for each in headings if "none" in each}))
    phrases, topics = _read_examples("topics.txt")
    turns, sorts = _read_examples("turns.txt")
    asked = np.array([encoder.encode_query(turn) for turn in turns])
    return Classifiers(
        Regression.fit(sentences, vectors[:, :0], np.c_[labels[:, 0], np.isin(headings, _ASKING)]),
        Regression.fit(sentences, vectors, np.c_[labels, others]),
        Regression.fit(phrases, encode(phrases), np.equal.outer(topics, [*dict.fromkeys(topics)])),
        Regression.fit(turns, asked, np.equal.outer(sorts, Need._fields)),
    )


def _read_examples(pattern: str) -> tuple[list[str], list[str]]:
    """The examples, and the heading of each."""
    examples, headings, heading = [], [], ""
    for path in sorted(_EXAMPLES.glob(pattern)):
        for line in path.read_text(encoding="utf-8").splitlines():
            if line.startswith("["):
                heading = line.strip("[]")
            elif line and not line.startswith("#"):
                examples.append(line)
                headings.append(heading)
    return examples, headings
