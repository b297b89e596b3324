"""Options and output that commands share."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated

import typer
from pydantic_core import to_json
from rich import progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from memsvc.errors import InvalidInput
from memsvc.schema import read_id

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def check_id(value: str | None) -> str | None:
    try:
        return None if value is None else read_id("", value)
    except InvalidInput as error:
        raise typer.BadParameter(error.detail) from None


UserOption = Annotated[str, typer.Option("--user", help="The user's id.", callback=check_id)]
AppOption = Annotated[str, typer.Option("--app", help="The app's name.", callback=check_id)]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]


def plain(value: object) -> Text:
    """Shown as it is: neither markup nor terminal escapes in it take effect."""
    if isinstance(value, datetime):
        value = value.isoformat(" ", "seconds")
    return Text(_CONTROLS.sub("\ufffd", "" if value is None else str(value)))


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None
) -> None:
    table = Table(title=title and plain(title), title_justify="left")
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    Console().print(table)


def print_json(value: object) -> None:
    """As UTF-8, whatever the terminal's encoding."""
    typer.echo(to_json(value))


def show(result: object, as_json: bool, *lines: str) -> None:
    """Prints the result for a script, or the lines for a person."""
    if as_json:
        print_json(result)
    else:
        print(*filter(None, lines), sep="\n", flush=True)


def note(text: str) -> None:
    """On standard error, so that it stays out of a result that is piped on."""
    print(text, file=sys.stderr, flush=True)


@contextmanager
def progress_bars(*, always: bool = False) -> Iterator[Callable[[str], Callable[[int, int], None]]]:
    """Gives a function that adds a bar. They go to standard error, if a terminal or `always`."""
    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    console, shown = Console(stderr=True), always or sys.stderr.isatty()
    with progress.Progress(*columns, console=console, disable=not shown) as bars:

        def add(label: str) -> Callable[[int, int], None]:
            task = bars.add_task(label, visible=False)
            return lambda done, total: bars.update(task, completed=done, total=total, visible=True)

        yield add
