import typer

from memsvc.cli.common import AppOption, UserOption, open_memory
from memsvc.jobs import running
from memsvc.settings import Settings
from memsvc.store.database import DEFAULT_APP
from memsvc.store.scope import UserRef

commands = typer.Typer()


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
