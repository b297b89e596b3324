"""Fills a store with millions of indexed messages in a few minutes.

A pool of messages goes through the real write path. Its rows are then copied to each user under
new ids and dates, with made-up vectors. The result is good for timing, and useless for recall.
"""

import json
import random
import time
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy import Connection, Table

from memsvc import clock
from memsvc.conversations.batches import Batch
from memsvc.embeddings.stored import STORED_TYPE
from memsvc.erasure.scrub.postgres import PostgresScrub
from memsvc.memory import Memory
from memsvc.store.database import DEFAULT_APP
from memsvc.store.engines import Postgres
from memsvc.store.scope import UserRef
from memsvc.store.tables.chunks import chunks
from memsvc.store.tables.conversations import messages, sessions
from memsvc.store.tables.tenants import users

SESSION_MESSAGES = 20
_SPAN = timedelta(days=365)
_FLUSH_MESSAGES = 20_000
_TOPICS = 48

Row = dict[str, Any]


def chat_texts(folder: Path) -> list[str]:
    """The messages of the recall histories in `folder` that are chats between two people."""
    files = sorted(file for file in folder.glob("*.json") if "longmemeval" not in file.name)
    histories = [json.loads(file.read_bytes()) for file in files]
    return [m["content"] for history in histories for m in history["messages"] if m["content"]]


def fill(
    memory: Memory,
    texts: Sequence[str],
    *,
    user_count: int,
    each: int,
    prefix: str = "user-",
    per_session: int = SESSION_MESSAGES,
) -> list[UserRef]:
    """Add the users `{prefix}0` and up, with `each` messages over the past year.

    Sessions are named `s0` and up, messages `m0` and up.
    """
    pool = _write_pool(memory, texts[: user_count * each])
    backend = memory.database.backend
    filler = _Filler(memory, pool, each, per_session)
    names = [f"{prefix}{number}" for number in range(user_count)]
    # In key order, so that the indexes grow at their ends.
    ids = sorted(1 + random.getrandbits(62) for _ in names)
    rows = (row for pair in zip(ids, names, strict=True) for row in filler.user(*pair))
    while batch := list(islice(rows, 2 * _FLUSH_MESSAGES)):
        with backend.transaction() as connection:
            for table in (users, sessions, messages, chunks):
                _copy(connection, table, [row for owner, row in batch if owner is table])
    if isinstance(backend, Postgres):
        _settle(backend)
    return [UserRef(DEFAULT_APP, name) for name in names]


def _settle(backend: Postgres) -> None:
    """What a server and autovacuum would have done while the store grew."""
    scrub = PostgresScrub(backend)
    with scrub.claim():
        while scrub.needs_upkeep():
            for wait_seconds in scrub.upkeep():
                time.sleep(wait_seconds)
    with backend.autocommit() as connection:
        connection.exec_driver_sql("VACUUM ANALYZE")


def _write_pool(memory: Memory, texts: Sequence[str]) -> list[tuple[Row, list[Row]]]:
    """Each message's row and its chunks' rows, as the driver gives them."""
    owner = UserRef(DEFAULT_APP, "pool")
    even = len(texts) + len(texts) % 2
    turns = zip(cycle(["user", "assistant"]), islice(cycle(texts), even))
    bodies = [{"role": role, "content": text} for role, text in turns]
    for start in range(0, len(bodies), 1_000):
        memory.conversations.add(owner, "pool", Batch(messages=bodies[start : start + 1_000]))
    with memory.database.background_write(owner) as scope:

        def read(table: Table) -> list[Row]:
            query = f"SELECT * FROM {table.name} WHERE user_id = {scope.user_id} ORDER BY id"
            return [dict(row) for row in scope.connection.exec_driver_sql(query).mappings()]

        pool: dict[int, tuple[Row, list[Row]]] = {row["id"]: (row, []) for row in read(messages)}
        for chunk in read(chunks):
            message, own = pool[chunk["message_id"]]
            text = message["text"].decode()[chunk["start"] : chunk["stop"]]
            own.append(chunk | {"pieces": memory.embeddings.encoder.pieces(text).tobytes()})
        scope.connection.execute(users.delete().where(users.c.id == scope.user_id))
    return list(pool.values())


class _Filler:
    def __init__(
        self, memory: Memory, pool: list[tuple[Row, list[Row]]], each: int, per_session: int
    ) -> None:
        self._per_session = per_session
        self._pool = pool
        self._position = 0
        self._encoder_id = memory.embeddings.encoder.id
        self._vectors = _made_up_vectors(memory.embeddings.encoder.dimensions)
        now = clock.now().replace(tzinfo=None)
        dates = (now - _SPAN * (1 - n / each) for n in range(1, each + 1))
        # The form in which SQLAlchemy stores them in SQLite. PostgreSQL reads it too.
        self._dates = [date.isoformat(" ", "microseconds") for date in dates]

    def user(self, user_id: int, name: str) -> Iterator[tuple[Table, Row]]:
        each = len(self._dates)
        picked = [self._pool[(self._position + n) % len(self._pool)] for n in range(each)]
        self._position += each + each % 2
        version = sum(2 + 2 * len(parts) for _, parts in picked)
        user = {"id": user_id, "app": DEFAULT_APP, "name": name, "version": version, "epoch": 0}
        yield users, user | {"active_at": self._dates[-1]}
        ids = iter(range(1, version + 1))
        for number, (message, parts) in enumerate(picked):
            session, index = divmod(number, self._per_session)
            if index == 0:
                shared: Row = {"user_id": user_id, "session_id": next(ids)}
                row = {"user_id": user_id, "id": shared["session_id"], "name": f"s{session}"}
                yield sessions, row | {"last_seq": min(self._per_session, each - number)}
            shared["created_at"] = self._dates[number]
            own = {"id": next(ids), "seq": index + 1, "public_id": f"m{number}"}
            yield messages, message | shared | own
            for part in parts:
                place = {"id": next(ids), "message_id": own["id"], "stamp": next(ids)}
                vector = {"encoder": self._encoder_id, "vector": next(self._vectors)}
                yield chunks, part | shared | place | vector


def _made_up_vectors(dimensions: int) -> Iterator[bytes]:
    """Like real ones, they share a direction and vary in far fewer ways than they have axes."""
    generator = np.random.default_rng(0)
    axes = generator.standard_normal((_TOPICS, dimensions), np.float32)
    centre = 2 * _TOPICS**0.5 * generator.standard_normal(dimensions, np.float32)
    while True:
        matrix = centre + generator.standard_normal((4_096, _TOPICS), np.float32) @ axes
        matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
        yield from (row.tobytes() for row in matrix.astype(STORED_TYPE))


def _copy(connection: Connection, table: Table, rows: list[Row]) -> None:
    if not rows:
        return
    columns = ", ".join(f'"{name}"' for name in rows[0])
    values = [tuple(row.values()) for row in rows]
    if connection.dialect.name == "sqlite":
        marks = ", ".join("?" * len(rows[0]))
        connection.exec_driver_sql(f"INSERT INTO {table.name} ({columns}) VALUES ({marks})", values)
        return
    cursor: Any = connection.connection.cursor()
    with cursor.copy(f"COPY {table.name} ({columns}) FROM STDIN") as copy:
        for row in values:
            copy.write_row(row)
