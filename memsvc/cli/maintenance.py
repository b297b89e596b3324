"""Checking, backing up, restoring and reindexing a store."""

import time
from pathlib import Path
from typing import Annotated

import typer

from memsvc.backup.restore import restore as restore_backup
from memsvc.backup.save import back_up
from memsvc.cli.common import JsonOption, print_json, progress_bars, show
from memsvc.cli.stores import open_memory
from memsvc.doctor import diagnose
from memsvc.logs import configure_logging
from memsvc.memory import Memory
from memsvc.settings import Settings

commands = typer.Typer()

# Counting a backlog of millions takes a while, so it gets a tenth of the time at most.
_COUNTING_SHARE = 0.1


@commands.command()
def doctor(as_json: JsonOption = False) -> None:
    """Check the store, model, disk, upstreams, backlog and retention. Exits with 1 on a fault."""
    configure_logging("warning")
    checks = []
    for check in diagnose(Settings()):
        checks.append(check)
        if not as_json:
            print(f"{check.status:8}{check.name}: {check.detail}")
            if check.remedy:
                print(f"{'':8}{check.remedy}")
    is_sound = all(check.status != "failed" for check in checks)
    if as_json:
        print_json({"ok": is_sound, "checks": checks})
    raise typer.Exit(0 if is_sound else 1)


@commands.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The file to create.", dir_okay=False)],
    as_json: JsonOption = False,
) -> None:
    """Copy the whole store into one file. Safe beside a running server.

    Keep the erasure log safe too, and always its newest copy: `restore` needs it.
    """
    with open_memory() as memory:
        label = back_up(memory.database, file)
    size = file.stat().st_size
    show(
        {"file": file, "bytes": size, **label.model_dump()},
        as_json,
        f"Wrote {file} ({size:,} bytes).",
        f"Restoring it needs the erasure log, {label.erasure_log}, as it is by then.",
    )


@commands.command()
def restore(
    file: Annotated[
        Path, typer.Argument(help="From `memsvc backup`.", exists=True, dir_okay=False)
    ],
    log: Annotated[
        list[Path] | None,
        typer.Option(help="Also read this erasure log. Repeatable.", exists=True, dir_okay=False),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Discard the data that the store holds now.")
    ] = False,
    without_log: Annotated[
        bool,
        typer.Option("--without-log", help="Go on if the log is lost. Erased data comes back."),
    ] = False,
    skip_damaged_lines: Annotated[
        bool, typer.Option("--skip-damaged-lines", help="Go on without such lines of the log.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Bring a backup back, and repeat the erasures made since. Stop the servers first."""
    restored = restore_backup(
        Settings(),
        file,
        logs=log or (),
        replace=replace,
        without_log=without_log,
        skip_damaged_lines=skip_damaged_lines,
    )
    with open_memory() as memory:
        memory.erasures.scrubber.scrub_now()
    if as_json:
        print_json(restored)
    else:
        print(f"Restored the store as of {restored.taken_at:%Y-%m-%d %H:%M:%S} UTC.")
        if not restored.checksum_verified:
            print("This backup is too old to have a checksum. Only its structure was checked.")
        print(f"Later erasures repeated: {restored.erasures_replayed:,}.")


@commands.command()
def reindex(
    everything: Annotated[
        bool, typer.Option("--all", help="Also embed anew the chunks that have a current vector.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Embed what lacks a vector from the current model, and bring the profiles up to date.

    A server does this by itself. Beside one, the two share the work: give both the same
    MEMSVC_EMBEDDING_MODEL. It is safe to interrupt.
    """
    with open_memory() as memory:
        embeddings = memory.embeddings
        if everything:
            embeddings.outdate_all()
        total = _embed_backlog(memory)
    model = embeddings.encoder.name
    summary = f"Embedded {total:,} chunks. All have a vector from {model}."
    show({"model": model, "embedded": total}, as_json, summary)


def _embed_backlog(memory: Memory) -> int:
    embeddings, profiles = memory.embeddings, memory.profiles
    total = left = embeddings.backlog()
    with progress_bars(always=total > 0) as add_bar:
        progress = add_bar("Embedding")
        count_at = 0.0
        while left:
            if not embeddings.job.step():
                # Another process holds the rest.
                time.sleep(embeddings.job.idle_seconds)
            if (started := time.monotonic()) >= count_at:
                left = embeddings.backlog()
                count_at = started + (time.monotonic() - started) / _COUNTING_SHARE
                total = max(total, left)
                progress(total - left, total)
    while profiles.backlog():
        while profiles.job.step():
            pass
        time.sleep(profiles.job.idle_seconds)
    return total
