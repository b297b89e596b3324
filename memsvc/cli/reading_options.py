"""The options of the commands that read chat files."""

from datetime import datetime, tzinfo
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import typer

from memsvc.importing.sources.vocabulary import FIELDS
from memsvc.text.dates import DateOrder


def _zone(name: str) -> tzinfo | None:
    try:
        return datetime.strptime(name, "%z").tzinfo if name[:1] in "+-" else ZoneInfo(name)
    except (ValueError, ZoneInfoNotFoundError, OSError):
        raise typer.BadParameter(f"{name!r} is not like Asia/Tokyo or +09:00") from None


def _column(choice: str) -> tuple[str, str]:
    field, _, heading = choice.partition("=")
    if field not in FIELDS or not heading:
        raise typer.BadParameter(f"write FIELD=HEADING, FIELD one of {', '.join(FIELDS)}")
    return field, heading


EncodingOption = Annotated[
    str, typer.Option("--encoding", help="Of the file, such as shift_jis or utf-16.")
]
TimezoneOption = Annotated[
    tzinfo | None,
    typer.Option(
        "--timezone",
        help="Of dates that name none: Asia/Tokyo or +09:00.",
        show_default="UTC",
        parser=_zone,
        metavar="ZONE",
    ),
]
DateOrderOption = Annotated[
    DateOrder | None, typer.Option("--date-order", help="How to read 01/02/2024.")
]
ColumnOption = Annotated[
    list[Any] | None,
    typer.Option(
        "--column",
        metavar="FIELD=HEADING",
        parser=_column,
        help=f"The CSV column that holds a field ({', '.join(FIELDS)}). May be repeated.",
    ),
]
AssistantOption = Annotated[
    list[str] | None,
    typer.Option(
        "--assistant", metavar="NAME", help="A speaker who is the assistant. May be repeated."
    ),
]
