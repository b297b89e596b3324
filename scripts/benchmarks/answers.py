"""Whether a real model answers from what the user said earlier, with four kinds of memory.

Made-up remarks are planted in a long chat, and each is asked about in a new session. An answer
is right if it holds the exact value, and not a value that was replaced later.
"""

import json
import random
import tempfile
from collections.abc import Iterable
from contextlib import closing
from datetime import timedelta
from itertools import groupby, takewhile
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import openai
import typer

from memsvc import clock
from memsvc.api.app import create_app
from memsvc.cli.chat import serving
from memsvc.conversations.batches import Batch
from memsvc.llm.reading import read_message
from memsvc.logs import configure_logging
from memsvc.memory import Memory
from memsvc.policy import Policy
from memsvc.settings import Settings
from memsvc.store.database import DEFAULT_APP
from memsvc.store.scope import UserRef
from scripts.benchmarks.reporting import note, print_table
from scripts.benchmarks.serving import KEY

Json = dict[str, Any]

USER = UserRef(DEFAULT_APP, "aiko")
SYSTEM = {
    "role": "system",
    "content": "You are the user's assistant. Answer in one short sentence.",
}
_ANSWER_TOKENS = 24
_SESSION_MESSAGES = 20


class Question(NamedTuple):
    asked: str
    value: str
    remark: str
    old_value: str | None = None
    old_remark: str = ""


# Model-written.
QUESTIONS = [
    Question("What is my dog's name?", "Pemberton", "We adopted a beagle and named him {}."),
    Question(
        "Which town do I live in?",
        "Tromso",
        "The move is done, I am in {} now.",
        "Leeds",
        "I live in {}, near the station.",
    ),
    Question("What am I allergic to?", "sesame", "I break out in hives if I eat any {}."),
    Question("What is my locker number?", "482", "The gym gave me locker {}."),
    Question("Who is my dentist?", "Okafor", "I had a filling done by Dr. {} today."),
    Question(
        "What car do I drive?",
        "Skoda",
        "I sold the old car and bought a {}.",
        "Mazda",
        "My car is a blue {}.",
    ),
    Question("What is my sister called?", "Ingrid", "My sister {} is visiting next month."),
    Question("Which instrument do I play?", "oboe", "I have been taking {} lessons for six years."),
    Question(
        "Where do I work?",
        "Halvorsen",
        "I quit, and started at {} Marine this week.",
        "Brightwell",
        "I work at {} Foods.",
    ),
    Question("What is my blood type?", "AB", "The nurse said that I am {} negative."),
    Question("Which language am I learning?", "Basque", "My evening class in {} is hard going."),
    Question("How old is my son?", "14", "My boy turned {} last weekend."),
    Question(
        "What do I drink in the morning?",
        "rooibos",
        "I gave up coffee, and start the day with {}.",
        "espresso",
        "Every morning I drink an {}.",
    ),
    Question("Where did I go to university?", "Otago", "I did my degree at {}, years ago."),
    Question(
        "What is my boat called?", "Kittiwake", "I repainted the {}, our little sailing dinghy."
    ),
    Question("Which medicine do I take?", "warfarin", "I am on {} because of my heart."),
    Question(
        "Who is my manager?",
        "Tobias",
        "After the reshuffle I report to {}.",
        "Marguerite",
        "My manager is {}.",
    ),
    Question("What is my shoe size?", "43", "Those boots fit well, I take a {}."),
    Question(
        "Which team do I support?", "Brentford", "I have had a season ticket at {} since I was ten."
    ),
    Question("What was my grandmother's job?", "lighthouse", "My gran kept a {} for thirty years."),
]


def plant(chat: list[Json], questions: list[Question]) -> list[Json]:
    """The chat with each remark at a random place, and an outdated one before its change."""
    rng, pairs = random.Random(0), [chat[at : at + 2] for at in range(0, len(chat) - 1, 2)]
    for question in questions:
        said = [question.old_remark.format(question.old_value)] if question.old_value else []
        said.append(question.remark.format(question.value))
        for at, words in zip(sorted(rng.sample(range(len(pairs)), len(said))), said, strict=True):
            noted = {"role": "assistant", "content": "I see. How can I help?"}
            pairs.insert(at, [{"role": "user", "content": words}, noted])
    return [message for pair in pairs for message in pair]


