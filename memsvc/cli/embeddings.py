import time
from typing import Annotated

import typer

from memsvc.cli.common import JsonOption, progress_bars, show
from memsvc.cli.stores import open_memory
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
    model = embeddings.encoder.name
    summary = f"Embedded {total:,} chunks. All have a vector from {model}."
    show({"model": model, "embedded": total}, as_json, summary)


def _embed_backlog(memory: Memory) -> int:
    embeddings, profiles = memory.embeddings, memory.profiles
    total = left = embeddings.backlog()
    with progress_bars() as add_bar:
        progress = add_bar("Embedding")
        count_at = 0.0
        while left:
            if not embeddings.job.step():
                # Another process holds the rest.
                time.sleep(embeddings.job.idle_seconds)
            if (started := time.monotonic()) >= count_at:
                left = embeddings.backlog()
                count_at = started + (time.monotonic() - started) / _COUNTING_SHARE
                total = max(total, left)
                progress(total - left, total)
    while profiles.backlog():
        while profiles.job.step():
            pass
        time.sleep(profiles.job.idle_seconds)
    return total
