"""`memsvc hook`: memory for Claude Code, through its hooks and a running server.

It runs before every prompt, so it imports only what loads in a few milliseconds. That rules out
httpx, and with it `memsvc.client`.
"""

import argparse
import hashlib
import http.client
import json
import os
import re
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from memsvc.text.credentials import mask_credentials

Json = dict[str, Any]

# Claude Code shows the model only a preview of anything longer.
_MOST_CHARACTERS = 10_000
_TRANSCRIPT_TAIL_BYTES = 1_000_000
# What Claude Code itself writes into a user's turn, such as a command's output.
_OWN_TAGS = re.compile(
    r"<(system-reminder|task-notification|(?:teammate|agent|cross-session)-message"
    r"|(?:command|local-command|bash)-(?!args)[a-z]+|ide_[a-z_]+|[a-z-]+-hook)\b.*?(?:</\1>|\Z)"
    r"|</?command-args>|^\[Request interrupted by user.*",
    re.DOTALL,
)
# A transcript has this where the person typed a slash command.
_COMMAND = re.compile(r"<command-name>([^<]*)</command-name>")


def typed_text(prompt: str) -> str:
    """The part of a prompt that the person wrote."""
    command = _COMMAND.search(prompt)
    words = _OWN_TAGS.sub("", prompt).strip()
    return f"{command[1]} {words}" if command and words else words


def main(arguments: Sequence[str]) -> int:
    """Never gives the exit status 2, with which a hook blocks the prompt or the end of a turn."""
    try:
        options = _parser().parse_args(arguments)
    except SystemExit as stop:
        return min(1, int(stop.code or 0))
    if not (options.user and os.getenv("MEMSVC_API_KEY")):
        _say("set MEMSVC_API_KEY, and name the user with --user or MEMSVC_USER")
        return 1
    # A thread, because a socket's timeout covers neither a name lookup nor a trickling reply.
    worker = threading.Thread(target=_serve, args=(options, sys.stdin.buffer.read()), daemon=True)
    worker.start()
    worker.join(options.timeout)
    if worker.is_alive():
        _say(f"no answer within {options.timeout:g} s")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "memsvc hook",
        description="Serve Claude Code's UserPromptSubmit and Stop hooks: store each turn, and "
        "add recalled memory to each prompt. It calls the server at MEMSVC_URL with "
        "MEMSVC_API_KEY.",
    )
    add = parser.add_argument
    add("--user", default=os.getenv("MEMSVC_USER"), help="whose memory (default: MEMSVC_USER)")
    add("--all-projects", action="store_true", help="recall messages of other projects too")
    add("--budget", type=int, default=1_500, help="tokens of memory for a prompt (default: 1500)")
    add("--timeout", type=float, default=2, help="seconds to wait for the server (default: 2)")
    return parser


def _serve(options: argparse.Namespace, given: bytes) -> None:
    try:
        event = json.loads(given)
        if event.get("agent_id"):
            return
        if event["hook_event_name"] == "UserPromptSubmit":
            if prompt := _safe(typed_text(event["prompt"])):
                try:
                    _recall(options, event, prompt)
                finally:
                    _store(options.user, event, "user", prompt)
        elif event["hook_event_name"] == "Stop" and (reply := _safe(_last_reply(event))):
            _store(options.user, event, "assistant", reply)
    except Exception as error:  # Whatever fails here, the agent goes on without memory.
        _say(f"{type(error).__name__}: {error}")


def _recall(options: argparse.Namespace, event: Json, prompt: str) -> None:
    request = {"query": prompt, "session": event["session_id"], "budget_tokens": options.budget}
    if not options.all_projects:
        request["metadata"] = _metadata(event)
    while len(text := _post([options.user, "recall"], request)["text"]) > _MOST_CHARACTERS:
        request["budget_tokens"] //= 2
    if text:
        output = {"hookEventName": "UserPromptSubmit", "additionalContext": text}
        print(json.dumps({"hookSpecificOutput": output}), flush=True)


def _store(user: str, event: Json, role: str, text: str) -> None:
    # With the prompt's id, a hook that is configured twice still stores a turn once.
    turn = event.get("prompt_id") or os.urandom(16).hex()
    id = "hook-" + hashlib.sha256(f"{turn} {role} {text}".encode()).hexdigest()[:32]
    message = {"id": id, "role": role, "content": text, "metadata": _metadata(event)}
    _post([user, "sessions", event["session_id"], "messages"], {"messages": [message]})


def _metadata(event: Json) -> Json:
    return {"project": os.getenv("CLAUDE_PROJECT_DIR") or event["cwd"]}


def _safe(text: str) -> str:
    """Without credentials, and without halves of an emoji, which the server refuses."""
    return mask_credentials(text.encode(errors="replace").decode().strip())


def _last_reply(event: Json) -> str:
    """Older versions of Claude Code give the reply only in the transcript."""
    if "last_assistant_message" in event:
        return event["last_assistant_message"] or ""
    with Path(event["transcript_path"]).expanduser().open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TRANSCRIPT_TAIL_BYTES))
        lines = file.readlines()
    for line in reversed(lines):
        match json.loads(line) if line.startswith(b"{") and line.rstrip().endswith(b"}") else None:
            case {"isSidechain": True}:
                continue
            case {"type": "assistant", "message": {"content": list(blocks)}}:
                return "\n\n".join(block["text"] for block in blocks if block["type"] == "text")
            case {"type": "user"}:
                break
    return ""


def _post(steps: list[str], body: Json) -> Any:
    url = urlsplit(os.getenv("MEMSVC_URL") or "http://127.0.0.1:8000")
    key = os.environ["MEMSVC_API_KEY"].strip()
    # Checked here because http.client would quote a malformed key in its error.
    if url.scheme not in ("http", "https") or not (key.isascii() and key.isprintable()):
        raise ValueError("MEMSVC_URL must begin with http:// or https://, and the key be one word")
    kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
    connection = kind(url.netloc)
    path = "/".join([url.path.rstrip("/"), "v1/users", *(quote(step, safe="") for step in steps)])
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    connection.request("POST", path, json.dumps(body).encode(), headers)
    with connection.getresponse() as response:
        if response.status >= 300:
            raise ValueError(
                f"HTTP {response.status} {response.read(500).decode(errors='replace')}"
            )
        return json.load(response)


def _say(problem: str) -> None:
    print(f"memsvc hook: {problem}", file=sys.stderr, flush=True)
