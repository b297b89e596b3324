import time
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from memsvc.cli.common import JsonOption, open_memory, print_json
from memsvc.memory import Memory

commands = typer.Typer()

# Counting a backlog of millions takes a while, so it gets a tenth of the time at most.
_COUNTING_SHARE = 0.1


@commands.command()
def reindex(
    everything: Annotated[
        bool, typer.Option("--all", help="Also embed anew the chunks that have a current vector.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Embed what lacks a vector from the current model, and bring the profiles up to date.

    A server does this by itself. Beside one, the two share the work: give both the same
    MEMSVC_EMBEDDING_MODEL. It is safe to interrupt.
    """
    with open_memory() as memory:
        embeddings = memory.embeddings
        if everything:
            embeddings.outdate_all()
        total = _embed_backlog(memory)
    if as_json:
        print_json({"model": embeddings.encoder.name, "embedded": total})
    else:
        print(f"Embedded {total:,} chunks. All have a vector from {embeddings.encoder.name}.")


def _embed_backlog(memory: Memory) -> int:
    embeddings, profiles = memory.embeddings, memory.profiles
    total = left = embeddings.backlog()
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), disable=not total) as progress:
        task = progress.add_task("Embedding", total=total)
        count_at = 0.0
        while left:
            if not embeddings.job.step():
                # Another process holds the rest.
                time.sleep(embeddings.job.idle_seconds)
            if (started := time.monotonic()) >= count_at:
                left = embeddings.backlog()
                count_at = started + (time.monotonic() - started) / _COUNTING_SHARE
                total = max(total, left)
                progress.update(task, total=total, completed=total - left)
    while profiles.backlog():
        while profiles.job.step():
            pass
        time.sleep(profiles.job.idle_seconds)
    return total
