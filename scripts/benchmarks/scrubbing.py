"""Erasing until scrubbed, in a store and in one ten times its size, while others search and add."""

import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from memsvc.memory import Memory
from memsvc.settings import Settings
from scripts.benchmarks.filling import chat_texts, fill
from scripts.benchmarks.forgetting import Bystanders, call, store_size
from scripts.benchmarks.reporting import print_table
from scripts.benchmarks.serving import Server, memsvc_server

_HEADINGS = ["Meanwhile", "Seconds", "Search p50, ms", "p99", "max", "Add p50, ms", "max", "Failed"]
_EACH = 1_000


def scrub(server: Server, others: Bystanders, user: str, size: str) -> None:
    call(server, "PUT", f"/v1/users/{user}/facts/diet", {"value": "Vegan."})
    for label, path in (
        ("A session", f"users/{user}/sessions/s0"),
        ("Another session", f"users/{user}/sessions/s1"),
        ("A fact", f"users/{user}/facts/diet"),
        ("A user", f"admin/users/{user}"),
    ):
        with others.watching(f"{label}, in {size}"):
            assert call(server, "DELETE", f"/v1/{path}?wait=true")["state"] == "scrubbed"


def main(
    data: Annotated[Path, typer.Argument(help="A folder of recall histories, for their texts.")],
    database_url: Annotated[str | None, typer.Option(help="An empty PostgreSQL database.")] = None,
    messages: Annotated[int, typer.Option(help="In the larger store.")] = 560_000,
) -> None:
    texts, users = chat_texts(data)[:4_000], messages // _EACH
    chosen = {"database_url": database_url, "retention_hour": "off"}
    with tempfile.TemporaryDirectory(prefix="memsvc-benchmark-") as folder:
        settings = Settings(data_dir=Path(folder) / "data", **chosen)
        server = memsvc_server(Path(folder), **chosen)
        others = Bystanders(server, texts)
        for prefix, count in (("first-", users // 10), ("second-", users - users // 10)):
            with closing(Memory(settings)) as memory:
                fill(memory, texts, user_count=count, each=_EACH, prefix=prefix)
                size = store_size(memory)
            with server:
                for _ in range(10):
                    others.search()
                with others.watching(f"Nothing, in {size}"):
                    time.sleep(2)
                scrub(server, others, f"{prefix}5", size)
                if database_url is None:
                    with (
                        others.watching(f"For comparison, a VACUUM of {size}"),
                        closing(sqlite3.connect(settings.data_dir / "memsvc.db", 60)) as connection,
                    ):
                        connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
    print_table(_HEADINGS, ([row[0], f"{row[1]:.2f}", *row[2:]] for row in others.rows))


if __name__ == "__main__":
    typer.run(main)
