"""How much of what a person has said about themselves reaches the request that needs it.

python -m scripts.benchmarks.profile DATA_FOLDER [--held-out] [--people N]

Each probe is a default context in a new session, 12 hours after the person's last message. Every
other one follows a greeting and its answer. An old statement is "shown alone" without its change,
and "shown last" after it. `--sample FILE` also writes out statements that were found in real chats,
to be labelled as junk or not.
"""

import argparse
import json
import random
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from pathlib import Path
from statistics import mean
from typing import Any

from scripts.benchmarks.histories import sessions_of
from scripts.benchmarks.persons import Person, read_people
from scripts.benchmarks.reporting import note, print_table
from scripts.benchmarks.serving import Server, memsvc_server

Post = Callable[[str, object], Any]

_GREETINGS = {True: ("hi", "Hello! How can I help?"), False: ("こんにちは", "こんにちは！")}
_RUN_CHARACTERS = 4
_MOST_OF_IT = 0.7
_REAL_CHATS = ("realtalk-8", "longmemeval-4", "japanese-bb-bk")
_SAMPLED = 50


def store(post: Post, person: Person) -> None:
    for session, messages in sessions_of(person):
        post(f"/v1/users/{person['id']}/sessions/{session}/messages", {"messages": messages})


def ask(post: Post, person: Person, number: int, query: str) -> Any:
    url = f"/v1/users/{person['id']}/sessions/probe-{number}"
    now = datetime.fromisoformat(person["messages"][-1]["created_at"]) + timedelta(hours=12)

    def said(role: str, content: str) -> dict[str, Any]:
        return {"messages": [{"role": role, "content": content, "created_at": now.isoformat()}]}

    if number % 2:
        greeting, answer = _GREETINGS[query.isascii()]
        post(f"{url}/context", said("user", greeting) | {"now": now.isoformat()})
        post(f"{url}/messages", said("assistant", answer))
    return post(f"{url}/context", said("user", query) | {"now": now.isoformat(), "dry_run": True})


def holds(context: Any, sentence: str) -> bool:
    """Whether the request has most of the sentence, from one message."""
    by_message: dict[object, str] = defaultdict(str)
    for part in context["parts"].get("profile", ()):
        by_message[part["source"]["session"], part["source"]["id"]] += part["text"] + " "
    for part in context["parts"]["snippets"]:
        by_message[part["session"], part["id"]] += part["text"] + " "
    runs = {
        sentence[at : at + _RUN_CHARACTERS] for at in range(len(sentence) - _RUN_CHARACTERS + 1)
    }
    return any(
        sum(run in text for run in runs) >= _MOST_OF_IT * len(runs) for text in by_message.values()
    )


def score(post: Post, people: Iterable[Person], *, explain: bool = False) -> None:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    tokens: dict[str, list[int]] = defaultdict(list)
    needless = []
    for person in people:
        for number, probe in enumerate(person["probes"]):
            context = ask(post, person, number, probe["query"])
            if not probe["needs"]:
                needless.append(len(context["parts"]["snippets"]))
                continue
            missed = [need for need in probe["needs"] if not holds(context, need)]
            alone = [
                pair["said"]
                for pair in probe["stale"]
                if holds(context, pair["said"]) and not holds(context, pair["retracted"])
            ]
            place = json.dumps(context["request"], ensure_ascii=False).rfind
            counts[person["set"]].update(
                needs=len(probe["needs"]),
                missed=len(missed),
                old=len(probe["stale"]),
                alone=len(alone),
                last=sum(place(p["said"]) > place(p["retracted"]) >= 0 for p in probe["stale"]),
            )
            used = context["tokens"]
            tokens[person["set"]].append(used.get("profile", 0) + used["snippets"])
            if explain and (missed or alone):
                note(f"{probe['query']} missed {missed}, alone {alone}")
    print_table(
        ["People", "Needs", "Held, %", "Old", "Shown alone", "Shown last", "Mean tokens", "Most"],
        (
            [
                name,
                each["needs"],
                100 - 100 * each["missed"] / each["needs"],
                each["old"],
                each["alone"],
                each["last"],
                round(mean(tokens[name])),
                max(tokens[name]),
            ]
            for name, each in counts.items()
        ),
    )
    if needless:
        print(
            f"{len(needless)} turns that need no memory got {mean(needless):.1f} snippets on "
            f"average and {max(needless)} at most; {sum(n > 2 for n in needless)} got more than 2."
        )


def _wait_until_read(server: Server, person: Person) -> None:
    while server.post(f"/v1/users/{person['id']}/search", {"query": "ready"})["pending"]:
        time.sleep(0.5)


def _sample(server: Server, data: Path, path: Path) -> None:
    lines = []
    for name in _REAL_CHATS:
        chat = json.loads((data / "recall" / f"{name}.json").read_bytes())
        store(server.post, chat)
        _wait_until_read(server, chat)
        listed = server.send("GET", f"/v1/users/{chat['id']}/profile?limit=1000")
        statements = json.loads(listed)["statements"]
        said = sum(message["role"] == "user" for message in chat["messages"])
        lines.append(f"# {name}: {len(statements)} statements in {said} messages of the user's")
        chosen = random.Random(0).sample(statements, min(_SAMPLED, len(statements)))
        lines += (f"{each['kind']}: {each['text']}" for each in chosen)
    path.write_text("\n".join(lines), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds people/ and recall/")
    parser.add_argument("--held-out", action="store_true", help="those that nothing was tuned on")
    parser.add_argument("--people", type=int, help="the most of each set")
    parser.add_argument("--sample", type=Path, help="where to write statements from real chats")
    options = parser.parse_args()
    seen: Counter[str] = Counter()
    people = []
    for person in read_people(options.folder, held_out=options.held_out):
        seen[person["set"]] += 1
        if options.people is None or seen[person["set"]] <= options.people:
            people.append(person)
    with (
        tempfile.TemporaryDirectory(prefix="memsvc-benchmark-") as folder,
        memsvc_server(Path(folder)) as server,
    ):
        for person in people:
            note(f"storing {person['id']}")
            store(server.post, person)
            _wait_until_read(server, person)
        score(server.post, people, explain=not options.held_out)
        if options.sample:
            _sample(server, options.folder, options.sample)


if __name__ == "__main__":
    main()
