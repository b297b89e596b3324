"""The Python client on one user with a long history: each call's time, and the client's share."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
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

Row = tuple[str, float, float]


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
                measure("Delete a message", lambda: client.delete_message(user, "s0", "m0")),
                measure("Search after that", lambda: client.search(user, next(words))),
                measure("Add one message", lambda: client.add(user, "chat", next(words)), repeats),
                measure("A turn: context and reply", turn, repeats),
                measure_hook(server.url, user, words, repeats),
                measure("List all sessions", lambda: drain(client.sessions(user))),
                measure("Export all", lambda: drain(client.export(user))),
                measure(f"Add {BATCH:,} at once", lambda: client.add(user, "bulk", texts[:BATCH])),
                measure(f"List those {BATCH:,}", lambda: drain(client.messages(user, "bulk"))),
                measure("Delete the user", lambda: client.delete_user(user)),
            ]
    print_table([f"{messages:,} messages", "ms", "Client CPU, ms"], rows)


def measure(
    name: str,
    call: Callable[[], object],
    repeats: int = 1,
    cpu_seconds: Callable[[], float] = time.process_time,
) -> Row:
    """The median time, and the client's mean CPU time."""
    started = cpu_seconds()
    elapsed = statistics.median(milliseconds(call) for _ in range(repeats))
    return name, elapsed, 1_000 * (cpu_seconds() - started) / repeats


def measure_hook(url: str, user: str, prompts: Iterator[str], repeats: int) -> Row:
    """The whole process of `memsvc hook`, which recalls for a prompt and stores it."""
    command = [sys.executable, "-m", "memsvc", "hook", "--user", user, "--all-projects"]
    environment = os.environ | {"MEMSVC_URL": url, "MEMSVC_API_KEY": KEY}

    def submit() -> None:
        event = {"hook_event_name": "UserPromptSubmit", "session_id": "hook", "cwd": "/"}
        given = json.dumps(event | {"prompt": next(prompts)}).encode()
        done = subprocess.run(command, input=given, env=environment, capture_output=True)
        if done.stderr:
            raise RuntimeError(done.stderr)

    return measure("`memsvc hook`, for a prompt", submit, repeats, lambda: sum(os.times()[2:4]))


def drain(items: Iterable[object]) -> None:
    for _ in items:
        pass


if __name__ == "__main__":
    typer.run(main)
