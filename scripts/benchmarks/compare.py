"""memsvc beside mem0, Hindsight and the plain stack: one after another, over HTTP, one embedder.

python -m scripts.benchmarks.compare RECALL_FOLDER
"""

import argparse
import signal
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from platformdirs import user_cache_path

from memsvc import clock
from scripts.benchmarks.histories import SETS, History, read_histories, share_found
from scripts.benchmarks.peers.systems import NAMES, Memsvc, Message, System, prepare
from scripts.benchmarks.reporting import milliseconds, note, percentile, print_table

Figures = dict[str, float]

_SETS = ("locomo", "realtalk", "japanese")
_PEERS = ("mem0", "hindsight", "hindsight-rerank")
_BULK_BATCH = 100
_TURNS_PER_SESSION = 10
# In a chat, the reply is indexed long before the user's next turn.
_PAUSE_SECONDS = 0.08


class Measure(NamedTuple):
    label: str
    higher_is_better: bool
    target: int | None = None
    """How many times better than the better peer memsvc is meant to be."""


SEARCH = Measure("Search, p50 ms", False, 6)
SEARCH_TAIL = Measure("Search, p95 ms", False)
ADD = Measure("Add one message, p50 ms", False, 10)
BULK = Measure("Bulk load until indexed, messages/s", True, 3)
TURNS = Measure("Turns a second, all indexed", True, 4)
MEMORY = Measure("Memory, MB", False, 2)
START = Measure("Warm start to first search, s", False, 5)
_SPEEDS = [SEARCH, SEARCH_TAIL, ADD, BULK, TURNS, MEMORY, START]
_STORING_CONTEXT = "Context that stores the turn, p50 ms"
_CONTEXTS = ("Context right after the turn's add, p50 ms", _STORING_CONTEXT)
_PACED_SEARCH = "Search at the same pace, p50 ms"
_FAILED = "Failed turns"


def measure(system: System, histories: list[History], options: argparse.Namespace) -> Figures:
    first = histories[0]
    with system.server:
        system.add("warm-up", first["messages"][:4])
        figures = {BULK.label: _load(system, histories)}
    note("  loaded")
    started = time.perf_counter()
    with system.server:
        system.search(first["id"], "What did we last talk about?", first["now"])
        figures[START.label] = time.perf_counter() - started
        figures |= _ask(system, histories)
        if isinstance(system, Memsvc):
            figures |= _time_contexts(system, histories)
        figures[ADD.label] = _time_adds(system, histories, options.adds)
        # Before the crowd of clients, whose threads would add to the peers' figures.
        figures[MEMORY.label] = system.server.memory_mb()
        note("  searched")
        figures |= _chat(system, histories, options.clients, options.seconds)
    return figures


def _load(system: System, histories: list[History]) -> float:
    started = time.perf_counter()
    for history in histories:
        for start in range(0, len(history["messages"]), _BULK_BATCH):
            system.add(history["id"], history["messages"][start : start + _BULK_BATCH])
    system.wait_until_indexed()
    return sum(len(history["messages"]) for history in histories) / (time.perf_counter() - started)


def _ask(system: System, histories: list[History]) -> Figures:
    """Each question is asked once, so no cache could help."""
    times, shares = [], defaultdict(list)
    for history in histories:
        label = f"recall@10, {SETS[history['set']]}"
        for question in history["questions"]:
            started = time.perf_counter()
            found = system.search(history["id"], question["query"], history["now"])
            times.append(1_000 * (time.perf_counter() - started))
            shares[label].append(share_found(question, found))
    recall = {label: 100.0 * mean(values) for label, values in shares.items()}
    return recall | {SEARCH.label: percentile(times), SEARCH_TAIL.label: percentile(times, 95)}


def _time_contexts(system: Memsvc, histories: list[History]) -> Figures:
    """The same questions as the turns of new sessions, recalled for in each of three ways in turn.

    All three follow a new reply and a pause, since a machine that has idled answers slower.
    """
    times = defaultdict(list)
    ways = cycle([_PACED_SEARCH, *_CONTEXTS])
    for history in histories:
        user, turns = history["id"], _turns(history, "contexts")
        for question, (asked, answer) in zip(history["questions"], turns, strict=False):
            # The space makes the text new, or its vector would be cached from the searches before.
            query = question["query"][:-1] + " " + question["query"][-1]
            turn, way = asked | {"content": query}, next(ways)
            if added := way != _STORING_CONTEXT:
                system.add(user, [turn])
            if way == _PACED_SEARCH:
                call = partial(system.search, user, query, history["now"])
            else:
                call = partial(system.context, user, turn, stored=added)
            times[way].append(milliseconds(call))
            system.add(user, [answer])
            time.sleep(_PAUSE_SECONDS)
    return {way: percentile(each) for way, each in times.items()}


