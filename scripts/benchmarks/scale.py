"""How search grows with one user's history, and memory with the number of users.

python -m scripts.benchmarks.scale RECALL_FOLDER
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path

from memsvc.memory import Memory
from memsvc.settings import Settings
from scripts.benchmarks.filling import SESSION_MESSAGES, chat_texts, fill
from scripts.benchmarks.histories import read_histories
from scripts.benchmarks.reporting import milliseconds, note, percentile, print_table
from scripts.benchmarks.serving import Server, memsvc_server

_SERVED = 'memsvc_chroma_queries_total{outcome="served"}'
_NEVER = 10**9


def one_user(
    folder: Path, texts: list[str], queries: list[str], sizes: list[int], *, chroma: bool
) -> None:
    """Exact search first, then Chroma once it has caught up."""
    small, large = (f"of-{size}-0" for size in sizes)
    with closing(Memory(Settings(data_dir=folder / "data", database_url=None))) as memory:
        for size in sizes:
            note(f"filling a user with {size:,} messages")
            fill(memory, texts, user_count=1, each=size, prefix=f"of-{size}-")
    rows = []
    ways = [("exact", {"chroma_min_chunks": _NEVER}), ("Chroma", {"chroma_min_chunks": sizes[1]})]
    for label, settings in ways[: 1 + chroma]:
        with memsvc_server(folder, **settings) as server:
            cold = [milliseconds(_search, server, user, queries[0]) for user in (small, large)]
            if label == "Chroma":
                note("waiting for Chroma")
                started = time.perf_counter()
                while not server.metric(_SERVED):
                    time.sleep(1)
                    _search(server, large, queries[0])
                label = f"Chroma, built in {time.perf_counter() - started:.0f} s"
            # In turns, so that a slow moment of the machine falls on both.
            times = [[milliseconds(_search, server, u, q) for u in (small, large)] for q in queries]
            warm = [percentile(column) for column in zip(*times, strict=True)]
            erased = []
            for number in range(5):
                # The two ways share the store, so each erases from a session of its own.
                message = f"s{len(rows)}/messages/m{len(rows) * SESSION_MESSAGES + number}"
                server.send("DELETE", f"/v1/users/{large}/sessions/{message}")
                erased.append(milliseconds(_search, server, large, f"{queries[0]} {number}"))
            ratios = f"{warm[1] / warm[0]:.2f}x", f"{percentile(erased) / warm[1]:.1f}"
            rows.append([label, *warm, *ratios, *cold, server.memory_mb()])
            note(f"  {rows[-1]}")
    warm_headings = [f"Warm p50 ms, {size:,}" for size in sizes]
    cold_headings = [f"Cold ms, {size:,}" for size in sizes]
    ratios = "Ratio (target: at most 2)", "After an erasure, in warm searches (target: 3)"
    print_table(["Search", *warm_headings, *ratios, *cold_headings, "Memory, MB"], rows)


def many_users(folder: Path, texts: list[str], queries: list[str], count: int, each: int) -> None:
    note(f"filling {count:,} users with {each} messages")
    with closing(Memory(Settings(data_dir=folder / "data", database_url=None))) as memory:
        users = [user.name for user in fill(memory, texts, user_count=count, each=each)]
    note("searching each")
    with memsvc_server(folder) as server, ThreadPoolExecutor(4) as pool:
        rows = [[0, server.memory_mb()]]
        for start, stop in _tenths(count):
            asked = islice(cycle(queries), stop - start)
            list(pool.map(lambda u, q: _search(server, u, q), users[start:stop], asked))
            rows.append([stop, server.memory_mb()])
    print_table([f"Users searched, of {each} messages each", "Memory, MB"], rows)


def _tenths(count: int) -> Iterator[tuple[int, int]]:
    return ((count * n // 10, count * (n + 1) // 10) for n in range(10))


def _search(server: Server, user: str, query: str) -> None:
    if not server.post(f"/v1/users/{user}/search", {"query": query})["results"]:
        raise RuntimeError("A search found nothing.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the recall histories")
    parser.add_argument("--only", choices=["history", "users"])
    parser.add_argument("--sizes", type=int, nargs=2, default=[2_000, 200_000], metavar="MESSAGES")
    parser.add_argument("--exact", action="store_true", help="skip Chroma, which is slow to build")
    parser.add_argument("--queries", type=int, default=150)
    parser.add_argument("--users", type=int, default=10_000)
    parser.add_argument("--each", type=int, default=50, help="messages of each of those users")
    options = parser.parse_args()
    texts = chat_texts(options.folder)
    histories = read_histories(options.folder, ("locomo", "realtalk", "japanese"))
    questions = [question["query"] for each in histories for question in each["questions"]]
    queries = questions[:: max(1, len(questions) // options.queries)][: options.queries]
    if options.only != "users":
        with tempfile.TemporaryDirectory(prefix="memsvc-benchmark-") as folder:
            one_user(Path(folder), texts, queries, options.sizes, chroma=not options.exact)
    if options.only != "history":
        with tempfile.TemporaryDirectory(prefix="memsvc-benchmark-") as folder:
            many_users(Path(folder), texts, queries, options.users, options.each)


if __name__ == "__main__":
    main()
