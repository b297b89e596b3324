"""Fits the weights of the ranking, and judges them on histories left out of the fit.

python -m scripts.fit_ranking RECALL_FOLDER [--data-dir FOLDER]
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memsvc.conversations.batches import Batch
from memsvc.logs import configure_logging
from memsvc.memory import Memory
from memsvc.recall.ranking.pool import Pool
from memsvc.recall.ranking.signals import FITTED_WEIGHTS, WEIGHTS, score
from memsvc.recall.sources import load_sources
from memsvc.settings import Settings
from memsvc.store.scope import UserRef
from scripts.benchmarks.histories import SETS, History, read_histories, sessions_of, share_found
from scripts.benchmarks.reporting import note, print_table

Array = NDArray[np.float64]

K = 10
RIDGE = 2e-4
NEWTON_STEPS = 30


@dataclass
class Example:
    history: History
    question: dict[str, Any]
    pool: Pool
    public_ids: NDArray[np.str_]
    signals: Array
    """By chunk and fitted signal."""

    def recall(self, weights: Array) -> float:
        named = WEIGHTS | dict(zip(FITTED_WEIGHTS, weights.tolist(), strict=True))
        best = self.pool.best_of_each_message(score(self.pool, named)[0], K)
        return share_found(self.question, [self.public_ids[place] for place in best])

    def slopes(self, weights: Array) -> tuple[Array, Array]:
        """The gradient and curvature of the evidence's log loss under a softmax over the pool."""
        scores = self.signals @ weights
        odds = np.exp(scores - scores.max())
        chances = odds / odds.sum()
        expected = chances @ self.signals
        evidence = set(self.question["evidence"])
        gradient, share = np.zeros(len(weights)), 0.0
        for public_id in evidence.intersection(self.public_ids.tolist()):
            # Labels name messages, so any chunk of one will do.
            own = odds * (self.public_ids == public_id)
            gradient += (expected - own @ self.signals / own.sum()) / len(evidence)
            share += 1 / len(evidence)
        centred = self.signals - expected
        return gradient, share * (centred.T * chances) @ centred


def fit(examples: Sequence[Example], weights: Array) -> Array:
    """A set counts by the square root of its size, so that the largest does not decide alone."""
    sizes = Counter(example.history["set"] for example in examples)
    shares = np.array([sizes[example.history["set"]] ** -0.5 for example in examples])
    shares /= shares.sum()
    for _ in range(NEWTON_STEPS):
        gradients, curvatures = zip(*(each.slopes(weights) for each in examples), strict=True)
        gradient = shares @ np.array(gradients) + RIDGE * weights
        curvature = np.tensordot(shares, np.array(curvatures), 1) + RIDGE * np.eye(len(weights))
        step = np.linalg.solve(curvature, gradient)
        distance = np.sqrt(gradient @ step)
        weights = weights - step / (1 + distance)
        if distance < 0.01:
            break
    return weights


def store(memory: Memory, histories: Sequence[History]) -> None:
    for history in histories:
        for session, messages in sessions_of(history):
            batch = Batch.model_validate({"messages": messages})
            memory.conversations.add(UserRef("default", history["id"]), session, batch)
    note(f"embedding {memory.embeddings.backlog():,} chunks")
    while memory.embeddings.backlog():
        memory.embeddings.job.step()


def ask(memory: Memory, history: History) -> Iterator[Example]:
    user, now = UserRef("default", history["id"]), datetime.fromisoformat(history["now"])
    with memory.database.reading(user) as scope:
        view = memory.recall.view(scope)
    assert view
    with memory.database.reading(user) as scope:
        sources = load_sources(scope, view.index["message_id"].tolist())
    public_ids = {source.id: source.public_id for source in sources}
    for question in history["questions"]:
        found = memory.recall.find(view, [question["query"]], now=now, messages=K)
        if found and found.pool:
            ids = np.array([public_ids[each] for each in found.pool.message_id.tolist()])
            fitted = np.array([found.signals[name] for name in FITTED_WEIGHTS], float).T
            yield Example(history, question, found.pool, ids, fitted)


def report(examples: Sequence[Example], weights: Array) -> None:
    shipped = np.array(list(FITTED_WEIGHTS.values()))
    recalls = defaultdict(list)
    for source in {example.history["source"] for example in examples}:
        others = fit([each for each in examples if each.history["source"] != source], weights)
        for each in examples:
            if each.history["source"] == source:
                recalls[each.history["set"]].append((each.recall(others), each.recall(shipped)))
    # A question for which nothing was found has no example, and counts as a miss.
    asked: Counter[str] = Counter()
    for history in {each.history["id"]: each.history for each in examples}.values():
        asked[history["set"]] += len(history["questions"])
    print_table(
        ["Set", "Questions", f"recall@{K}, each history left out", "With the shipped weights"],
        [
            [title, asked[name], *(100 * np.sum(recalls[name], axis=0) / asked[name]).tolist()]
            for name, title in SETS.items()
            if name in recalls
        ],
    )
    print("FITTED_WEIGHTS = {")
    for name, weight in zip(FITTED_WEIGHTS, weights, strict=True):
        print(f'    "{name}": {weight:.2f},')
    print("}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the recall histories")
    parser.add_argument("--data-dir", type=Path, help="keeps the vectors for the next run")
    options = parser.parse_args()
    configure_logging("warning")
    histories = read_histories(options.folder)
    with tempfile.TemporaryDirectory() as temporary:
        settings = Settings(
            data_dir=options.data_dir or Path(temporary), database_url=None, retention_days=None
        )
        with closing(Memory(settings)) as memory:
            store(memory, histories)
            examples = [example for history in histories for example in ask(memory, history)]
    report(examples, fit(examples, np.zeros(len(FITTED_WEIGHTS))))


if __name__ == "__main__":
    main()
