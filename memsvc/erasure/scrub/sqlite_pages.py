"""Zeroes the unused space in the pages of a SQLite database, and empties its WAL.

`secure_delete` zeroes a row where it lies when it is deleted. But as a b-tree grows, SQLite moves
rows between pages, and leaves old copies in the gap between a page's cell pointers and its cells.
No SQL reaches that gap, so this writes to the file: https://sqlite.org/fileformat.html#b_tree_pages

It is safe because:

- Only gaps are written. SQLite never reads them, so a crash at any point leaves a sound file.
- They are written during a read transaction that began on an empty WAL. For as long as that lasts,
  SQLite itself keeps everyone from changing the file, and new writes go to the WAL.
- It runs as a process of its own. Closing the file would drop the locks of any other SQLite
  connection in the same process. It imports only the standard library, to start quickly.
"""

import fcntl
import mmap
import os
import sqlite3
import struct
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

READERS_IN_THE_WAY = os.EX_TEMPFAIL

_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}  # by the first byte of a b-tree page
_HEADER = struct.Struct(">BHHH")  # type, first free block, number of cells, start of the cells
# Other pages begin with a page number, whose first byte looks like a type from 2**25 on.
_MOST_PAGES = 2**24
_WAL_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24

_WRITER_WAIT_MS = 300_000
# Writers wait too, for as long as a checkpoint waits for readers.
_READER_WAIT_MS = 150
_ROUNDS = 8
_FEW_PAGES = 2_000


class DatabaseFile:
    def __init__(self, path: Path, file: int, connection: sqlite3.Connection) -> None:
        self._path = path
        # SQLite follows a symbolic link, and keeps the WAL beside the file itself.
        self._wal = Path(f"{path.resolve()}-wal")
        self._folder = os.open(path.parent, os.O_RDONLY)
        self._file = file
        self._maps: list[mmap.mmap] = []
        self._connection = connection
        self._page_bytes = self._pragma("page_size")

    def scrub(self) -> bool:
        """False if readers from before still need the WAL."""
        if self._pragma("auto_vacuum") or self._pragma("page_count") >= _MOST_PAGES:
            return self._vacuum()
        with self._writers_waiting():
            if not self._freeze_file():
                return False
        self._zero_gaps(range(1, os.fstat(self._file).st_size // self._page_bytes + 1))
        # Meanwhile writers may have read pages that were not zeroed yet, and put them in the WAL.
        written: set[int] = set()
        for _ in range(_ROUNDS):
            with self._writers_waiting():
                written |= self._pages_in_wal()
                if self._freeze_file():
                    self._zero_gaps(sorted(written))
                    # Any write makes the other connections drop the pages that they have cached.
                    self._connection.execute("PRAGMA user_version = 1")
                    self._connection.commit()
                    return True
            time.sleep(_READER_WAIT_MS / 1_000)
        return False

    def _vacuum(self) -> bool:
        """For a file whose b-tree pages cannot be told from the others by their first byte."""
        with self._writers_waiting():
            self._connection.executescript("PRAGMA secure_delete = ON; VACUUM")
            return self._freeze_file()

    @contextmanager
    def _writers_waiting(self) -> Iterator[None]:
        """Take the lock on which writers queue, and let the write under way end."""
        fcntl.flock(self._folder, fcntl.LOCK_EX)
        try:
            with closing(_connect(self._path)) as other:
                other.executescript("BEGIN IMMEDIATE; ROLLBACK")
            yield
        finally:
            fcntl.flock(self._folder, fcntl.LOCK_UN)

    def _freeze_file(self) -> bool:
        """Begin a read, on an empty WAL if possible. Either way, later writes stay in the WAL."""
        self._connection.rollback()
        self._pragma(f"busy_timeout = {_READER_WAIT_MS}")
        self._pragma("wal_checkpoint(TRUNCATE)")
        self._pragma(f"busy_timeout = {_WRITER_WAIT_MS}")
        self._connection.execute("BEGIN")
        self._connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
        return self._wal.stat().st_size == 0

    def _pages_in_wal(self) -> set[int]:
        step = _FRAME_HEADER_BYTES + self._page_bytes
        with self._wal.open("rb") as wal:
            frames = range(_WAL_HEADER_BYTES, self._wal.stat().st_size, step)
            return {int.from_bytes(os.pread(wal.fileno(), 4, frame)) for frame in frames}

    def _zero_gaps(self, numbers: Iterable[int]) -> None:
        for count, (start, end) in enumerate(self._used_gaps(numbers), start=1):
            while start < end:
                start += os.pwrite(self._file, bytes(end - start), start)
            # One large sync would hold up the syncs of writers.
            if count % _FEW_PAGES == 0:
                os.fsync(self._file)
        os.fsync(self._file)

    def _used_gaps(self, numbers: Iterable[int]) -> Iterator[tuple[int, int]]:
        """The ranges of the file that are a page's gap, and not all zeros."""
        size, zeros, content = self._page_bytes, bytes(self._page_bytes), self._map()
        for number in numbers:
            page = (number - 1) * size
            # Page 1 has a header of its own, and holds only the schema.
            if not 0 < page < len(content):
                continue
            kind, free_block, cells, end = _HEADER.unpack_from(content, page)
            if header := _HEADER_BYTES.get(kind):
                start, end = header + 2 * cells, end or 2**16
                if not zeros.startswith(content[page + start : page + end]):
                    pointers = struct.unpack_from(f">{cells}H", content, page + header)
                    if end > min(free_block or size, size, *pointers):
                        raise sqlite3.DatabaseError(f"page {number} of the database is damaged")
                    yield page + start, page + end

    def _map(self) -> mmap.mmap:
        """Never closed: that would close a copy of the descriptor, and drop SQLite's locks."""
        self._maps.append(mmap.mmap(self._file, 0, access=mmap.ACCESS_READ))
        return self._maps[-1]

    def _pragma(self, statement: str) -> int:
        return int(self._connection.execute(f"PRAGMA {statement}").fetchone()[0])


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=_WRITER_WAIT_MS / 1_000, isolation_level=None)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    with path.open("r+b", buffering=0) as file, closing(_connect(path)) as connection:
        database = DatabaseFile(path, file.fileno(), connection)
        sys.exit(0 if database.scrub() else READERS_IN_THE_WAY)
