"""Replays recorded agent runs, and sends every context to the providers' stand-ins.

python -m scripts.benchmarks.context_replay AGENTS_FOLDER
"""

import argparse
import json
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from memsvc.context.options import ContextRequest
from memsvc.conversations.batches import Batch
from memsvc.errors import InvalidInput
from memsvc.llm.formats import Format
from memsvc.llm.messages import Json
from memsvc.logs import configure_logging
from memsvc.memory import Memory
from memsvc.settings import Settings
from memsvc.store.scope import UserRef
from scripts.benchmarks.reporting import note, print_table
from tests.standins import Provider, Rejected, thinking

_CASES: list[tuple[str, Format, Format]] = [
    ("coding", "anthropic", "anthropic"),
    ("coding", "anthropic", "openai"),
    ("coding", "anthropic", "openai-responses"),
    ("exchanges", "anthropic", "anthropic"),
    ("exchanges", "anthropic", "openai"),
    ("airline", "openai", "openai"),
    ("airline", "openai", "anthropic"),
]
_COLUMNS = ("Requests", "Rejected", "Too small", "Over budget", "Rewrites")


def read_runs(path: Path) -> Iterator[tuple[list[Json], Json]]:
    """Each run's messages, and its system prompt and tools."""
    for run in map(json.loads, path.read_bytes().splitlines()):
        if "request" not in run:
            yield run["messages"], {}
            continue
        request = run["request"]
        reply = {"role": "assistant", "content": run["response"]["content"]}
        # Another turn, so that the recorded reply is sent back too.
        more = [{"role": "user", "content": "Go on."}, {"role": "assistant", "content": "Done."}]
        options = {key: request[key] for key in ("system", "tools") if key in request}
        yield [*request["messages"], reply, *more], options


def replay(
    memory: Memory, user: UserRef, messages: list[Json], stored: Format, options: dict[str, Any]
) -> Counter[str]:
    """Each Anthropic reply gets thinking, which the stand-in signs."""
    provider, counts, thought = Provider(), Counter[str](), False
    signs = stored == options["format"] == "anthropic"
    for message in messages:
        context_id = None
        if message["role"] == "assistant":
            counts["Requests"] += 1
            try:
                context = memory.contexts.assemble(user, "run", ContextRequest(**options))
                if signs:
                    provider.script([thinking("Let me think."), *_blocks(message)])
                reply = provider.send(context.request, options["format"])
            except InvalidInput:
                counts["Too small"] += 1
            except Rejected as rejection:
                counts["Rejected"] += 1
                note(f"{user.name}: {rejection}")
            else:
                size = max(context.tokens.total, _input_tokens(reply["usage"]))
                counts["Over budget"] += size > options["budget_tokens"]
                counts["Rewrites"] += context.rewrite is not None
                if thought:
                    kept = context.request["messages"][-2]["content"][0]["type"] == "thinking"
                    counts.update(steps=1, kept=kept, lost=not (kept or context.rewrite))
                if signs:
                    message, context_id = reply, context.context_id
            thought = context_id is not None
        elif not any(block["type"] == "tool_result" for block in _blocks(message)):
            thought = False
        # The stand-in's count is no tokeniser's, and must not correct the estimate.
        body = {key: value for key, value in message.items() if key != "usage"}
        batch = Batch(messages=[body], format=stored, context_id=context_id)
        memory.conversations.add(user, "run", batch)
    return counts


def _blocks(message: Json) -> list[Json]:
    content = message["content"]
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def _input_tokens(usage: Json) -> int:
    return sum(n for key, n in usage.items() if key.endswith(("input_tokens", "prompt_tokens")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--budgets", nargs="+", type=int, default=[4_000, 8_000, 32_000])
    parser.add_argument("--runs", type=int, help="At most so many of each file.")
    arguments = parser.parse_args()
    configure_logging("warning")
    rows = []
    with tempfile.TemporaryDirectory() as data_dir:
        settings = Settings(data_dir=Path(data_dir), database_url=None, summary_model=None)
        with closing(Memory(settings)) as memory:
            for name, stored, sent in _CASES:
                note(f"{name} as {sent}")
                runs = list(read_runs(arguments.folder / f"{name}.{stored}.jsonl"))
                counts = Counter[str]()
                for budget in arguments.budgets:
                    for index, (messages, given) in enumerate(runs[: arguments.runs]):
                        user = UserRef("default", f"{name} {sent} {budget} {index}")
                        options = {"format": sent, "budget_tokens": budget}
                        options |= given if sent == stored else {}
                        counts += replay(memory, user, messages, stored, options)
                kept = f"{counts['kept']} of {counts['steps']}" if counts["steps"] else None
                lost = counts["lost"] if counts["steps"] else None
                rows.append((name, sent, *(counts[column] for column in _COLUMNS), kept, lost))
    headings = ("Runs", "Sent as", *_COLUMNS, "Thinking kept", "Lost without a rewrite")
    print_table(headings, rows)
    raise SystemExit(any(row[3] or row[5] for row in rows))


if __name__ == "__main__":
    main()
