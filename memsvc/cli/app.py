import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer
from pydantic import ValidationError

from memsvc.errors import InvalidInput, MemsvcError
from memsvc.store.engines import OUTAGES

# Each module's commands, in the order of the help.
_MODULES = {
    "serving": ("serve", "worker", "mcp", "hook"),
    "demo": ("demo",),
    "chat": ("chat",),
    "keys": ("keys",),
    "listing": ("users", "timezone", "sessions", "profile", "facts", "receipts", "policy"),
    "transfer": ("import", "export"),
    "contexts": ("search", "context", "recall"),
    "analysis": ("analyze",),
    "erasure": ("erase", "retention"),
    "maintenance": ("doctor", "backup", "restore", "reindex"),
}


def build_app(arguments: Sequence[str]) -> typer.Typer:
    """Imports only the command that `arguments` begin with, or else all of them."""
    app = typer.Typer(
        name="memsvc",
        help="Long-term memory for LLM apps. Settings are MEMSVC_* environment variables.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback()(_options)
    named = [module for module, names in _MODULES.items() if arguments and arguments[0] in names]
    for module in named or _MODULES:
        app.add_typer(importlib.import_module(f"memsvc.cli.{module}").commands)
    return app


def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Only lists `--version` in the help: `__main__` answers it before any of this is loaded."""


def run(app: typer.Typer, arguments: Sequence[str]) -> None:
    os.umask(0o077)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Stored text may hold what the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="replace")
    try:
        app(arguments, prog_name="memsvc")
    except ValidationError as error:
        prefix = "MEMSVC_" if error.title == "Settings" else ""
        first = error.errors()[0]
        field = f"{prefix}{first['loc'][0]}".upper() if prefix else ".".join(map(str, first["loc"]))
        _fail(str(InvalidInput(field, first["msg"])), 2)
    except InvalidInput as error:
        _fail(str(error), 2)
    except OUTAGES as error:
        _fail(f"The database is unavailable: {getattr(error, 'orig', error)}", 1)
    except (MemsvcError, OSError) as error:
        _fail(str(error), 1)


def _fail(message: str, exit_code: int) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(exit_code)
