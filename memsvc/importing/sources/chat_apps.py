"""Exports of chat apps. Each keeps a conversation as a tree, and shows one branch of it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from memsvc.importing.sources.drafts import (
    MessageDraft,
    Skipped,
    Thread,
    as_date,
    as_label,
    as_object,
    as_objects,
    as_text,
)
from memsvc.llm.formats import Format
from memsvc.llm.messages import Json

# ChatGPT's page draws these as citations, links, cards and pictures: a kind, then its arguments.
_CHATGPT_MARK = re.compile("\ue200(\\w*)\ue202?([^\ue200\ue201\n]*(?:[^\ue200\ue201]*\ue201)?)")
_STRAY_MARKS = dict.fromkeys(range(0xE200, 0xE208))
# Open WebUI writes reasoning and tool steps into a reply's text.
_OPEN_WEBUI_STEP = re.compile(r'<details\s+type="\w+".*?(?:</details>|\Z)', re.DOTALL)


class _Node(NamedTuple):
    parent: str
    speaker: str
    text: str
    date: object
    left_out: str | None = None
    """Why it is no part of the conversation."""


class _ExportedChat(NamedTuple):
    id: object
    title: object
    date: object
    nodes: dict[str, _Node]
    leaf: object
    """The last message that is shown, if the export says."""
    format: Format = "openai"
    owner: object = None
    private: bool = False


def read_chat_app(record: Json, where: str) -> Iterator[MessageDraft | Skipped] | None:
    """None if `record` is no conversation of a chat app."""
    match record:
        case {"mapping": dict()}:
            chat = _chatgpt(record)
        case {"chat_messages": _}:
            chat = _claude_ai(record)
        case {"chat": {"history": {"messages": dict()}}} | {"history": {"messages": dict()}}:
            chat = _open_webui(record)
        case {"messagesTree": list()} | {"messages": [{"isCreatedByUser": _}, *_]}:
            chat = _librechat(record)
        case _:
            return None
    return _read_shown_branch(chat, where)


def _read_shown_branch(chat: _ExportedChat, where: str) -> Iterator[MessageDraft | Skipped]:
    thread = Thread(as_label(chat.id), where, private=chat.private, is_whole=True)
    branch = _shown_branch(chat.nodes, as_text(chat.leaf))
    date, title = as_date(chat.date), as_text(chat.title)
    for key in [*branch, *(key for key in chat.nodes if key not in branch)]:
        node, place = chat.nodes[key], f"{where}, message {key[:8]}"
        if not node.speaker and not node.text:
            continue
        date = as_date(node.date) or date
        if key not in branch:
            yield Skipped(place, "not on the active branch")
        elif node.left_out or not node.text.strip():
            yield Skipped(place, node.left_out or "no text")
        else:
            body = {"content": node.text} | ({"metadata": {"title": title}} if title else {})
            id, title = None if key.startswith("#") else key, ""
            owner = as_label(chat.owner)
            yield MessageDraft(thread, place, body, node.speaker, date, id, owner, chat.format)


def _shown_branch(nodes: dict[str, _Node], leaf: str) -> dict[str, None]:
    """The keys from the root down to `leaf`, or else to the newest message."""
    parents = {node.parent for node in nodes.values()}
    if not parents & nodes.keys():
        return dict.fromkeys(nodes)
    if leaf not in nodes:
        leaves = [key for key in nodes if key not in parents]
        dated = all(nodes[key].date for key in leaves)
        leaf = max(reversed(leaves), key=lambda key: str(nodes[key].date) * dated, default="")
    path: dict[str, None] = {}
    while leaf in nodes and leaf not in path:
        path[leaf] = None
        leaf = nodes[leaf].parent
    return dict.fromkeys(reversed(path))


def _chatgpt(record: Json) -> _ExportedChat:
    return _ExportedChat(
        record.get("conversation_id") or record.get("id"),
        record.get("title"),
        record.get("create_time"),
        {key: _chatgpt_node(as_object(node)) for key, node in record["mapping"].items()},
        record.get("current_node"),
        private=bool(record.get("is_do_not_remember")),
    )


def _chatgpt_node(node: Json) -> _Node:
    message = as_object(node.get("message"))
    role = as_text(as_object(message.get("author")).get("role"))
    content, recipient = as_object(message.get("content")), message.get("recipient")
    parts = content.get("parts")
    # A spoken turn is a part with a transcript. An image is only a pointer to a file.
    texts = [
        as_text(part) or as_text(as_object(part).get("text"))
        for part in (parts if isinstance(parts, list) else [content.get("text")])
    ]
    text, left_out = "\n".join(filter(None, texts)), None
    hidden = as_object(message.get("metadata")).get("is_visually_hidden_from_conversation")
    if recipient == "canmore.create_textdoc":
        with suppress(ValueError):
            document = as_object(json.loads(text, strict=False))
            text = _file(document.get("name"), document.get("content"))
    elif hidden or role == "system":
        left_out = "hidden or system message"
    elif role not in ("user", "assistant") or recipient not in ("all", None):
        left_out = "step of one of ChatGPT's own tools"
    elif content.get("content_type") in ("thoughts", "reasoning_recap"):
        left_out = "the model's reasoning"
    if re.search("[\ue200-\ue207]", text):
        text = _CHATGPT_MARK.sub(_words_of_mark, text).translate(_STRAY_MARKS)
    return _Node(as_text(node.get("parent")), role, text, message.get("create_time"), left_out)


def _words_of_mark(mark: re.Match[str]) -> str:
    """The words that a mark puts into its sentence. Citations and pictures have none."""
    kind, arguments = mark[1], mark[2].removesuffix("\ue201").split("\ue202")
    if kind in ("entity", "product_entity"):
        with suppress(ValueError, LookupError, TypeError):
            return as_text(json.loads(arguments[0])[1])
    return arguments[0] if kind in ("url", "link_title", "video") else ""


def _claude_ai(record: Json) -> _ExportedChat:
    nodes = {
        as_label(message.get("uuid")) or f"#{number}": _Node(
            as_text(message.get("parent_message_uuid")),
            as_text(message.get("sender")),
            _claude_ai_text(message),
            message.get("created_at"),
        )
        for number, message in enumerate(as_objects(record["chat_messages"]), 1)
    }
    id, title, date = record.get("uuid"), record.get("name"), record.get("created_at")
    return _ExportedChat(
        id, title, date, nodes, record.get("current_leaf_message_uuid"), "anthropic"
    )


def _claude_ai_text(message: Json) -> str:
    """Thinking stays out: an export lacks the signature that the API asks for."""
    texts = [_claude_ai_block(block) for block in as_objects(message.get("content"))]
    if not any(texts):
        texts = [as_text(message.get("text"))]
    for attachment in as_objects(message.get("attachments")):
        texts.append(_file(attachment.get("file_name"), attachment.get("extracted_content")))
    return "\n\n".join(text for text in texts if text.strip())


def _claude_ai_block(block: Json) -> str:
    match block:
        case {"type": "tool_use", "name": "artifacts", "input": {"content": str(text)}}:
            return text
        case {"type": "tool_use", "name": "create_file", "input": dict(file)}:
            return _file(file.get("path"), file.get("file_text"))
    return as_text(block.get("text"))


def _open_webui(record: Json) -> _ExportedChat:
    chat = as_object(record.get("chat")) or record
    nodes = {}
    for key, value in chat["history"]["messages"].items():
        message = as_object(value)
        role, text = as_text(message.get("role")), _text(message.get("content"))
        if role == "assistant":
            said = [each for each in as_objects(message.get("output")) if each.get("role")]
            text = _OPEN_WEBUI_STEP.sub("", text).strip() or "\n\n".join(
                _text(each.get("content")) for each in said
            )
        nodes[key] = _Node(as_text(message.get("parentId")), role, text, message.get("timestamp"))
    return _ExportedChat(
        record.get("id"),
        record.get("title") or chat.get("title"),
        record.get("created_at") or chat.get("timestamp"),
        nodes,
        chat["history"].get("currentId"),
        owner=record.get("user_id"),
    )


def _librechat(record: Json) -> _ExportedChat:
    """Its messages are a list, or are nested as each other's `children`."""
    nodes: dict[str, _Node] = {}
    waiting = as_objects(record.get("messagesTree") or record.get("messages"))[::-1]
    while waiting:
        message = waiting.pop()
        waiting += reversed(as_objects(message.get("children")))
        nodes[as_label(message.get("messageId")) or f"#{len(nodes) + 1}"] = _Node(
            as_text(message.get("parentMessageId")),
            "user" if message.get("isCreatedByUser") else "assistant",
            _text(message.get("content")) or as_text(message.get("text")),
            message.get("createdAt"),
            "an error shown in place of a reply" if message.get("error") else None,
        )
    return _ExportedChat(record.get("conversationId"), record.get("title"), None, nodes, None)


def _text(content: object) -> str:
    """A string, or the text parts of a list. LibreChat may wrap a text as `{"value": …}`."""
    kinds = ("text", "output_text")
    texts = [part.get("text") for part in as_objects(content) if part.get("type") in kinds]
    unwrapped = (as_text(text) or as_text(as_object(text).get("value")) for text in texts)
    return as_text(content) or "\n\n".join(filter(None, unwrapped))


def _file(name: object, content: object) -> str:
    return f"[{as_text(name) or 'attachment'}]\n{content}" if as_text(content) else ""
