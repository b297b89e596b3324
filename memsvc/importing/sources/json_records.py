"""JSON records: tells their kinds apart, and reads those that hold a provider's messages."""

import json
from collections.abc import Iterator
from typing import Any, TextIO, get_args

from memsvc.export.lines import LINE_TYPES
from memsvc.importing.sources.chat_apps import read_chat_app
from memsvc.importing.sources.claude_code import TranscriptReader
from memsvc.importing.sources.drafts import (
    FileItem,
    MessageDraft,
    Skipped,
    Thread,
    UnparsedLine,
    as_date,
    as_label,
    as_object,
    as_objects,
    as_text,
)
from memsvc.importing.sources.json_values import read_values
from memsvc.importing.sources.vocabulary import find_fields
from memsvc.llm.formats import Format
from memsvc.llm.messages import Json

_LISTS = ("messages", "conversations", "conversation", "chats", "history", "data", "items")
_OF_MESSAGES = {"role", "sender", "message", "messages", "content"}
_ENVELOPE = ("session", "id", "role", "text", "date", "owner")
# A provider's reply has these around the message.
_REPLY_FIELDS = ("model", "stop_reason", "stop_sequence", "stop_details", "usage", "container")
_RESPONSES_PARTS = {"input_text", "output_text", "input_image", "input_file"}
_OPENAI_PARTS = {"image_url", "input_audio", "file", "refusal"}
_OPENAI_FIELDS = ("tool_calls", "tool_call_id", "function_call", "refusal")


def read_json(stream: TextIO, name: str) -> Iterator[FileItem]:
    transcript = TranscriptReader(name)
    for number, (line, value, array, error) in enumerate(read_values(stream, name), 1):
        where = f"{name} line {line}" + (f", item {number}" if array else "")
        try:
            if error:
                yield Skipped(where, error, lost=True)
            elif item := transcript.read(as_object(value), where):
                yield item
            else:
                yield from _read(value, where, Thread(None, f"{name} {array}", "lines"))
        except RecursionError:
            yield Skipped(where, "nested too deeply", lost=True)


def _read(value: Any, where: str, thread: Thread) -> Iterator[FileItem]:
    """`thread` is for a message that names no session of its own."""
    record = {"messages": value} if isinstance(value, list) else as_object(value)
    if items := read_chat_app(record, where):
        yield from items
    elif (kind := as_text(record.get("type"))) in LINE_TYPES and not record.keys() & _OF_MESSAGES:
        text = json.dumps(record, ensure_ascii=False)
        yield UnparsedLine(where, kind, as_text(record.get("session")), text)
    elif kind == "message" and isinstance(record.get("message"), dict):
        yield _exported(record, where, thread)
    elif isinstance(record.get("request"), dict):
        yield from _read_conversation(_exchange(record), "messages", where)
    elif key := next((key for key in record if _lists_messages(record, key)), None):
        yield from _read_conversation(record, key, where)
    else:
        yield from _read_message(record, where, thread)


def _lists_messages(record: Json, key: str) -> bool:
    return key.lower() in _LISTS and isinstance(record[key], list) and "role" not in record


def _exported(record: Json, where: str, thread: Thread) -> MessageDraft:
    return MessageDraft(
        thread._replace(
            session=as_text(record.get("session")) or None, private=record.get("private") is True
        ),
        where,
        record["message"],
        date=as_date(record.get("created_at")),
        id=as_text(record.get("id")) or None,
        format=_format(record),
        usage=as_object(record.get("usage")) or None,
    )


def _exchange(record: Json) -> Json:
    """A logged API call: the request's messages, then the reply."""
    response = as_object(record.get("response"))
    replies = [as_object(choice.get("message")) for choice in as_objects(response.get("choices"))]
    if replies:
        replies = [replies[0] | {"usage": response.get("usage")}]
    elif "role" in response:
        replies = [{key: response.get(key) for key in ("role", "content", "usage")}]
    return record | {"messages": as_objects(record["request"].get("messages")) + replies}