def store(memory: Memory, history: list[Json]) -> None:
    """One session a day, up to yesterday."""
    days = len(history) // _SESSION_MESSAGES + 1
    for day in range(days):
        at = clock.now() - timedelta(days=days - day)
        messages = history[day * _SESSION_MESSAGES : (day + 1) * _SESSION_MESSAGES]
        dated = [message | {"created_at": at.isoformat()} for message in messages]
        if dated:
            memory.conversations.add(USER, f"day-{day}", Batch(messages=dated, format="openai"))
    while any([job.step() for job in memory.jobs]):  # noqa: C419 (each job gets its turn)
        pass


def _tokens(*messages: Json) -> int:
    return sum(read_message("openai", message).tokens for message in messages)


def _fitting(history: list[Json], best_first: Iterable[int], room: int) -> list[Json]:
    def fits(index: int) -> bool:
        nonlocal room
        room -= _tokens(history[index])
        return room >= 0

    return [history[index] for index in sorted(takewhile(fits, best_first))]


def is_right(question: Question, answer: str) -> bool:
    words = ["".join(run) for is_word, run in groupby(answer.lower(), str.isalnum) if is_word]
    return question.value.lower() in words and (question.old_value or "").lower() not in words


def main(
    data: Annotated[Path, typer.Argument(help="The folder that holds `people/`.")],
    url: Annotated[str, typer.Option(help="An OpenAI-compatible server, with its `/v1`.")],
    model: Annotated[str, typer.Option()],
    key: Annotated[str, typer.Option(envvar="MEMSVC_OPENAI_KEY")] = "none",
    budget: int = 1_000,
    questions: int = len(QUESTIONS),
    chat_messages: int = 400,
    only: Annotated[list[str] | None, typer.Option(help="Run only this kind of memory.")] = None,
) -> None:
    configure_logging("warning")
    person = json.loads(min((data / "people").glob("*.json")).read_bytes())
    chat = [{"role": each["role"], "content": each["content"]} for each in person["messages"]]
    history = plant(chat[:chat_messages], QUESTIONS)
    with tempfile.TemporaryDirectory() as folder:
        own: Json = {"data_dir": folder, "database_url": None, "api_key": KEY}
        settings = Settings(**own, openai_url=url, openai_key=key)
        with closing(Memory(settings)) as memory, serving(create_app(memory)) as served:
            store(memory, history)
            memory.policies.put(DEFAULT_APP, Policy(gateway={"budget_tokens": {"*": budget}}))
            direct = openai.OpenAI(base_url=url, api_key=key)
            gateway = openai.OpenAI(base_url=f"{served}/openai/v1", api_key=KEY)
            encode = memory.embeddings.encoder.encode
            vectors = encode([message["content"] for message in history])

            def prompt(kind: str, turn: Json) -> list[Json]:
                room = budget - _tokens(SYSTEM, turn)
                if kind == "sliding window":
                    return [SYSTEM, *_fitting(history, reversed(range(len(history))), room), turn]
                if kind == "top-k":
                    nearest = (vectors @ encode([turn["content"]])[0]).argsort()[::-1]
                    lines = (
                        f"{m['role']}: {m['content']}" for m in _fitting(history, nearest, room)
                    )
                    quoted = "\n".join(["Earlier messages:", *lines, "", turn["content"]])
                    turn = turn | {"content": quoted}
                return [SYSTEM, turn]

            rows = []
            for kind in only or ("no memory", "sliding window", "top-k", "memsvc"):
                right, tokens = [], 0
                for question in QUESTIONS[:questions]:
                    completion = (gateway if kind == "memsvc" else direct).chat.completions.create(
                        model=model,
                        user=USER.name,
                        messages=prompt(kind, {"role": "user", "content": question.asked}),
                        max_tokens=_ANSWER_TOKENS,
                        temperature=0,
                    )
                    answer = completion.choices[0].message.content or ""
                    right += [question] * is_right(question, answer)
                    tokens += completion.usage.prompt_tokens if completion.usage else 0
                    note(f"{kind}: {question.asked} {answer!r}")
                changed = sum(bool(each.old_value) for each in right)
                rows.append((kind, len(right), changed, tokens // questions))
    changes = sum(bool(each.old_value) for each in QUESTIONS[:questions])
    headings = [
        "Memory",
        f"Right, of {questions}",
        f"Of the {changes} that changed",
        "Prompt tokens",
    ]
    print_table(headings, rows)


if __name__ == "__main__":
    typer.run(main)
