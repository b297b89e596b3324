from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from memsvc import limits
from memsvc.analysis.corpus import logged_chats, stored_chats, survey
from memsvc.analysis.report import Report, analyse
from memsvc.cli.common import (
    AppOption,
    JsonOption,
    check_id,
    note,
    plain,
    print_json,
    print_table,
    progress_bars,
)
from memsvc.cli.reading_options import (
    AssistantOption,
    ColumnOption,
    DateOrderOption,
    EncodingOption,
    TimezoneOption,
)
from memsvc.cli.stores import open_memory, throwaway_memory
from memsvc.errors import InvalidInput
from memsvc.importing.reading import ReadOptions, read_conversations
from memsvc.policy import ContextPolicy
from memsvc.store.database import DEFAULT_APP

commands = typer.Typer()

_LOSSES_SHOWN = 15
_CHARACTERS_SHOWN = 160


@commands.command()
def analyze(
    file: Annotated[
        Path | None,
        typer.Argument(help="Any log that `import` reads.", show_default="the stored sessions"),
    ] = None,
    budget: Annotated[
        int, typer.Option(min=500, max=limits.BUDGET_TOKENS, help="Input tokens for a request.")
    ] = ContextPolicy().budget_tokens,
    user: Annotated[
        str | None, typer.Option(help="Only this user's sessions.", callback=check_id)
    ] = None,
    app: AppOption = DEFAULT_APP,
    samples: Annotated[int, typer.Option(min=1, help="How many conversations to replay.")] = 5,
    messages: Annotated[int, typer.Option(min=2, help="The most to replay of each.")] = 1_000,
    price: Annotated[float, typer.Option(min=0, help="Dollars for a million input tokens.")] = 2.0,
    encoding: EncodingOption = "utf-8",
    timezone: TimezoneOption = None,
    date_order: DateOrderOption = None,
    column: ColumnOption = None,
    assistant: AssistantOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say what each context strategy would cost and lose, and which to use. Stores nothing."""
    with ExitStack() as stack:
        add_bar = stack.enter_context(progress_bars())
        if file:
            options = ReadOptions(timezone, date_order, dict(column or ()), assistant or (), user)
            reading = read_conversations(file, encoding, options, add_bar("Reading"))
            found = survey(logged_chats(reading), samples)
            for skip in reading.report.skipped:
                note(f"Skipped {skip.count}: {plain(skip.reason)}")
        else:
            database = stack.enter_context(open_memory()).database
            found = survey(stored_chats(database, app, user), samples)
        if not found.sizes:
            raise InvalidInput(file.name if file else "", "there is no conversation to analyse")
        report = analyse(
            found,
            stack.enter_context(throwaway_memory()),
            budget_tokens=budget,
            most_messages=messages,
            dollars_per_million=price,
            progress=add_bar("Replaying"),
        )
    if as_json:
        print_json(report)
    else:
        _print_report(report)


def _print_report(report: Report) -> None:
    print(
        f"{report.conversations:,} conversations, of {report.median_tokens:,} tokens at the median "
        f"and {report.largest_tokens:,} at most.\n{report.share_over_half_budget:.0%} pass half of "
        f"the {report.budget_tokens:,}-token budget, "
        f"and {report.share_over_budget:.0%} all of it.\n"
    )
    print_table(
        ("Strategy", "Input tokens", "Billed with caching", "Cost", "Early facts lost"),
        [
            (
                cost.strategy,
                f"{cost.input_tokens:,}",
                f"{cost.billed_tokens:,}",
                f"${cost.dollars:,.2f}",
                f"{cost.lost_facts} of {cost.early_facts}",
            )
            for cost in report.strategies
        ],
        title=f"For all conversations, estimated from {len(report.replays)} replayed",
    )
    if refused := max(cost.refused_requests for cost in report.strategies):
        print(f"{refused} replayed requests did not fit the budget at all, and are not counted.")
    for replay in filter(lambda replay: replay.losses, report.replays):
        shown = replay.losses[:_LOSSES_SHOWN]
        print_table(
            ("Message", "Kind", "Said", "Lost by"),
            [(e.message, e.kind, e.text[:_CHARACTERS_SHOWN], ", ".join(e.lost_by)) for e in shown],
            title=f"Gone from {replay.session} after {replay.replayed_messages:,} messages",
        )
        if more := len(replay.losses) - len(shown):
            print(f"And {more} more, which --json lists.")
    print(f"\nRecommended: {report.recommended}. {report.reason}")