def _read_conversation(record: Json, key: str, where: str) -> Iterator[FileItem]:
    fields = _fields({name: value for name, value in record.items() if name != key})
    session = as_label(record.get(fields.get("session") or fields.get("id", "")))
    thread = Thread(session, where)
    for number, value in enumerate(record[key], 1):
        for item in _read(value, f"{where}, message {number}", thread):
            if isinstance(item, MessageDraft):
                item.date = item.date or as_date(record.get(fields.get("date", "")))
                item.owner = item.owner or as_label(record.get(fields.get("owner", "")))
                item.format = item.format or _format(record)
            yield item


def _read_message(record: Json, where: str, thread: Thread) -> Iterator[FileItem]:
    # Transcripts wrap the provider's object in a line that says where and when.
    if isinstance(wrapped := record.get("message"), dict):
        outer = _fields(record)
        kept = [outer[field] for field in ("session", "id", "date", "owner") if field in outer]
        inner = {k: v for k, v in wrapped.items() if k != "id" or "id" not in outer}
        record = {key: record[key] for key in kept} | inner
    fields = _fields(record)
    if "question" in fields and "answer" in fields and "role" not in fields:
        shared = {fields[f]: record[fields[f]] for f in ("session", "date", "owner") if f in fields}
        for role, field in (("user", "question"), ("assistant", "answer")):
            message = shared | {"role": role, "content": record[fields[field]]}
            yield from _read_message(message, where, thread)
        return
    # The Responses API's calls and results have a type in place of a role.
    is_item = as_text(record.get("type")).endswith(("_call", "_output", "reasoning"))
    if "role" not in fields and not is_item:
        yield Skipped(where, "neither a message nor a conversation", lost=True)
        return

    lifted = {field: record[fields[field]] for field in _ENVELOPE if field in fields}
    dropped = {*map(fields.get, _ENVELOPE), *_REPLY_FIELDS, "seq", "format"}
    body = {key: value for key, value in record.items() if key not in dropped}
    if "text" in lifted:
        body = {"content": lifted["text"]} | body
    if isinstance(record.get("id"), str):
        body["id"] = record["id"]
    if not is_item and _is_blank(body):
        yield Skipped(where, "no text")
        return
    yield MessageDraft(
        thread._replace(session=as_label(lifted.get("session")) or thread.session),
        where,
        body,
        speaker=as_label(lifted["role"]) or "" if "role" in lifted else None,
        date=as_date(lifted.get("date")),
        id=as_label(lifted.get("id")),
        owner=as_label(lifted.get("owner")),
        format=_format(record),
        usage=as_object(record.get("usage")) or None,
    )


def _is_blank(body: Json) -> bool:
    content = body.get("content")
    said = content.strip() if isinstance(content, str) else content
    return said in (None, "", []) and not any(map(body.get, (*_OPENAI_FIELDS, "audio")))


def _fields(record: Json) -> dict[str, str]:
    keys = tuple(record)
    fields = {field: keys[position] for field, position in find_fields(keys).items()}
    return {"date": fields["time"]} | fields if "time" in fields else fields


def _format(record: Json) -> Format | None:
    return record["format"] if record.get("format") in get_args(Format) else None


def guess_format(bodies: list[Json]) -> Format:
    """The provider that messages were written for. Plain text counts as Anthropic's."""
    parts = {as_text(p.get("type")) for body in bodies for p in as_objects(body.get("content"))}
    if parts & _RESPONSES_PARTS or any("role" not in body for body in bodies):
        return "openai-responses"
    if parts & _OPENAI_PARTS or any(body.get(key) for body in bodies for key in _OPENAI_FIELDS):
        return "openai"
    has_instructions = any(body["role"] not in ("user", "assistant") for body in bodies)
    return "openai" if has_instructions and parts <= {"text"} else "anthropic"
