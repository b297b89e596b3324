"""Turns a file of any supported kind into conversations, without touching the store."""

import pickle
import tempfile
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from itertools import groupby
from pathlib import Path
from typing import IO, NamedTuple

from memsvc import limits
from memsvc.errors import InvalidInput
from memsvc.importing.ambiguities import Dates, Owners, Speakers
from memsvc.importing.ids import MessageIds, prefix_names, usable_id
from memsvc.importing.report import ImportReport
from memsvc.importing.sources.drafts import ExportLine, Item, MessageDraft, Skipped, Thread
from memsvc.importing.sources.files import Progress, read_files
from memsvc.importing.sources.json_records import guess_format
from memsvc.llm.formats import Format
from memsvc.llm.messages import Json
from memsvc.strict_json import check_json
from memsvc.text.timestamps import DateOrder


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


@dataclass(slots=True)
class FileMessage:
    where: str
    id: str
    created_at: datetime | None
    format: Format
    body: Json
    """The provider's object. It has not been validated."""
    usage: Json | None


@dataclass(slots=True)
class FileConversation:
    session: str
    messages: list[FileMessage]
    prefix_names: list[str]
    """Where the file names no session: for each message, a name for the chat up to there."""
    thread: Thread


class _Dated(NamedTuple):
    draft: MessageDraft
    written: datetime | None
    """The draft's own date, with a zone only if the file gives one."""
    created_at: datetime | None


class Reading:
    """Iterate over it once. The attributes are complete when that ends.

    The whole file is read before the first conversation is given out, because a late row can
    settle the order of dates, belong to an early session, or show the file to be broken.
    Meanwhile the messages wait in a nameless temporary file.
    """

    def __init__(self, items: Iterator[Item], options: ReadOptions) -> None:
        self.report = ImportReport()
        self.export_lines: list[ExportLine] = []
        self.total = 0
        self.done = 0
        self._items = items
        self._zone = options.timezone or UTC
        self._dates = Dates(options.date_order)
        self._speakers = Speakers(options.assistants)
        self._owners = Owners(options.owner, options.user)
        self._copies: Counter[str] = Counter()

    def __iter__(self) -> Iterator[FileConversation]:
        with tempfile.SpooledTemporaryFile(limits.BODY_BYTES) as spool:
            for thread, offsets in self._spool_all(spool).items():
                turns = self._resolve([_load(spool, offset) for offset in offsets])
                if thread.kind == "table":
                    turns = _in_time_order(turns)
                for session, part in _split(thread, turns):
                    yield self._conversation(thread, session, part)
                self.done += len(offsets)

    def _spool_all(self, spool: IO[bytes]) -> Mapping[Thread, Sequence[int]]:
        offsets: dict[Thread, array[int]] = defaultdict(lambda: array("q"))
        for item in self._items:
            if isinstance(item, Skipped):
                self.report.skip(*item)
            elif isinstance(item, ExportLine):
                self.export_lines.append(item)
            elif flaw := _flaw(item):
                self.report.skip(item.where, flaw, lost=True)
            else:
                self._observe(item)
                offsets[item.thread].append(spool.tell())
                spool.write(pickle.dumps(item))
                self.total += 1
        for question in (self._dates, self._speakers, self._owners):
            question.settle()
        return offsets

    def _observe(self, draft: MessageDraft) -> None:
        self._dates.observe(draft.date, draft.where)
        if draft.speaker is not None:
            self._speakers.observe(draft.speaker, draft.where)
        if draft.owner and self._speakers.role(draft.speaker or "") in ("user", None):
            self._owners.observe(draft.owner, draft.where)

    def _resolve(self, drafts: list[MessageDraft]) -> list[_Dated]:
        """Gives each its role and its date. One without a date takes its neighbour's."""
        kept: list[tuple[MessageDraft, datetime | None]] = []
        for draft, admitted in zip(drafts, self._owners.admit(drafts), strict=True):
            written = self._dates.read(draft.date) if draft.date else None
            body: Json | None = draft.body
            if draft.speaker is not None:
                body = self._speakers.attribute(draft.speaker, draft.body)
            if not admitted:
                self.report.skip(draft.where, "another user's message")
            elif body is None:
                reason = "unknown speaker: name the assistant's side with --assistant"
                self.report.skip(f"{draft.where} ({draft.speaker!r:.40})", reason, lost=True)
            elif draft.date and not written:
                self.report.skip(
                    f"{draft.where} ({draft.date!r:.40})", "unreadable date", lost=True
                )
            else:
                draft.body = body
                kept.append((draft, written))
                self.report.dates_without_zone += bool(written and not written.tzinfo)
        turns = []
        latest = next((written for _, written in kept if written), None)
        for draft, written in kept:
            latest = written or latest
            created_at = latest and latest.replace(tzinfo=latest.tzinfo or self._zone)
            turns.append(_Dated(draft, written, created_at))
        return turns

    def _conversation(
        self, thread: Thread, session: str | None, turns: list[_Dated]
    ) -> FileConversation:
        ids = MessageIds(from_start=thread.kind == "record" or session is None)
        bodies = [turn.draft.body for turn in turns]
        guess = guess_format(bodies)
        messages = [
            FileMessage(
                draft.where,
                ids.next(draft.id, draft.body, written),
                created_at,
                draft.format or guess,
                draft.body,
                draft.usage,
            )
            for draft, written, created_at in turns
        ]
        if session is not None:
            return FileConversation(usable_id(session), messages, [], thread)
        public_ids = [message.id for message in messages]
        names = prefix_names(bodies, public_ids, copy=0)
        # Two chats in one file that went exactly alike are still two conversations.
        copy = self._copies[names[-1]]
        self._copies[names[-1]] += 1
        if copy:
            names = prefix_names(bodies, public_ids, copy)
        return FileConversation(names[-1], messages, names, thread)


def read_conversations(
    path: Path,
    encoding: str = "utf-8",
    options: ReadOptions | None = None,
    progress: Progress = lambda done, total: None,
) -> Reading:
    """Iterating raises `InvalidInput`, before the first conversation, for a file it refuses."""
    options = options or ReadOptions()
    return Reading(read_files(path, encoding, options.columns, progress), options)


def _load(spool: IO[bytes], offset: int) -> MessageDraft:
    spool.seek(offset)
    draft: MessageDraft = pickle.load(spool)
    return draft


def _flaw(draft: MessageDraft) -> str | None:
    try:
        check_json([draft.body, draft.usage])
    except InvalidInput as error:
        return f"a value {error.detail}"
    return None


def _in_time_order(turns: list[_Dated]) -> list[_Dated]:
    """Spreadsheets get sorted, often newest first. Rows of the same minute are turned round too."""
    dated = [(turn.created_at, turn) for turn in turns if turn.created_at]
    if not dated:
        return turns
    times = [time for time, _ in dated]
    if times[0] > times[-1] and times == sorted(times, reverse=True):
        # A question and its answer share a row, and stay in order.
        rows = [list(row) for _, row in groupby(turns, lambda turn: turn.draft.where)]
        return [turn for row in reversed(rows) for turn in row]
    return [turn for _, turn in sorted(dated, key=lambda pair: pair[0])]


def _split(thread: Thread, turns: list[_Dated]) -> Iterator[tuple[str | None, list[_Dated]]]:
    """A dated table with no sessions has one a day, which a later export of it shares."""
    if thread.kind == "table" and thread.session is None:
        for day, part in groupby(turns, lambda turn: turn.created_at and turn.created_at.date()):
            yield day and day.isoformat(), list(part)
    elif turns:
        yield thread.session, turns
