"""The Python client on one user with a long history: each call's time, and the client's share."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from memsvc.client import Client
from memsvc.memory import Memory
from memsvc.settings import Settings
from scripts.benchmarks.filling import chat_texts, fill
from scripts.benchmarks.reporting import milliseconds, note, print_table
from scripts.benchmarks.serving import KEY, memsvc_server

BATCH = 5_000


def main(
    data: Annotated[Path, typer.Argument(help="A folder of recall histories, for their texts.")],
    messages: int = 100_000,
    repeats: int = 30,
) -> None:
    texts = chat_texts(data)
    words = iter(texts)
    with tempfile.TemporaryDirectory() as name:
        note(f"Filling the store with {messages:,} messages")
        with closing(Memory(Settings(data_dir=Path(name) / "data", database_url=None))) as memory:
            user = fill(memory, texts, user_count=1, each=messages)[0].name
        with memsvc_server(Path(name)) as server, Client(server.url, KEY) as client:

            def turn() -> None:
                context = client.context(user, "chat", next(words))
                client.add_reply(context, {"role": "assistant", "content": next(words)})

            rows = [
                measure("First search", lambda: client.search(user, next(words))),
                measure("Search", lambda: client.search(user, next(words)), repeats),
                measure("Add one message", lambda: client.add(user, "chat", next(words)), repeats),
                measure("A turn: context and reply", turn, repeats),
                measure("List all sessions", lambda: drain(client.sessions(user))),
                measure("Export all", lambda: drain(client.export(user))),
                measure(f"Add {BATCH:,} at once", lambda: client.add(user, "bulk", texts[:BATCH])),
                measure(f"List those {BATCH:,}", lambda: drain(client.messages(user, "bulk"))),
                measure("Delete a message", lambda: client.delete_message(user, "s0", "m0")),
                measure("Search after that", lambda: client.search(user, next(words))),
                measure("Delete the user", lambda: client.delete_user(user)),
            ]
    print_table([f"{messages:,} messages", "ms", "Client CPU, ms"], rows)


def measure(name: str, call: Callable[[], object], repeats: int = 1) -> tuple[str, float, float]:
    """The median time, and the mean CPU time of this process."""
    started = time.process_time()
    elapsed = statistics.median(milliseconds(call) for _ in range(repeats))
    return name, elapsed, 1_000 * (time.process_time() - started) / repeats


def drain(items: Iterable[object]) -> None:
    for _ in items:
        pass


if __name__ == "__main__":
    typer.run(main)
