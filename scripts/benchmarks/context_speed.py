"""What a context costs in process: beside a search, and on very large inputs.

python -m scripts.benchmarks.context_speed RECALL_FOLDER [--scale 0.1] [--database-url URL]
"""

import argparse
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import get_args

from sqlalchemy import event

from memsvc.context.options import ContextRequest
from memsvc.conversations.batches import Batch
from memsvc.llm.messages import Json
from memsvc.logs import configure_logging
from memsvc.memory import Memory
from memsvc.policy import Strategy
from memsvc.recall.models import SearchRequest
from memsvc.settings import Settings
from memsvc.store.scope import UserRef
from scripts.benchmarks.histories import History, read_histories, sessions_of
from scripts.benchmarks.reporting import note, percentile, print_table

_TURNS_PER_SESSION = 10
_HEADINGS = ("ms", "CPU ms", "SQL statements")


class Meter:
    def __init__(self, memory: Memory) -> None:
        self._statements: list[str] = []
        record = lambda *given: self._statements.append(given[2])  # noqa: E731
        event.listen(memory.database.backend.engine, "before_cursor_execute", record)

    def measure(self, call: Callable[[], object]) -> tuple[float, float, float]:
        self._statements.clear()
        wall, cpu = time.perf_counter(), time.process_time()
        call()
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        return 1_000 * wall, 1_000 * cpu, len(self._statements)


def said(role: str, content: object) -> Json:
    return {"role": role, "content": content}


def settle(memory: Memory) -> None:
    while any([job.step() for job in memory.jobs]):  # noqa: C419 (each job gets its turn)
        pass


def beside_search(memory: Memory, meter: Meter, history: History) -> None:
    """The history's questions as the turns of new sessions, recalled for in three ways in turn."""
    user = UserRef("default", history["id"])
    for session, messages in sessions_of(history):
        memory.conversations.add(user, session, Batch(messages=messages))
    replies = cycle(m["content"] for m in history["messages"] if m["role"] == "assistant")
    ways = cycle(["A search", "A context, after the turn's add", "A context that stores the turn"])
    figures = defaultdict(list)
    for index, question in enumerate(history["questions"]):
        session, way = f"new-{index // _TURNS_PER_SESSION}", next(ways)
        turn = [said("user", question["query"])]
        settle(memory)
        if "stores" not in way:
            memory.conversations.add(user, session, Batch(messages=turn))
        request = ContextRequest(messages=turn if "stores" in way else [])
        call: Callable[[], object] = partial(memory.contexts.assemble, user, session, request)
        if way == "A search":
            call = partial(memory.recall.search, user, SearchRequest(query=question["query"]))
        figures[way].append(meter.measure(call))
        memory.conversations.add(user, session, Batch(messages=[said("assistant", next(replies))]))
    rows = {way: list(map(percentile, zip(*each, strict=True))) for way, each in figures.items()}
    table = [(way, *row, f"{row[0] / rows['A search'][0]:.2f}") for way, row in rows.items()]
    print_table(("Median", *_HEADINGS, "In searches"), table)


def large_inputs(memory: Memory, meter: Meter, history: History, scale: float) -> None:
    texts = [message["content"] for message in history["messages"]]
    rows, question = [], [said("user", "And now?")]

    def preview(
        label: str, messages: list[Json], then: list[Json], strategies: Sequence[str] = ("summary",)
    ) -> None:
        note(label)
        user = UserRef("default", label)
        for start in range(0, len(messages), 5_000):
            memory.conversations.add(user, "s", Batch(messages=messages[start : start + 5_000]))
        for strategy in strategies:
            request = ContextRequest(messages=then, dry_run=True, strategy=strategy)
            figures = meter.measure(partial(memory.contexts.assemble, user, "s", request))
            rows.append((label, strategy, *figures))

    count = int(50_000 * scale)
    chat = list(map(said, cycle(["user", "assistant"]), islice(cycle(texts), count)))
    preview(
        f"A session of {count:,} messages", chat, [said("user", "And now?")], get_args(Strategy)
    )
    for width in (int(500 * scale), int(5_000 * scale)):
        calls = [
            {"type": "tool_use", "id": f"c{n}", "name": "f", "input": {}} for n in range(width)
        ]
        results = [
            {"type": "tool_result", "tool_use_id": call["id"], "content": text}
            for call, text in zip(calls, cycle(texts))
        ]
        round = [said("user", "Go."), said("assistant", calls), said("user", results)]
        preview(f"A round of {width:,} tool calls", round, [])
    for size in (int(460_000 * scale), int(4_600_000 * scale)):
        paste = " ".join(islice(cycle(texts), size // 20))[:size]
        earlier = [said("user", paste), said("assistant", "Read.")]
        preview(f"A paste of {size:,} characters", earlier, question)
    print_table(("Previewing", "Strategy", *_HEADINGS), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Holds the recall histories.")
    parser.add_argument("--scale", type=float, default=1, help="Of the large inputs. 0 skips them.")
    parser.add_argument("--database-url", help="An empty PostgreSQL database.")
    arguments = parser.parse_args()
    configure_logging("warning")
    (history,) = read_histories(arguments.folder, ["locomo"], 1)
    with tempfile.TemporaryDirectory() as data_dir:
        url = arguments.database_url
        settings = Settings(data_dir=Path(data_dir), database_url=url, summary_model=None)
        with closing(Memory(settings)) as memory:
            meter = Meter(memory)
            beside_search(memory, meter, history)
            if arguments.scale:
                large_inputs(memory, meter, history, arguments.scale)


if __name__ == "__main__":
    main()
