"""CSV chat logs: a message in each row, or a question and its answer."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple, TextIO

from memsvc import limits
from memsvc.errors import InvalidInput
from memsvc.importing.sources.drafts import FileItem, MessageDraft, Skipped, Thread
from memsvc.importing.sources.vocabulary import bare, find_fields
from memsvc.text.normalising import normalise

_SEPARATORS = ",\t;|"
_HEADER_WITHIN_LINES = 50
_ZONE_IN_HEADING = re.compile(r"\((UTC|GMT|JST)\)", re.IGNORECASE)


class _Header(NamedTuple):
    line: int
    separator: str
    headings: list[str]
    columns: dict[str, int]


def read_table(stream: TextIO, name: str, chosen: Mapping[str, str]) -> Iterator[FileItem]:
    """`chosen` gives the heading of a field where the usual names do not find it."""
    csv.field_size_limit(limits.BODY_BYTES)
    header = _find_header(stream, name, chosen)
    rows = csv.reader(stream, delimiter=header.separator, skipinitialspace=True, strict=True)
    line = header.line + 1
    try:
        for row in rows:
            yield from _read_row(row, header, name, f"{name} line {line}")
            line = header.line + rows.line_num + 1
    except csv.Error as error:
        detail = f'a quoted cell is broken ({error}). Inside quotes, write " as "".'
        raise InvalidInput(f"{name} line {line}", detail) from None


def _find_header(stream: TextIO, name: str, chosen: Mapping[str, str]) -> _Header:
    """The header is the first line that names the speaker and the text, under any separator."""
    closest = _Header(1, ",", [], {})
    for number, line in enumerate(islice(stream, _HEADER_WITHIN_LINES), 1):
        for separator in _SEPARATORS:
            cells = io.StringIO(line.lstrip("\ufeff"))
            headings = next(csv.reader(cells, delimiter=separator, skipinitialspace=True), [])
            header = _Header(number, separator, headings, _find_columns(headings, chosen))
            found = header.columns.keys()
            if found >= chosen.keys() and (
                found >= {"role", "text"} or found >= {"question", "answer"}
            ):
                return header
            closest = max(closest, header, key=lambda it: (len(it.columns), len(it.headings)))
    missing = [field for field in (*chosen, "role", "text") if field not in closest.columns]
    raise InvalidInput(
        f"{name} line {closest.line}",
        f"no column for the {missing[0]} among {[cell[:30] for cell in closest.headings[:20]]}. "
        f"A CSV file needs a header. Name the column with --column {missing[0]}=HEADING.",
    )


def _find_columns(headings: list[str], chosen: Mapping[str, str]) -> dict[str, int]:
    folded = [bare(heading) for heading in headings]
    picked = {field: folded.index(bare(h)) for field, h in chosen.items() if bare(h) in folded}
    usual = find_fields(tuple(headings))
    columns = {field: at for field, at in usual.items() if at not in picked.values()} | picked
    speakers = [field for field in ("name", "owner") if field in columns]
    if speakers and "text" in columns and not columns.keys() & {"role", "answer"}:
        columns["role"] = columns.pop(speakers[0])
    return columns


def _read_row(row: list[str], header: _Header, name: str, where: str) -> Iterator[FileItem]:
    if not any(cell.strip() for cell in row) or row == header.headings:
        return
    if any(cell.strip() for cell in row[len(header.headings) :]):
        reason = "more cells than headings: put text with a separator in quotes"
        yield Skipped(where, reason, lost=True)
        return
    cells = {field: row[at].strip() for field, at in header.columns.items() if at < len(row)}
    thread = Thread(cells.get("session") or None, name, "table")
    date = _date(cells, header)
    public_id = cells.get("id") or None
    if "role" in header.columns and "text" in header.columns:
        turns = [(cells.get("role", ""), cells.get("text"), public_id, cells.get("name"))]
    else:
        turns = [
            ("user", cells.get("question"), public_id, cells.get("name")),
            ("assistant", cells.get("answer"), public_id and f"{public_id}-answer", None),
        ]
    for speaker, text, message_id, speaker_name in turns:
        if text:
            body = {"content": text} | ({"name": speaker_name} if speaker_name else {})
            yield MessageDraft(
                thread, where, body, speaker, date, message_id, cells.get("owner") or None
            )
        else:
            yield Skipped(where, "no text")


def _date(cells: dict[str, str], header: _Header) -> str | None:
    fields = [field for field in ("date", "time") if cells.get(field)]
    if len(fields) == 2 and ":" in cells["date"]:
        fields.pop()
    if not fields:
        return None
    heading = normalise("NFKC", header.headings[header.columns[fields[-1]]])
    date = " ".join(cells[field] for field in fields)
    zone = _ZONE_IN_HEADING.search(heading)
    return f"{date} {zone[1].upper()}" if zone and re.search(r" \d+:[\d:.]+$", date) else date