def _time_adds(system: System, histories: list[History], adds: int) -> float:
    times = [
        milliseconds(system.add, history["id"], [message])
        for history in histories
        for message, _ in islice(_turns(history, "adds"), adds // len(histories))
    ]
    system.wait_until_indexed()
    return percentile(times)


def _chat(system: System, histories: list[History], clients: int, seconds: float) -> Figures:
    """Each client is a user. The first few have the loaded histories, and the rest are new."""
    users = [history["id"] for history in histories] + [f"client-{n}" for n in range(clients)]
    for user in users[len(histories) : clients]:
        system.add(user, histories[0]["messages"][:1])
    system.wait_until_indexed()
    started = time.perf_counter()

    def chat(client: int) -> list[bool]:
        outcomes = []
        for turn in _turns(histories[client % len(histories)], "chat", skip=37 * client):
            if time.perf_counter() > started + seconds:
                break
            try:
                system.turn(users[client], *turn)
                outcomes.append(True)
            except OSError as error:
                note(f"  {error}")
                outcomes.append(False)
        return outcomes

    with ThreadPoolExecutor(clients) as pool:
        outcomes = [outcome for own in pool.map(chat, range(clients)) for outcome in own]
    system.wait_until_indexed()
    rate = sum(outcomes) / (time.perf_counter() - started)
    return {TURNS.label: rate, _FAILED: outcomes.count(False)}


def _turns(history: History, label: str, skip: int = 0) -> Iterator[tuple[Message, Message]]:
    """Endless new turns in the history's words. A number makes each text unique."""
    texts = [message["content"] for message in history["messages"]]
    for number in count():
        question, answer = (
            {
                "id": f"{label}-{number}-{role}",
                "session": f"{label}-{number // _TURNS_PER_SESSION}",
                "role": role,
                "content": f"{texts[(skip + 2 * number + side) % len(texts)]} ({skip + number})",
                "created_at": clock.now().isoformat(),
            }
            for side, role in enumerate(["user", "assistant"])
        )
        yield question, answer


def report(results: dict[str, Figures]) -> None:
    labels = [label for label in next(iter(results.values())) if label.startswith("recall")]
    rows: list[list[object]] = [
        [label, *(figures[label] for figures in results.values()), None, None] for label in labels
    ]
    for speed in _SPEEDS:
        peers = [results[name][speed.label] for name in _PEERS if name in results]
        lead = None
        if peers and "memsvc" in results:
            own = results["memsvc"][speed.label]
            lead = f"{own / max(peers) if speed.higher_is_better else min(peers) / own:.1f}x"
        values = [figures[speed.label] for figures in results.values()]
        rows.append([speed.label, *values, lead, speed.target and f"{speed.target}x"])
    rows.append([_FAILED, *(figures[_FAILED] for figures in results.values()), None, None])
    print_table(["", *results, "Lead over the better peer", "Target"], rows)
    if own_figures := results.get("memsvc"):
        search = own_figures[_PACED_SEARCH]
        print(f"{_PACED_SEARCH}: {search:.1f}. A context should cost at most 1.3 of them.")
        for label in _CONTEXTS:
            print(f"{label}: {own_figures[label]:.1f}, or {own_figures[label] / search:.2f}.")


def draw(results: dict[str, Figures], path: Path) -> None:
    from matplotlib.figure import Figure

    recalls = [Measure(label, True) for label in next(iter(results.values())) if "recall" in label]
    figure = Figure(figsize=(11, 6.5), layout="constrained")
    panels = list(figure.subplots(3, 3).flat)
    shown = recalls + [speed for speed in _SPEEDS if speed.target]
    colours = ["#1f6feb" if name == "memsvc" else "#a8b1bb" for name in results]
    for panel, each in zip(panels, shown, strict=False):
        values = [figures[each.label] for figures in results.values()]
        bars = panel.barh(list(results), values, color=colours)
        panel.bar_label(bars, fmt=lambda v: f"{v:,.0f}" if v >= 100 else f"{v:.1f}", padding=3)
        better = "higher" if each.higher_is_better else "lower"
        panel.set_title(f"{each.label}\n({better} is better)", loc="left", fontsize=9)
        panel.set(xticks=[], xlim=(0, 1.2 * max(values) or 1))
        panel.invert_yaxis()
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    for unused in panels[len(shown) :]:
        unused.remove()
    figure.savefig(path)


def _cut(history: History, most_messages: int | None) -> History:
    history["messages"] = history["messages"][:most_messages]
    kept = {message["id"] for message in history["messages"]}
    history["questions"] = [q for q in history["questions"] if kept >= set(q["evidence"])]
    return history


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the recall histories")
    parser.add_argument("--systems", nargs="+", choices=NAMES, default=NAMES[:4])
    parser.add_argument("--histories", type=int, default=1, help="of each set")
    parser.add_argument("--messages", type=int, help="cut each history short, for a trial")
    parser.add_argument("--adds", type=int, default=45)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=15, help="for which the clients chat")
    parser.add_argument(
        "--cache",
        type=Path,
        default=user_cache_path("memsvc-benchmarks"),
        help="where the peers are installed; under root, the user `nobody` must be able to read it",
    )
    parser.add_argument("--chart", type=Path, help="an .svg or .png file to draw")
    options = parser.parse_args()
    whole = read_histories(options.folder, _SETS, options.histories)
    histories = [_cut(history, options.messages) for history in whole]
    # Unwinding stops the servers, and PostgreSQL, which would outlive this process.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    results = {}
    for name in options.systems:
        note(name)
        with (
            tempfile.TemporaryDirectory(prefix="memsvc-benchmark-") as folder,
            prepare(name, options.cache.absolute(), Path(folder)) as system,
        ):
            results[name] = measure(system, histories, options)
        note(f"  {results[name]}")
    sizes = [sum(len(history[part]) for history in histories) for part in ("messages", "questions")]
    names = ", ".join(history["id"] for history in histories)
    print(f"{sizes[0]:,} messages and {sizes[1]} questions ({names}); {options.clients} clients.\n")
    report(results)
    if options.chart:
        draw(results, options.chart)


if __name__ == "__main__":
    main()
