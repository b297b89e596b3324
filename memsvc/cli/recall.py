from typing import Annotated, Any

import typer

from memsvc.cli.common import AppOption, JsonOption, UserOption, print_json, print_table
from memsvc.cli.stores import open_memory
from memsvc.errors import InvalidInput
from memsvc.recall.models import SearchRequest, SearchResult
from memsvc.store.database import DEFAULT_APP
from memsvc.store.scope import UserRef
from memsvc.strict_json import parse_json

commands = typer.Typer()

_SHOWN_SIGNALS = 4

MetadataOption = Annotated[
    str | None, typer.Option(help='Only messages with these keys and values: {"channel": "line"}')
]


@commands.command()
def search(
    query: Annotated[str, typer.Argument(help="A question, some words or an identifier.")],
    user: UserOption,
    app: AppOption = DEFAULT_APP,
    k: Annotated[int, typer.Option("--k", "-k", help="The most results to show.")] = 10,
    session: Annotated[str | None, typer.Option(help="Only this session.")] = None,
    role: Annotated[str | None, typer.Option(help="user, assistant, tool or system.")] = None,
    since: Annotated[str | None, typer.Option(help="From this time on (ISO 8601).")] = None,
    until: Annotated[str | None, typer.Option(help="Up to this time (ISO 8601).")] = None,
    now: Annotated[str | None, typer.Option(help='The time that "last week" counts from.')] = None,
    metadata: MetadataOption = None,
    rerank: Annotated[bool, typer.Option("--rerank", help="Add the cross-encoder.")] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Say why each scored.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Search one user's messages by meaning and by keyword."""
    wanted = read_metadata(metadata)
    filters = {"session": session, "role": role, "since": since, "until": until, "metadata": wanted}
    request = SearchRequest.model_validate(
        {"query": query, "k": k, "now": now, "rerank": rerank, "explain": explain} | filters
    )
    with open_memory() as memory:
        reply = memory.recall.search(UserRef(app, user), request)
    if as_json:
        print_json(reply)
        return
    if reply.results:
        headings = ["Score", "When", "Session", "Speaker", "Text"] + ["Why"] * explain
        print_table(headings, [_row(result)[: len(headings)] for result in reply.results])
    else:
        print("Nothing found.")
    if reply.pending:
        print(f"{reply.pending} chunks await a vector. `memsvc reindex` or the server embeds them.")


def read_metadata(given: str | None) -> Any:
    try:
        return None if given is None else parse_json(given.encode(errors="replace"))
    except InvalidInput as error:
        raise InvalidInput("metadata", error.detail) from error


def _row(result: SearchResult) -> list[str]:
    start, stop = result.span
    excerpt = "…" * (start > 0) + result.text[start:stop] + "…" * bool(result.text[stop:].strip())
    signals = sorted((result.signals or {}).items(), key=lambda signal: -signal[1])
    return [
        f"{result.score:.1f}",
        f"{result.created_at:%Y-%m-%d}",
        result.session,
        result.name or result.role,
        excerpt,
        "\n".join(
            f"{part:+.1f} {name.replace('_', ' ')}" for name, part in signals[:_SHOWN_SIGNALS]
        ),
    ]
