from typing import Annotated

import typer

from memsvc import limits
from memsvc.access.keys import Key, NewKey
from memsvc.cli.common import AppOption, JsonOption, check_id, print_json, print_table, show
from memsvc.cli.stores import open_memory
from memsvc.store.database import DEFAULT_APP

commands = typer.Typer()
keys = typer.Typer(help="Create, list, rotate and revoke keys.", no_args_is_help=True)
commands.add_typer(keys, name="keys")

KeyId = Annotated[str, typer.Argument(help="The key's id, from `memsvc keys list`.")]


@keys.command()
def create(
    app: AppOption = DEFAULT_APP,
    admin: Annotated[bool, typer.Option("--admin", help="Also opens the admin routes.")] = False,
    user: Annotated[
        str | None,
        typer.Option(help="For this user alone, as in their own chat app.", callback=check_id),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Make a key, and its app if that is new. The key is shown this once."""
    with open_memory() as memory:
        show_key(memory.keys.create(app, admin=admin, user=user), as_json)


@keys.command("list")
def list_keys(as_json: JsonOption = False) -> None:
    """List the stored keys of all apps."""
    with open_memory() as memory:
        found = memory.keys.find_all()
    if as_json:
        print_json(found)
    else:
        print_table(
            ["Id", "App", "Kind", "Created", "Revoked"],
            [(key.id, key.app, _kind(key), key.created_at, key.revoked_at) for key in found],
        )


@keys.command()
def rotate(
    key_id: KeyId,
    grace_seconds: Annotated[
        int, typer.Option(min=0, max=limits.GRACE_SECONDS, help="How long the old key works on.")
    ] = 0,
    as_json: JsonOption = False,
) -> None:
    """Replace a key with a new one of the same app and kind."""
    with open_memory() as memory:
        show_key(memory.keys.rotate(key_id, grace_seconds=grace_seconds), as_json)


@keys.command()
def revoke(key_id: KeyId, as_json: JsonOption = False) -> None:
    """End a key, and the tokens that it issued."""
    with open_memory() as memory:
        key = memory.keys.revoke(key_id)
    show(key, as_json, f"Revoked {key.id}.")


def show_key(key: NewKey, as_json: bool = False) -> None:
    kind = "User" if key.user else _kind(key).capitalize()
    show(key, as_json, f"{kind} key (app {key.app}, id {key.id}, shown once): {key.key}")


def _kind(key: Key) -> str:
    if key.user is not None:
        return f"user {key.user or '(erased)'}"
    return "admin" if key.admin else "app"
