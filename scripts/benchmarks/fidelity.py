"""What the two approximations cost in recall: the eight-bit encoder, and Chroma.

python -m scripts.benchmarks.fidelity RECALL_FOLDER

All histories go to one user, so that Chroma has thousands of chunks to choose from. Recall is
therefore a little lower than with a user for each.
"""

import argparse
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
from prometheus_client import REGISTRY

from memsvc.conversations.batches import Batch
from memsvc.embeddings.stored import load_vectors
from memsvc.memory import Memory
from memsvc.recall.models import SearchRequest
from memsvc.settings import Settings
from memsvc.store.database import DEFAULT_APP
from memsvc.store.scope import UserRef
from scripts.benchmarks.histories import SETS, History, read_histories, sessions_of, share_found
from scripts.benchmarks.reporting import note, print_table

_USER = UserRef(DEFAULT_APP, "everyone")
_EXACT = 10**9


def _open(folder: Path, **settings: Any) -> closing[Memory]:
    return closing(Memory(Settings(data_dir=folder, database_url=None, **settings)))


def _load(memory: Memory, histories: list[History]) -> np.ndarray:
    """The chunks' vectors, in the order of the chunks."""
    for history in histories:
        for session, messages in sessions_of(history):
            memory.conversations.add(_USER, f"{history['id']}.{session}", Batch(messages=messages))
    while memory.embeddings.job.step():
        pass
    with memory.database.reading(_USER) as scope:
        batch = load_vectors(scope, memory.embeddings.encoder.id, 0, _EXACT)
    return batch.matrix[batch.ids.argsort()].astype(np.float32)


def _recall(memory: Memory, histories: list[History]) -> list[float]:
    shares = defaultdict(list)
    for history in histories:
        for question in history["questions"]:
            request = SearchRequest(query=question["query"], now=history["now"])
            results = memory.recall.search(_USER, request).results
            own = [each.id for each in results if each.session.startswith(f"{history['id']}.")]
            shares[history["set"]].append(share_found(question, own))
    return [100 * mean(values) for values in shares.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the recall histories")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS)[:3])
    parser.add_argument("--histories", type=int, default=2, help="of each set")
    options = parser.parse_args()
    histories = read_histories(options.folder, options.sets, options.histories)
    rows: list[list[object]] = []
    with tempfile.TemporaryDirectory(prefix="memsvc-benchmark-") as name:
        with _open(Path(name, "int8"), chroma_min_chunks=_EXACT) as memory:
            vectors = _load(memory, histories)
            rows.append(["int8, exact", *_recall(memory, histories)])
            note(str(rows[-1]))
        with _open(Path(name, "int8"), chroma_min_chunks=0) as memory:
            memory.recall.search(_USER, SearchRequest(query="This search starts the copy."))
            while any(job.step() for job in memory.embeddings.jobs):
                pass
            rows.append(["int8, Chroma", *_recall(memory, histories)])
            served = REGISTRY.get_sample_value("memsvc_chroma_queries_total", {"outcome": "served"})
            note(f"{rows[-1]}, {served} served")
        # Any device but "cpu" runs the original model through sentence-transformers.
        with _open(Path(name, "float32"), chroma_min_chunks=_EXACT, device="cpu:0") as memory:
            cosines = (_load(memory, histories) * vectors).sum(axis=1)
            rows.insert(0, ["float32, exact", *_recall(memory, histories)])
    print_table(["recall@10", *dict.fromkeys(SETS[each["set"]] for each in histories)], rows)
    questions = sum(len(history["questions"]) for history in histories)
    print(f"{len(vectors):,} chunks; Chroma served {served or 0:.0f} of {questions} questions.")
    print(f"Cosine of int8 to float32: mean {cosines.mean():.4f}, least {cosines.min():.4f}.")


if __name__ == "__main__":
    main()
