"""On PostgreSQL, the tables of users' data are partitioned by ranges of user ids.

All of them have the same ranges, so a scrub replaces one range and leaves the rest alone. Foreign
keys join the partitions of one range: a key on the whole table could only be put back by reading
all of it. A store begins with one range. Ranges are split as they grow, and merged as they shrink.
"""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, pairwise

from sqlalchemy import Connection, select, text

from memsvc.store.tables.tenants import users

_END = 2**63 - 1
_SMALLEST_LIMIT_BYTES = 16 * 2**20
# A query across users, and the first plans of any query, lock every partition. This keeps their
# number within what PostgreSQL's default `max_locks_per_transaction` allows.
_LIMITS_PER_STORE = 16
# Requests wait while the pieces of a split are attached.
_MOST_PIECES = 4

_SUFFIXES = text("""
    SELECT right(inhrelid::regclass::text, 16) FROM pg_inherits
    WHERE inhparent = 'sessions'::regclass ORDER BY inhrelid::regclass::text COLLATE "C"
""")
_SIZES = text("""
    SELECT right(relname, 18), CAST(sum(pg_total_relation_size(oid)) AS bigint) FROM pg_class
    WHERE relispartition AND relkind = 'r' AND pg_table_is_visible(oid) GROUP BY 1
""")
_FOREIGN_KEYS = text("""
    SELECT quote_ident(conname), pg_get_constraintdef(oid) FROM pg_constraint
    WHERE contype = 'f' AND conparentid = 0 AND conrelid = CAST(:table AS regclass)
""")


@dataclass(frozen=True, slots=True)
class Partition:
    """The users whose ids are at least `low`, and below `high`."""

    low: int
    high: int
    suffix: str
    """Follows a table's name in the name of its partition."""

    @property
    def bounds(self) -> str:
        return f"FOR VALUES FROM ({self.low}) TO ({self.high})"


UNPARTITIONED = Partition(0, _END, suffix="")
"""Stands for the whole of a plain table, such as `users`."""


def partitions_between(bounds: Iterable[int]) -> list[Partition]:
    return [Partition(low, high, f"_p{low:016x}") for low, high in pairwise(sorted(set(bounds)))]


def list_partitions(connection: Connection) -> list[Partition]:
    return partitions_between([*(int(low, 16) for low in connection.scalars(_SUFFIXES)), _END])


def add_partitions(connection: Connection, table: str) -> None:
    """For a migration that has just created `table` with `postgresql_partition_by`."""
    keys = connection.execute(_FOREIGN_KEYS, {"table": table}).all()
    for name, _ in keys:
        connection.execute(text(f"ALTER TABLE {table} DROP CONSTRAINT {name}"))
    for partition in list_partitions(connection):
        part = table + partition.suffix
        connection.execute(text(f"CREATE TABLE {part} PARTITION OF {table} {partition.bounds}"))
        for name, definition in keys:
            within = re.sub(r"REFERENCES (?!users\()\w+", rf"\g<0>{partition.suffix}", definition)
            connection.execute(text(f"ALTER TABLE {part} ADD CONSTRAINT {name} {within}"))


def next_resize(connection: Connection) -> tuple[list[Partition], list[Partition]] | None:
    """A partition that is too large or two that are too small, and what should replace them."""
    by_suffix: dict[str, int | None] = dict(connection.execute(_SIZES).all())
    sizes = {each: by_suffix.get(each.suffix) or 0 for each in list_partitions(connection)}
    limit = max(_SMALLEST_LIMIT_BYTES, sum(sizes.values()) / _LIMITS_PER_STORE)
    for partition in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if sizes[partition] > limit:
            count = min(math.ceil(sizes[partition] / limit) + 1, _MOST_PIECES)
            if len(pieces := _split(connection, partition, count)) > 1:
                return [partition], pieces
    for left, right in pairwise(sizes):
        if sizes[left] + sizes[right] < limit / 2:
            return [left, right], partitions_between([left.low, right.high])
    return None


def _split(connection: Connection, partition: Partition, count: int) -> list[Partition]:
    """Pieces of about equal size. A user's version counts the rows that they have written."""
    inside = users.c.id.between(partition.low, partition.high - 1)
    rows = connection.execute(select(users.c.id, users.c.version + 1).where(inside)).all()
    weights = dict(sorted(rows))
    total = sum(weights.values())
    if dominant := [id for id, weight in weights.items() if weight > total / 2]:
        # With a range of one id, no later user shares a partition with this one.
        cuts = [dominant[0], dominant[0] + 1]
    else:
        first_in_piece: dict[int, int] = {}
        for (id, weight), end in zip(weights.items(), accumulate(weights.values()), strict=True):
            first_in_piece.setdefault(int(count * (end - weight / 2) / total), id)
        cuts = list(first_in_piece.values())[1:]
    return partitions_between([partition.low, *cuts, partition.high])
