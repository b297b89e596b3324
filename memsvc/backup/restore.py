"""Puts a backup in the store's place, less everything that has been erased since.

The erasures are repeated in a private copy, so the store never serves erased data, even after a
crash half-way. Nobody else can open the store meanwhile.
"""

import shutil
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from pathlib import Path

from sqlalchemy import select, text
from sqlalchemy.exc import DatabaseError

from memsvc.backup.file import FILE_NAME, copy_rows, open_folder, unpack
from memsvc.embeddings.service import Embeddings
from memsvc.erasure.log import (
    RECORDS,
    LogContent,
    LogLine,
    Record,
    append,
    log_path,
    read_log,
    store_id,
)
from memsvc.erasure.replay import replay
from memsvc.errors import Conflict
from memsvc.schema import Model
from memsvc.settings import Settings
from memsvc.store.database import Database
from memsvc.store.engines import RESTORE_FOLDER, Backend, Sqlite, connect
from memsvc.store.files import scratch_folder
from memsvc.store.tables import full_metadata
from memsvc.store.tables.system import leases
from memsvc.store.tables.tenants import keys, users

_REVOKED = select(keys.c.id, keys.c.revoked_at).where(keys.c.revoked_at.is_not(None))


class Restored(Model):
    taken_at: datetime
    erasures_replayed: int
    checksum_verified: bool


@dataclass(slots=True)
class _OldStore:
    """What the store that is being replaced knows, as far as it can be read."""

    holds_data: bool
    store_id: str | None = None
    lines: list[LogLine] = field(default_factory=list)
    revoked_keys: dict[str, datetime] = field(default_factory=dict)


def restore(
    settings: Settings,
    path: Path,
    *,
    logs: Sequence[Path] = (),
    replace: bool = False,
    without_log: bool = False,
    skip_damaged_lines: bool = False,
) -> Restored:
    """The replayed erasures are left for the next scrub."""
    with (
        closing(connect(settings, exclusive=True)) as backend,
        scratch_folder(settings.data_dir / RESTORE_FOLDER) as folder,
    ):
        (folder / FILE_NAME).touch(mode=0o600)
        label = unpack(shutil.copyfile(path, folder / FILE_NAME))
        old = _read_old_store(settings, backend)
        if old.holds_data and not replace:
            raise Conflict("This store holds data. Add --replace to discard it for the backup's.")
        with closing(open_folder(settings, folder)) as copy:
            store = store_id(copy)
            read = {log: read_log(log) for log in (log_path(settings), label.erasure_log, *logs)}
            if not skip_damaged_lines:
                _refuse_damage(read.values(), is_harmless=old.store_id == store)
            known = chain(*(log.lines for log in read.values()), old.lines, _lines_in(copy))
            lines = {line.id: line for line in known if line.store == store}
            if not (old.store_id == store or label.id in lines or without_log):
                raise Conflict(
                    "No erasure log goes back to this backup, so restoring it could bring "
                    f"erased data back. It was {label.erasure_log}: name its copy with --log, "
                    "or accept that with --without-log."
                )
            replayed = replay(copy, (line.erasure for line in lines.values() if line.erasure))
            _complete_log(log_path(settings), lines)
            _prepare_to_serve(copy, settings, old)
        _install(folder, settings, backend)
    return Restored(
        taken_at=label.taken_at, erasures_replayed=replayed, checksum_verified=label.has_checksum
    )


def _read_old_store(settings: Settings, backend: Backend) -> _OldStore:
    try:
        # Closing this would end the exclusive lock.
        database = Database(settings, backend)
        lines = _lines_in(database)
        with backend.snapshot() as connection:
            return _OldStore(
                holds_data=connection.scalar(select(users.c.id).limit(1)) is not None,
                store_id=store_id(database),
                lines=lines,
                revoked_keys={row.id: row.revoked_at for row in connection.execute(_REVOKED)},
            )
    except (DatabaseError, Conflict):
        # A file that is damaged, or from a newer memsvc, is just what a restore is for.
        if isinstance(backend, Sqlite):
            return _OldStore(holds_data=True)
        raise


def _lines_in(database: Database) -> list[LogLine]:
    store = store_id(database)
    with database.backend.snapshot() as connection:
        rows = connection.execute(RECORDS).mappings()
        return [LogLine(store=store, erasure=Record(**row)) for row in rows]


def _refuse_damage(logs: Iterable[LogContent], *, is_harmless: bool) -> None:
    if damaged := [sentence for log in logs for sentence in log.damaged]:
        more = f" So are {len(damaged) - 1:,} more lines." if damaged[1:] else ""
        advice = (
            "The store that is being replaced has its erasures too, so unless it is itself an old "
            "copy, it is safe to add --skip-damaged-lines."
            if is_harmless
            else "Replace the line from a copy of the log. Or add --skip-damaged-lines, and before "
            "serving, repeat any erasure of that time which `memsvc receipts` does not list."
        )
        raise Conflict(f"{damaged[0]}{more} {advice}")


def _complete_log(log: Path, lines: dict[str, LogLine]) -> None:
    """Add what the log lacks, so that the next restore needs no other."""
    logged = {line.id for line in read_log(log).lines}
    missing = [line for line in lines.values() if line.id not in logged]
    # A backup's line says that the log is complete, so it is written last.
    append(log, sorted(missing, key=lambda line: line.erasure is None))


def _prepare_to_serve(copy: Database, settings: Settings, old: _OldStore) -> None:
    with copy.backend.transaction() as connection:
        connection.execute(leases.delete())
        for key_id, revoked_at in old.revoked_keys.items():
            connection.execute(keys.update().where(keys.c.id == key_id), {"revoked_at": revoked_at})
    # Chroma knows rows by ids that the restored store will hand out again.
    with closing(Embeddings(copy, settings)) as embeddings:
        embeddings.purge_all()


def _install(folder: Path, settings: Settings, backend: Backend) -> None:
    if isinstance(backend, Sqlite):
        backend.replace_file(folder / FILE_NAME)
        return
    with (
        closing(open_folder(settings, folder)) as copy,
        copy.backend.snapshot() as source,
        # This also discards the copies of an interrupted scrub, which hold the old rows.
        backend.schema_change() as target,
    ):
        target.execute(text(f"TRUNCATE {', '.join(full_metadata().tables)}"))
        copy_rows(source, target)
