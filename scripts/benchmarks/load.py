"""Many clients chatting at once with a large store: throughput, latency and memory."""

import random
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import typer
from sqlalchemy import func, select

from memsvc.memory import Memory
from memsvc.settings import Settings
from scripts.benchmarks.filling import chat_texts, fill
from scripts.benchmarks.reporting import milliseconds, note, percentile, print_table
from scripts.benchmarks.serving import Server, memsvc_server

TURNS_PER_CHAT = 10
MEMORY_SAMPLES = 5


@dataclass
class Tally:
    context_ms: list[float] = field(default_factory=list)
    add_ms: list[float] = field(default_factory=list)
    errors: list[OSError] = field(default_factory=list)


def chat(server: Server, texts: list[str], users: int, until: float, tally: Tally) -> None:
    """One client. A turn asks for a context with the user's message, and then adds the reply."""
    while True:
        session = f"/v1/users/user-{random.randrange(users)}/sessions/{uuid.uuid4().hex}"
        for _ in range(TURNS_PER_CHAT):
            for route, role, times in (
                ("context", "user", tally.context_ms),
                ("messages", "assistant", tally.add_ms),
            ):
                if time.monotonic() > until:
                    return
                message = {"id": uuid.uuid4().hex, "role": role, "content": random.choice(texts)}
                try:
                    body = {"messages": [message]}
                    times.append(milliseconds(server.send, "POST", f"{session}/{route}", body))
                except OSError as error:
                    tally.errors.append(error)


def main(
    data: Annotated[Path, typer.Argument(help="A folder of recall histories, for their texts.")],
    database_url: Annotated[str | None, typer.Option(help="An empty PostgreSQL database.")] = None,
    users: int = 10_000,
    messages: int = 1_000_000,
    clients: int = 32,
    seconds: int = 300,
    workers: int = 1,
) -> None:
    texts, tally, memory_mb = chat_texts(data), Tally(), []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        note(f"Filling the store with {messages:,} messages")
        settings = Settings(data_dir=folder / "data", database_url=database_url)
        with closing(Memory(settings)) as memory:
            fill(memory, texts, user_count=users, each=messages // users)
            stored_mb = size_bytes(memory) / 1e6
        note(f"Running {clients} clients for {seconds} s")
        server = memsvc_server(folder, "--workers", str(workers), database_url=database_url)
        with server, ThreadPoolExecutor(clients) as pool:
            until = time.monotonic() + seconds
            chats = [pool.submit(chat, server, texts, users, until, tally) for _ in range(clients)]
            for _ in range(MEMORY_SAMPLES):
                time.sleep(seconds / MEMORY_SAMPLES)
                memory_mb.append(f"{server.memory_mb():.0f}")
            for each in chats:
                each.result()
            # On a client's connection: this thread's has idled until the server closed it.
            backlog = pool.submit(server.metric, "memsvc_indexing_backlog").result()
    for error in tally.errors[:5]:
        note(str(error))
    print_table(
        ["", "PostgreSQL" if database_url else "SQLite"],
        [
            ("Store before the run, MB", stored_mb),
            ("Turns a second", len(tally.add_ms) / seconds),
            ("Context p50, ms", percentile(tally.context_ms)),
            ("Context p99, ms", percentile(tally.context_ms, 99)),
            ("Add p50, ms", percentile(tally.add_ms)),
            ("Add p99, ms", percentile(tally.add_ms, 99)),
            ("Errors", len(tally.errors)),
            ("Memory after each fifth, MB", ", ".join(memory_mb)),
            ("Chunks awaiting a vector at the end", int(backlog)),
        ],
    )


def size_bytes(memory: Memory) -> int:
    if memory.settings.database_url is None:
        return sum(file.stat().st_size for file in memory.settings.data_dir.glob("memsvc.db*"))
    with memory.database.backend.snapshot() as connection:
        return int(connection.scalar(select(func.pg_database_size(func.current_database()))))


if __name__ == "__main__":
    typer.run(main)
