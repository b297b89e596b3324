"""Turns a file of any supported kind into conversations, without touching the store."""

import pickle
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import IO

from pydantic_core import to_json

from memsvc import limits
from memsvc.conversations.batches import Incoming, read_incoming
from memsvc.errors import InvalidInput
from memsvc.importing.ambiguities import Dates, Owners, Speakers
from memsvc.importing.ids import Prefix, message_ids, name_prefixes, usable_id
from memsvc.importing.report import ImportReport
from memsvc.importing.sources.drafts import FileItem, MessageDraft, Skipped, Thread, UnparsedLine
from memsvc.importing.sources.files import Progress, read_files
from memsvc.importing.sources.json_records import guess_format
from memsvc.llm.formats import Format
from memsvc.llm.messages import Json
from memsvc.strict_json import check_json
from memsvc.text.dates import DateOrder
from memsvc.text.timestamps import read_timestamp

_LIST_INDEX = re.compile(r"\.\d+")


@dataclass(frozen=True, slots=True)
class ReadOptions:
    timezone: tzinfo | None = None
    """Of dates that name none. Otherwise UTC."""
    date_order: DateOrder | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    assistants: Sequence[str] = ()
    owner: str | None = None
    user: str | None = None
    """Who the messages are for. With none, a file of many users is read whole."""


@dataclass(frozen=True, slots=True)
class FileMessage(Incoming):
    """A valid message. Its envelope has its id and date, and its body is as the file has it."""

    where: str
    usage: Json | None
    size_bytes: int


@dataclass(slots=True)
class FileConversation:
    session: str
    messages: list[FileMessage]
    thread: Thread
    prefixes: list[Prefix]
    """Only where the file names no session."""

    @property
    def possible_sessions(self) -> list[str]:
        return [prefix.session for prefix in self.prefixes] or [self.session]


class Reading:
    """Iterate over it once. The attributes are complete when that ends.

    The whole file is read before the first conversation is given out, because a late row can
    settle the order of dates, belong to an early session, or show the file to be broken.
    Meanwhile the messages wait in a nameless temporary file.
    """

    def __init__(self, items: Iterator[FileItem], options: ReadOptions) -> None:
        self.report = ImportReport()
        self.export_lines: list[UnparsedLine] = []
        self.total = 0
        self._items = items
        self._zone = options.timezone or UTC
        self._dates = Dates(options.date_order)
        self._speakers = Speakers(options.assistants)
        self._owners = Owners(options.owner, options.user)
        self._copies: Counter[str] = Counter()

    def __iter__(self) -> Iterator[FileConversation]:
        with tempfile.SpooledTemporaryFile(limits.BODY_BYTES) as spool:
            offsets: dict[Thread, list[int]] = defaultdict(list)
            for thread, run in groupby(self._observe_all(), attrgetter("thread")):
                offsets[thread].append(spool.tell())
                spool.write(pickle.dumps(list(run)))
            for question in (self._dates, self._speakers, self._owners):
                question.settle()
            for thread in offsets:
                drafts = self._resolve(
                    [each for at in offsets[thread] for each in _load(spool, at)]
                )
                if thread.kind == "table":
                    drafts = _in_time_order(drafts)
                for session, part in _split(thread, drafts):
                    yield self._conversation(thread, session, part)

    def _observe_all(self) -> Iterator[MessageDraft]:
        for item in self._items:
            if isinstance(item, Skipped):
                self.report.skip(*item)
            elif isinstance(item, UnparsedLine):
                self.export_lines.append(item)
            elif flaw := _flaw(item):
                self.report.skip(item.where, flaw, lost=True)
            else:
                item.readings = read_timestamp(item.date) if item.date else {}
                self._dates.observe(item)
                self._speakers.observe(item.speaker or "", item.where)
                if item.owner and self._speakers.role(item.speaker or "") in ("user", None):
                    self._owners.observe(item.owner, item.where)
                self.total += 1
                yield item

    def _resolve(self, drafts: list[MessageDraft]) -> list[MessageDraft]:
        """Gives each its role and its date. One without a date takes its neighbour's."""
        kept, skip = [], self.report.skip
        for draft, admitted in zip(drafts, self._owners.admit(drafts), strict=True):
            draft.written = self._dates.choose(draft.readings)
            body = self._speakers.attribute(draft.speaker, draft.body)
            if not admitted:
                skip(draft.where, "another user's message")
            elif body is None:
                reason = "unknown speaker: name the assistant's side with --assistant"
                skip(f"{draft.where} ({draft.speaker!r:.40})", reason, lost=True)
            elif draft.date and not draft.written:
                skip(f"{draft.where} ({draft.date!r:.40})", "unreadable date", lost=True)
            else:
                draft.body = body
                kept.append(draft)
                self.report.dates_without_zone += bool(draft.written and not draft.written.tzinfo)
        latest = next((draft.written for draft in kept if draft.written), None)
        for draft in kept:
            latest = draft.written or latest
            draft.created_at = latest and latest.replace(tzinfo=latest.tzinfo or self._zone)
        return kept

    def _conversation(
        self, thread: Thread, session: str | None, drafts: list[MessageDraft]
    ) -> FileConversation:
        ids = message_ids(drafts, from_start=thread.kind == "record" or session is None)
        bodies = [draft.body for draft in drafts]
        guess, messages = guess_format(bodies), []
        for draft, id in zip(drafts, ids, strict=True):
            try:
                messages.append(_check(draft, id, draft.format or guess))
            except InvalidInput as error:
                self.report.skip(draft.where, _LIST_INDEX.sub("", str(error)), lost=True)
        self.report.understood |= bool(messages)
        if session is not None:
            return FileConversation(usable_id(session), messages, thread, [])
        prefixes = name_prefixes(bodies, ids, copy=0)
        # Two chats in one file that went exactly alike are still two conversations.
        copy = self._copies[prefixes[-1].session]
        self._copies[prefixes[-1].session] += 1
        if copy:
            prefixes = name_prefixes(bodies, ids, copy)
        return FileConversation(prefixes[-1].session, messages, thread, prefixes)


