"""Finding, erasing, scrubbing and expiring in a real server, while other users search and write.

python -m scripts.benchmarks.forgetting RECALL_FOLDER [--database-url EMPTY_DATABASE]
"""

import argparse
import json
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from sqlalchemy import func, select

from memsvc.memory import Memory
from memsvc.settings import Settings
from memsvc.store.engines import Sqlite
from scripts.benchmarks.filling import SESSION_MESSAGES, chat_texts, fill
from scripts.benchmarks.reporting import milliseconds, note, percentile, print_table
from scripts.benchmarks.serving import Server, memsvc_server

_HEADINGS = ["Meanwhile", "Seconds", "Search p50, ms", "p99", "max", "Add p50, ms", "max", "Failed"]
_PAUSE_SECONDS = 0.03
_LONG_SESSION = 20_000
# The filler spreads each user's messages over 365 days.
_DAYS_THAT_EXPIRE_ONE_PERCENT = 361


class Bystanders:
    """One client that searches and one that adds, each with a short pause between calls."""

    def __init__(self, server: Server, texts: list[str]) -> None:
        self._server = server
        self._texts = texts
        self._numbers = count()
        self.rows: list[list[object]] = []

    def search(self) -> None:
        number = next(self._numbers)
        query = self._texts[number % len(self._texts)][:80]
        self._server.post(f"/v1/users/first-{number % 5}/search", {"query": query})

    def add(self) -> None:
        message = {"role": "user", "content": "Hello again."}
        self._server.post("/v1/users/writer/sessions/chat/messages", {"messages": [message]})

    @contextmanager
    def watching(self, label: str) -> Iterator[list[object]]:
        """Adds a row. It is yielded too, so that its label can be completed."""
        note(label)
        searches: list[float] = []
        adds: list[float] = []
        failures: list[OSError] = []
        stopping = threading.Event()

        def repeat(call: Callable[[], None], times: list[float]) -> None:
            while not (times or failures) or not stopping.wait(_PAUSE_SECONDS):
                try:
                    times.append(milliseconds(call))
                except OSError as error:
                    failures.append(error)

        pairs = ((self.search, searches), (self.add, adds))
        threads = [threading.Thread(target=repeat, args=pair) for pair in pairs]
        for thread in threads:
            thread.start()
        row: list[object] = [label]
        started = time.perf_counter()
        try:
            yield row
            row.append(time.perf_counter() - started)
        finally:
            stopping.set()
            for thread in threads:
                thread.join()
        row += [percentile(searches, rank) for rank in (50, 99, 100)]
        self.rows.append([*row, percentile(adds), max(adds), len(failures)])


def call(server: Server, method: str, path: str, body: object = None) -> Any:
    return json.loads(server.send(method, path, body))


def find_phrases(server: Server, others: Bystanders) -> None:
    for phrase in ("09012345678", "山田花子", "Hanako Yamada", "Ann", "the"):
        with others.watching(f"Finding {phrase}") as row:
            found = server.post("/v1/users/large-0/erasures/preview", {"phrase": phrase})
            row[0] = f"Finding {phrase} in {found['total']:,} of the large user's messages"


def erase_in_one_transaction(server: Server, others: Bystanders) -> None:
    with others.watching("Erasing a session") as row:
        receipt = call(server, "DELETE", "/v1/users/long-0/sessions/s0")
        row[0] = f"Erasing a session of {receipt['counts']['messages']:,} messages"
    with others.watching("Redacting") as row:
        receipt = server.post("/v1/users/long-1/erasures", {"phrase": "the", "redact": True})
        row[0] = f"Redacting {receipt['counts']['redacted_messages']:,} messages"


def erase_and_scrub(server: Server, others: Bystanders, size: str) -> None:
    with others.watching("Nothing"):
        time.sleep(3)
    find_phrases(server, others)
    with others.watching("Erasing a user") as row:
        receipt = call(server, "DELETE", "/v1/admin/users/large-0")
        row[0] = f"Erasing a user of {receipt['counts']['messages']:,} messages"
    with others.watching(f"Scrubbing {size}"):
        receipt = call(server, "DELETE", "/v1/admin/users/large-0?wait=true")
        assert receipt["state"] == "scrubbed"


def expire(server: Server, others: Bystanders, total: int) -> None:
    policy = {"retention": {"message_days": _DAYS_THAT_EXPIRE_ONE_PERCENT}}
    call(server, "PUT", "/v1/admin/policy", policy)
    with others.watching("Expiring") as row:
        report = call(server, "POST", "/v1/admin/retention")
        assert report["users_failed"] == 0
        row[0] = (
            f"Expiring {report['counts']['messages']:,} of {total:,} messages, "
            f"from {report['users_affected']:,} users"
        )


def store_size(memory: Memory) -> str:
    backend = memory.database.backend
    if isinstance(backend, Sqlite):
        return f"{backend.path.stat().st_size / 1e9:.2f} GB of SQLite"
    with backend.snapshot() as connection:
        size = connection.scalars(select(func.pg_database_size(func.current_database()))).one()
    return f"{size / 1e9:.2f} GB of PostgreSQL"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="recall histories, for their texts")
    parser.add_argument("--database-url", help="an empty PostgreSQL database")
    parser.add_argument("--large-user", type=int, default=100_000, help="its messages")
    parser.add_argument("--scrub-users", type=int, default=500, help="others, for the scrub")
    parser.add_argument("--users", type=int, default=1_000, help="all of them, for the expiry")
    parser.add_argument("--each", type=int, default=1_000, help="messages of each")
    options = parser.parse_args()
    texts = chat_texts(options.folder)[:4_000]
    chosen = {"database_url": options.database_url, "retention_hour": "off"}

    with tempfile.TemporaryDirectory(prefix="memsvc-benchmark-") as folder:
        settings = Settings(data_dir=Path(folder) / "data", **chosen)
        server = memsvc_server(Path(folder), **chosen)
        others = Bystanders(server, texts)

        def grow(**sizes: tuple[int, int]) -> str:
            note("Filling")
            with closing(Memory(settings)) as memory:
                for prefix, (users, each) in sizes.items():
                    per_session = each if prefix == "long" else SESSION_MESSAGES
                    fill(
                        memory,
                        texts,
                        user_count=users,
                        each=each,
                        prefix=f"{prefix}-",
                        per_session=per_session,
                    )
                return store_size(memory)

        @contextmanager
        def serving() -> Iterator[None]:
            with server:
                for _ in range(10):
                    others.search()
                yield

        size = grow(large=(1, options.large_user), first=(options.scrub_users, options.each))
        with serving():
            erase_and_scrub(server, others, size)
        grow(second=(options.users - options.scrub_users, options.each), long=(2, _LONG_SESSION))
        with serving():
            expire(server, others, options.users * options.each + 2 * _LONG_SESSION)
            erase_in_one_transaction(server, others)
    print_table(_HEADINGS, others.rows)


if __name__ == "__main__":
    main()
