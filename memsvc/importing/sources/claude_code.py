"""Claude Code's transcripts: a line for each step, in `~/.claude/projects/PROJECT/ID.jsonl`."""

from typing import Any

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
from memsvc.integrations.claude_code import typed_text
from memsvc.llm.messages import Json
from memsvc.text.credentials import mask_credentials

_OWN_KEYS = {"parentUuid", "leafUuid", "isSidechain", "isMeta", "snapshot"}
_GENERATED = ("isMeta", "isCompactSummary", "isApiErrorMessage")
_KEPT_BLOCKS = ("text", "tool_use", "tool_result", "image", "document")


class TranscriptReader:
    """Reads the lines of one file, once they show it to be a transcript."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._recognised = False
        self._project: str | None = None

    def read(self, line: Json, where: str) -> MessageDraft | Skipped | None:
        """None if the line is not Claude Code's."""
        kind = line.get("type")
        if kind is None or line.keys() & {"role", "sender", "session"}:
            return None
        self._recognised |= bool(line.keys() & _OWN_KEYS) or kind == "queue-operation"
        if not self._recognised:
            is_record = "sessionId" in line and not line.keys() & {"message", "text", "content"}
            return Skipped(where, "Claude Code's own record") if is_record else None
        # `cwd` follows the agent's `cd`, and the project is where it began.
        self._project = self._project or as_label(line.get("cwd"))
        message = as_object(line.get("message"))
        match line.get("attachment"):
            case {"type": "queued_command", "commandMode": "prompt", "prompt": prompt}:
                kind, message = "user", {"content": prompt}
        if kind not in ("user", "assistant"):
            return Skipped(where, "Claude Code's own record")
        if line.get("isSidechain"):
            return Skipped(where, "a subagent's conversation")
        human = as_object(line.get("origin")).get("kind") in ("human", None)
        if any(map(line.get, _GENERATED)) or not human or message.get("model") == "<synthetic>":
            return Skipped(where, "written by Claude Code itself")
        if not (content := _content(message.get("content"), by_user=kind == "user")):
            return Skipped(where, "no text")
        body = {"role": kind, "content": content}
        return MessageDraft(
            Thread(as_label(line.get("sessionId")), self._name, "lines", is_whole=True),
            where,
            body | {"metadata": {"project": self._project}} if self._project else body,
            date=as_date(line.get("timestamp")),
            id=as_label(line.get("uuid")),
            format="anthropic",
        )


def _content(content: object, *, by_user: bool) -> Any:
    """Thinking stays out, since its signature holds only behind Claude Code's own prompt."""
    if isinstance(content, str):
        return mask_credentials(typed_text(content) if by_user else content)
    blocks = []
    for block in as_objects(content):
        if block.get("type") == "text":
            text = _content(as_text(block.get("text")), by_user=by_user)
            blocks += [{"type": "text", "text": text}] if text.strip() else []
        elif block.get("type") in _KEPT_BLOCKS:
            blocks.append(_masked(block))
    return blocks


def _masked(value: Any) -> Any:
    if isinstance(value, dict) and value.get("type") != "base64":
        return {key: _masked(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_masked, value))
    return mask_credentials(value) if isinstance(value, str) else value
