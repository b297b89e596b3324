"""What is remembered: by a search, in a session's context, or as one block of text."""

from typing import Annotated, Any

import typer
from rich.console import Console

from memsvc.cli.common import (
    AppOption,
    JsonOption,
    UserOption,
    check_id,
    plain,
    print_json,
    print_table,
)
from memsvc.cli.stores import open_memory
from memsvc.context.models import Context
from memsvc.context.options import ContextRequest
from memsvc.context.prompt.memory_blocks import is_memory_block
from memsvc.context.recall_text import RecallRequest
from memsvc.errors import InvalidInput
from memsvc.limits import BUDGET_TOKENS, RESULTS
from memsvc.llm.editing import cut_text
from memsvc.llm.formats import FORMATS, Format
from memsvc.llm.messages import Message
from memsvc.llm.reading import read_message
from memsvc.policy import Strategy
from memsvc.recall.models import SearchRequest, SearchResult
from memsvc.store.database import DEFAULT_APP
from memsvc.store.scope import UserRef
from memsvc.strict_json import parse_json

commands = typer.Typer()

_SHOWN_TOKENS = 200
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
    wanted = _read_metadata(metadata)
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


def _read_metadata(given: str | None) -> Any:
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


@commands.command()
def context(
    user: UserOption,
    session: Annotated[str, typer.Option(help="The session's id.", callback=check_id)],
    message: Annotated[
        str | None, typer.Argument(help="A next user turn to try out. It is not stored.")
    ] = None,
    query: Annotated[str | None, typer.Option(help="What to recall, if not that turn.")] = None,
    metadata: MetadataOption = None,
    system: Annotated[str | None, typer.Option(help="The app's system prompt.")] = None,
    budget: Annotated[
        int | None,
        typer.Option("--budget", "--budget-tokens", min=1, max=BUDGET_TOKENS, help="In tokens."),
    ] = None,
    k: Annotated[
        int | None, typer.Option("-k", "--k", min=0, max=RESULTS, help="The most matches.")
    ] = None,
    strategy: Annotated[Strategy | None, typer.Option(help="Which parts to use.")] = None,
    format: Annotated[Format, typer.Option(help="The provider's form.")] = "anthropic",
    app: AppOption = DEFAULT_APP,
    as_json: JsonOption = False,
) -> None:
    """Preview the request for a session's next model call. Nothing is changed."""
    request = ContextRequest(
        messages=[{"role": "user", "content": message}] if message else [],
        format=format,
        system=system,
        query=query,
        metadata=_read_metadata(metadata),
        budget_tokens=budget,
        k=k,
        strategy=strategy,
        dry_run=True,
    )
    with open_memory() as memory:
        assembled = memory.contexts.assemble(UserRef(app, user), session, request)
    if as_json:
        print_json(assembled)
    else:
        print_context(assembled, format)


@commands.command()
def recall(
    query: Annotated[str, typer.Argument(help="A question or a task.")],
    user: UserOption,
    session: Annotated[str | None, typer.Option(help="The session that asks.")] = None,
    budget: Annotated[
        int, typer.Option("--budget", "--budget-tokens", help="In tokens.")
    ] = RecallRequest.model_fields["budget_tokens"].default,
    metadata: MetadataOption = None,
    app: AppOption = DEFAULT_APP,
    as_json: JsonOption = False,
) -> None:
    """Print what is remembered for a query, as one block of text for a prompt."""
    request = RecallRequest(
        query=query, session=session, budget_tokens=budget, metadata=_read_metadata(metadata)
    )
    with open_memory() as memory:
        recalled = memory.contexts.recall(UserRef(app, user), request)
    if as_json:
        print_json(recalled)
    elif recalled.text:
        print(plain(recalled.text))


def print_context(context: Context, format: Format = "anthropic") -> None:
    parts = context.parts
    if parts.facts:
        rows = ((fact.origin, fact.kind, fact.key, fact.value) for fact in parts.facts)
        print_table(("from", "kind", "key", "value"), rows, "Facts")
    if parts.profile:
        statements = ((each.said_at.date(), each.kind, each.text) for each in parts.profile)
        print_table(("date", "kind", "text"), statements, "Profile")
    if parts.summary:
        title = f"Summary of messages {parts.summary.first_seq} to {parts.summary.last_seq}"
        print_table((f"by {parts.summary.model}",), [(parts.summary.text,)], title)
    if parts.recent:
        turns = (
            (turn.role, cut_text(turn.text, _SHOWN_TOKENS)) for turn in _turns(context, format)
        )
        print_table(("role", "text"), turns, "Recent turns")
    if parts.snippets:
        found = ((s.created_at.date(), s.session, s.role, s.text) for s in parts.snippets)
        print_table(("date", "session", "role", "text"), found, "Snippets")
    if context.edits:
        edits = ((e.type, e.count, e.tokens_before, e.tokens_after) for e in context.edits)
        print_table(("edit", "count", "tokens before", "tokens after"), edits, "Edits")
    tokens = context.tokens.model_dump()
    print_table(list(tokens), [list(tokens.values())], "Tokens")
    for warning in context.warnings:
        Console().print(plain(f"Warning: {warning}"))


def _turns(context: Context, format: Format) -> list[Message]:
    """The request's messages, without the parts that have tables of their own."""
    turns = []
    for body in context.request[FORMATS[format].history_field]:
        turn = read_message(format, body)
        turn = turn.holding([block for block in turn.blocks if not is_memory_block(block)])
        if turn.role != "system" and turn.text:
            turns.append(turn)
    return turns
