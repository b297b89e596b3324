"""Timing and printing, as every benchmark does them."""

import sys
import time
from collections.abc import Callable, Iterable, Sequence

import numpy as np


def milliseconds(call: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    call(*arguments)
    return 1_000 * (time.perf_counter() - started)


def percentile(values: Sequence[float], rank: float = 50) -> float:
    return float(np.percentile(values, rank))


def note(text: str) -> None:
    """Progress goes to standard error, so that the output is Markdown alone."""
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, with all columns but the first aligned to the right."""
    print("| " + " | ".join(headings) + " |")
    print("|---|" + "--:|" * (len(headings) - 1))
    for row in rows:
        print("| " + " | ".join(map(_cell, row)) + " |")
    print(flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
