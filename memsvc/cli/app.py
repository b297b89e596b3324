import importlib
import os
import pkgutil
import sys
from typing import NoReturn

import typer
from pydantic import ValidationError

from memsvc import cli
from memsvc.errors import InvalidInput, MemsvcError
from memsvc.store.engines import OUTAGES

app = typer.Typer(
    name="memsvc",
    help="Long-term memory for LLM apps. Settings are MEMSVC_* environment variables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in pkgutil.iter_modules(cli.__path__, f"{cli.__name__}."):
    if commands := getattr(importlib.import_module(module.name), "commands", None):
        app.add_typer(commands)


def run() -> None:
    os.umask(0o077)
    try:
        app()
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