def read_conversations(
    path: Path,
    encoding: str = "utf-8",
    options: ReadOptions | None = None,
    progress: Progress = lambda done, total: None,
) -> Reading:
    """Iterating raises `InvalidInput`, before the first conversation, for a file it refuses."""
    options = options or ReadOptions()
    return Reading(read_files(path, encoding, options.columns, progress), options)


def _load(spool: IO[bytes], offset: int) -> list[MessageDraft]:
    spool.seek(offset)
    drafts: list[MessageDraft] = pickle.load(spool)
    return drafts


def _flaw(draft: MessageDraft) -> str | None:
    try:
        check_json([draft.body, draft.usage])
    except InvalidInput as error:
        return f"a value {error.detail}"
    return None


def _check(draft: MessageDraft, id: str, format: Format) -> FileMessage:
    size = len(to_json(draft.body))
    if size > limits.BODY_BYTES:
        raise InvalidInput("", f"larger than {limits.BODY_BYTES} bytes")
    if draft.usage and len(to_json(draft.usage)) > limits.METADATA_BYTES:
        raise InvalidInput("usage", f"larger than {limits.METADATA_BYTES} bytes")
    read = read_incoming(format, draft.body | {"id": id, "created_at": draft.created_at})
    return FileMessage(
        format, draft.body, read.envelope, read.message, draft.where, draft.usage, size
    )


def _in_time_order(drafts: list[MessageDraft]) -> list[MessageDraft]:
    """Spreadsheets get sorted, often newest first. Rows of the same minute are turned round too."""
    times = [draft.created_at for draft in drafts if draft.created_at]
    if times and times[0] > times[-1] and times == sorted(times, reverse=True):
        # A question and its answer share a row, and stay in order.
        rows = [list(row) for _, row in groupby(drafts, attrgetter("where"))]
        return [draft for row in reversed(rows) for draft in row]
    return sorted(drafts, key=attrgetter("created_at")) if times else drafts


def _split(
    thread: Thread, drafts: list[MessageDraft]
) -> Iterator[tuple[str | None, list[MessageDraft]]]:
    """A dated table with no sessions has one a day, which a later export of it shares."""
    if thread.kind == "table" and thread.session is None:
        for day, part in groupby(drafts, lambda each: each.created_at and each.created_at.date()):
            yield day and day.isoformat(), list(part)
    elif drafts:
        yield thread.session, drafts
