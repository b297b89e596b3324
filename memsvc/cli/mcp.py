import typer

from memsvc.cli.common import AppOption, UserOption, open_memory
from memsvc.jobs import running
from memsvc.store.database import DEFAULT_APP
from memsvc.store.scope import UserRef

commands = typer.Typer()


@commands.command()
def mcp(user: UserOption, app: AppOption = DEFAULT_APP) -> None:
    """Serve one user's memory to an MCP host over stdio: search, remember and forget.

    It opens the store itself, and works with or without a running server.
    """
    from memsvc.mcp.tools import build_server

    with open_memory() as memory, running(memory.jobs):
        build_server(memory, lambda _: UserRef(app, user)).run("stdio")
