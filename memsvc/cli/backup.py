from pathlib import Path
from typing import Annotated

import typer

from memsvc.backup.restore import restore as restore_backup
from memsvc.backup.save import back_up
from memsvc.cli.common import JsonOption, print_json, show
from memsvc.cli.stores import open_memory
from memsvc.settings import Settings

commands = typer.Typer()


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
