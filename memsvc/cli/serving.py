"""The commands that serve an app, an MCP host or Claude Code."""

import os
import signal
import tempfile
import threading
from contextlib import ExitStack
from typing import Annotated

import typer
import uvicorn

from memsvc.cli.common import AppOption, UserOption
from memsvc.cli.keys import show_key
from memsvc.cli.stores import open_memory
from memsvc.integrations import claude_code
from memsvc.jobs import running
from memsvc.logs import configure_logging
from memsvc.settings import Settings
from memsvc.store.database import DEFAULT_APP
from memsvc.store.scope import UserRef

commands = typer.Typer()

_DRAIN_SECONDS = 30
# Longer than clients and balancers keep a connection idle, so that they close first.
KEEP_ALIVE_SECONDS = 75


@commands.command()
def serve(
    host: Annotated[str, typer.Option(help="0.0.0.0 listens on every interface.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes, each with its own model.")] = 1,
) -> None:
    """Serve the API, the console and MCP, and do the background work."""
    with open_memory() as memory:
        # Exporting here gives a plain error if the model cannot be had, and is done only once.
        dimensions = memory.embeddings.encoder.dimensions
        print(f"Model: {memory.settings.embedding_model} ({dimensions} dimensions)")
        for key in memory.keys.create_first():
            show_key(key)
        print(
            f"Starting on http://{host}:{port} with data in {memory.settings.data_dir}", flush=True
        )
    with ExitStack() as stack:
        if workers > 1:
            metrics_dir = stack.enter_context(tempfile.TemporaryDirectory(prefix="memsvc-metrics-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics_dir
        uvicorn.run(
            "memsvc.api.app:create_server",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            # uvicorn's own access log would hold callers' ids.
            access_log=False,
            log_config=None,
            ws="none",
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
            timeout_worker_healthcheck=60,
        )


@commands.command()
def worker() -> None:
    """Do the background work alone: embedding, summaries, scrubbing and retention."""
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    with open_memory() as memory:
        configure_logging(memory.settings.log_level)
        memory.warm()
        with running(memory.jobs):
            stopping.wait()


@commands.command()
def mcp(user: UserOption, app: AppOption = DEFAULT_APP) -> None:
    """Serve one user's memory to an MCP host over stdio: search, remember and forget.

    It opens the store itself, and works with or without a running server.
    """
    from memsvc.mcp.tools import build_server

    # A host starts and stops this at will, so it does only the work that its own tools cause.
    with open_memory(Settings(retention_hour="off")) as memory:
        server = build_server(memory, lambda _: UserRef(app, user))
        with running([memory.embeddings.job, *memory.profiles.jobs, *memory.erasures.jobs]):
            server.run("stdio")


# This lists it in the help. `__main__` runs it directly, because Typer is slow to load.
@commands.command(
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)
def hook(context: typer.Context) -> None:
    """Give Claude Code memory, through its hooks and a running server."""
    raise typer.Exit(claude_code.main(context.args))
