"""A copy of the erasures outside the database, so that a restore can repeat them.

Lines are copied from committed rows, and a row counts as logged once its line is on disk. So a
crash may repeat a line, but it neither loses one nor logs an erasure that was rolled back.
"""

import codecs
import fcntl
import os
import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, Literal

from pydantic import ConfigDict, ValidationError
from sqlalchemy import select

from memsvc import clock
from memsvc.erasure.receipts import ErasureKind
from memsvc.errors import Unavailable
from memsvc.schema import Model
from memsvc.settings import Settings
from memsvc.store.database import Database
from memsvc.store.expressions import among
from memsvc.store.files import sync
from memsvc.store.tables.erasures import erasures

_BATCH = 500
_CHECKSUM = re.compile(rb',"crc":(\d{1,10})}$')
_LINE_END = re.compile(rb'"backup":.*}')


class Record(Model):
    """A row of `erasures`, without its progress."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    id: str
    app: str
    kind: ErasureKind | Literal["privacy"]
    subject: int | None
    erased_user_id: int | None
    counts: dict[str, int]
    deleted_at: datetime
    marks: bytes
    scrub_due_at: datetime | None = None
    beyond_reach: list[str] | None = None


class LogLine(Model):
    store: str
    erasure: Record | None = None
    backup: str | None = None
    """A backup's id. A log with this line lacks no erasure that was made after that backup."""

    @property
    def id(self) -> str:
        return self.erasure.id if self.erasure else f"{self.backup}"


RECORDS = select(*(erasures.c[name] for name in Record.model_fields))
_UNLOGGED = RECORDS.where(erasures.c.logged_at.is_(None)).order_by(erasures.c.id).limit(_BATCH)


def log_path(settings: Settings) -> Path:
    return settings.erasure_log or settings.data_dir / "erasures.log"


def store_id(database: Database) -> str:
    """The same for a store and its backups, and for no other."""
    return database.keyed_hash("store")[:8].hex()


class ErasureLog:
    """As a job, it logs the erasures that were part of a write, or that a crash left behind."""

    idle_seconds = 0.5

    def __init__(self, database: Database) -> None:
        self._backend = database.backend
        self._store = store_id(database)
        self.path = log_path(database.settings)

    def flush(self) -> None:
        while self.step():
            pass

    def step(self) -> bool:
        with self._backend.snapshot() as connection:
            records = [Record(**row._asdict()) for row in connection.execute(_UNLOGGED)]
        if records:
            append(self.path, [LogLine(store=self._store, erasure=record) for record in records])
            logged = erasures.update().where(among(erasures.c.id, (each.id for each in records)))
            with self._backend.transaction() as connection:
                connection.execute(logged, {"logged_at": clock.now()})
        return bool(records)


@dataclass(slots=True)
class LogContent:
    lines: list[LogLine] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    """A sentence about each line that cannot be read."""


def read_log(path: Path) -> LogContent:
    """A log that does not exist is empty."""
    content, after = LogContent(), ""
    stored = path.read_bytes().removeprefix(codecs.BOM_UTF8) if path.exists() else b""
    for number, text in enumerate(stored[: _whole_bytes(stored)].split(b"\n"), start=1):
        if line := _parse(text.strip()):
            content.lines.append(line)
            if line.erasure:
                after = f" It was written after {line.erasure.deleted_at:%Y-%m-%d %H:%M:%S} UTC."
        elif text.strip():
            content.damaged.append(f"Line {number} of the erasure log {path} is damaged.{after}")
    return content


def append(path: Path, lines: Iterable[LogLine]) -> None:
    """Returns once the lines are on disk."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        with path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            end = _prepare_end(file)
            file.write(b"".join(map(_format, lines)))
            file.flush()
            os.fsync(file.fileno())
        if end == 0:
            sync(path.parent)
    except OSError as error:
        raise Unavailable(f"The erasure log cannot be written: {error.strerror}.") from error


def _prepare_end(file: BinaryIO) -> int:
    """Leave the file ready for a new line. What a crash tore off is about to be written again."""
    if not (size := file.seek(0, os.SEEK_END)):
        return 0
    file.seek(size - 1)
    if file.read() != b"\n":
        file.seek(0)
        file.truncate(end := file.seek(_whole_bytes(file.read())))
        if end == size:
            file.write(b"\n")
    return file.tell()


def _whole_bytes(stored: bytes) -> int:
    """The length without a last line that a crash cut short."""
    last = stored.rfind(b"\n") + 1
    return len(stored) if _LINE_END.search(stored, last) else last


def _format(line: LogLine) -> bytes:
    text = line.model_dump_json().encode()
    return b'%s,"crc":%d}\n' % (text[:-1], zlib.crc32(text))


def _parse(text: bytes) -> LogLine | None:
    # Lines of version 0.1 have no checksum.
    if checked := _CHECKSUM.search(text):
        text = text[: checked.start()] + b"}"
        if zlib.crc32(text) != int(checked[1]):
            return None
    try:
        return LogLine.model_validate_json(text)
    except ValidationError:
        return None
