"""Labelled histories: `{id, messages, questions}` files, whose ids start with their set's name."""

import json
from collections.abc import Collection, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

History = dict[str, Any]

SETS = {
    "locomo": "LoCoMo",
    "realtalk": "REALTALK",
    "japanese": "Japanese",
    "longmemeval": "Long replies",
}

# Model-written and model-labelled, on two of LongMemEval's histories, which have one question each.
_MORE_QUESTIONS = Path(__file__).with_name("assistant_questions.json")


def read_histories(
    folder: Path, sets: Collection[str] = (), most: int | None = None
) -> list[History]:
    """Those that have questions: of the given sets or all, and at `most` so many of each."""
    more = json.loads(_MORE_QUESTIONS.read_bytes())
    histories = []
    for name in sets or SETS:
        read = [json.loads(path.read_bytes()) for path in sorted(folder.glob(f"{name}-*.json"))]
        for history in read:
            history["set"] = name
            history["now"] = history["messages"][-1]["created_at"]
            history["questions"] += more.get(history["id"], [])
        read.sort(key=lambda history: history["id"] not in more)
        histories += [history for history in read if history["questions"]][:most]
    if not histories:
        raise SystemExit(f"{folder} holds no recall histories.")
    return histories


def sessions_of(history: History) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    """Each session's name and its messages, as the API takes them."""
    for session, messages in groupby(history["messages"], lambda message: message["session"]):
        yield (
            session,
            [
                {
                    key: value
                    for key, value in message.items()
                    if key != "session" and value is not None
                }
                for message in messages
            ],
        )


def share_found(question: dict[str, Any], found_ids: Collection[str]) -> float:
    evidence = set(question["evidence"])
    return len(evidence.intersection(found_ids)) / len(evidence)
