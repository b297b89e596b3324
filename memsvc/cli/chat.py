import json
import secrets
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Annotated, Any
from urllib.parse import quote

import httpx2
import typer
import uvicorn
from pydantic import SecretStr
from rich.console import Console
from starlette.types import ASGIApp

from memsvc.api.app import create_app
from memsvc.cli.common import UserOption, plain
from memsvc.cli.serving import KEEP_ALIVE_SECONDS
from memsvc.cli.stores import open_memory
from memsvc.errors import InvalidInput, MemsvcError
from memsvc.jobs import running
from memsvc.settings import Settings

commands = typer.Typer()

_PATHS = {"openai": "/openai/v1/chat/completions", "anthropic": "/anthropic/v1/messages"}
_REPLY_TOKENS = 4_096


@commands.command()
def chat(
    user: UserOption,
    model: Annotated[str | None, typer.Option(help="The provider's first, if not given.")] = None,
    url: Annotated[
        str | None,
        typer.Option(envvar="MEMSVC_URL", help="A running server. Else the store is opened."),
    ] = None,
    key: Annotated[str, typer.Option(envvar="MEMSVC_API_KEY", help="For that server.")] = "",
) -> None:
    """Chat through the gateway, and see what was remembered for each answer."""
    with ExitStack() as stack:
        if url is None:
            key = secrets.token_hex(32)
            memory = stack.enter_context(open_memory(Settings(api_key=SecretStr(key))))
            stack.enter_context(running(memory.jobs))
            url = stack.enter_context(serving(create_app(memory)))
        headers = httpx2.Headers(
            {"Authorization": f"Bearer {key}".strip(), "X-Memsvc-User": user}, encoding="utf-8"
        )
        client = stack.enter_context(httpx2.Client(base_url=url, headers=headers, timeout=None))
        try:
            _TerminalChat(client, user, model).run()
        except httpx2.RequestError as error:
            raise MemsvcError(f"There is no answer from {url}: {error}") from None


@contextmanager
def serving(app: ASGIApp) -> Iterator[str]:
    """The URL of the app, served on loopback by a thread of this process."""
    config = uvicorn.Config(
        app, log_config=None, access_log=False, ws="none", timeout_keep_alive=KEEP_ALIVE_SECONDS
    )
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


class _TerminalChat:
    def __init__(self, client: httpx2.Client, user: str, model: str | None) -> None:
        self._client = client
        self._user = user
        self._console = Console(soft_wrap=True)
        self._provider, self._model = self._choose(model)
        self._request: dict[str, Any] = {"model": self._model, "stream": True}
        if self._provider == "anthropic":
            self._request["max_tokens"] = _REPLY_TOKENS
        self._messages: list[dict[str, str]] = []

    def _choose(self, model: str | None) -> tuple[str, str]:
        """The first provider whose gateway is on. Claude is asked of Anthropic first."""
        for provider in sorted(_PATHS, reverse=not (model or "").startswith("claude")):
            listed = self._client.get(f"/{provider}/v1/models")
            if f"MEMSVC_{provider.upper()}_URL" in listed.text:
                continue
            if model:
                return provider, model
            if models := listed.status_code != 404 and _checked(listed).json().get("data"):
                return provider, models[0]["id"]
            raise InvalidInput("--model", "is needed, since the model's server lists none")
        raise MemsvcError(
            "The gateway is off. Set MEMSVC_OPENAI_URL or MEMSVC_ANTHROPIC_URL, "
            "or give the --url of a server that has one."
        )

    def run(self) -> None:
        with suppress(ImportError):  # Without it, backspace breaks a Japanese character in two.
            import readline  # noqa: F401
        self._note(f"Chatting with {self._model} as {self._user}. Ctrl-D ends the chat.")
        while (line := _read_line()) is not None:
            if line.strip():
                try:
                    self._ask({"role": "user", "content": line})
                except MemsvcError as error:
                    if not sys.stdin.isatty():
                        raise
                    self._note(f"Error: {error}")

    def _ask(self, turn: dict[str, str]) -> None:
        request = self._request | {"messages": [*self._messages, turn]}
        reply = ""
        with self._client.stream("POST", _PATHS[self._provider], json=request) as answer:
            for event in httpx2.EventSource(_checked(answer)):
                match None if event.data == "[DONE]" else json.loads(event.data):
                    case {"choices": [{"delta": {"content": str(text)}}]} | {
                        "delta": {"text": text}
                    }:
                        reply += text
                        self._console.print(plain(text), end="")
                    case {"error": error}:
                        raise MemsvcError(plain(error).plain)
        self._console.print()
        self._messages += [turn, {"role": "assistant", "content": reply}]
        self._client.headers["X-Memsvc-Session"] = answer.headers["X-Memsvc-Session"]
        self._show(answer.headers["X-Memsvc-Context"])

    def _show(self, context_id: str) -> None:
        path = f"/v1/users/{quote(self._user, safe='')}/contexts/{context_id}"
        parts = _checked(self._client.get(path)).json()["parts"]
        lines = [f"fact: {fact['value']}" for fact in parts["facts"]]
        lines += (f"{each['said_at'][:10]}: {each['text']}" for each in parts["profile"])
        lines += (
            f"{each['created_at'][:10]} {each['role']}: {each['text']}"
            for each in parts["snippets"]
        )
        if parts["summary"]:
            lines.append(f"summary: {parts['summary']['text']}")
        self._note("Remembered:" if lines else "Remembered: nothing")
        for line in lines:
            self._note(f"  {' '.join(line.split())}")

    def _note(self, text: str) -> None:
        self._console.print(plain(text), style="dim")


def _read_line() -> str | None:
    try:
        return input("> " if sys.stdin.isatty() else "")
    except EOFError:
        return None


def _checked(answer: httpx2.Response) -> httpx2.Response:
    if answer.is_success:
        return answer
    message = answer.read().decode(errors="replace")
    with suppress(ValueError, LookupError, TypeError):
        message = answer.json()["error"]["message"]
    raise MemsvcError(plain(f"{message} ({answer.status_code})").plain)
