"""Seeded random chats, checked against a model of what the user sees and has erased."""

import os
import random
import re
from dataclasses import dataclass, field
from itertools import count

import pytest

from tests.conversations.helpers import USER, Session

SEEDS = range(int(os.environ.get("MEMSVC_TEST_HISTORIES", "5")))


@dataclass(eq=False)
class Said:
    role: str
    text: str
    session: str
    replies: list = field(default_factory=list)
    is_erased: bool = False


def words_in(text):
    return set(re.findall(r"[ua]\d+x", text))


class App:
    """It keeps or drops what was erased, may trim its history, and may write without asking."""

    def __init__(self, client, seed, repeats):
        self.client, self.chance, self.numbers = client, random.Random(seed), count(2)
        self.repeats = repeats
        self.keeps_erased = self.chance.random() < 0.7
        self.asks = repeats or self.chance.random() < 0.7
        self.window = 0 if repeats else self.chance.choice([0, 0, 3, 4, 5])
        self.session, self.path, self.all_said = Session(client), [], []

    def texts(self, *, erased):
        return {each.text for each in self.all_said if each.is_erased == erased}

    def shown(self):
        return [each for each in self.path if self.keeps_erased or not each.is_erased]

    def history(self):
        trimmed = self.shown()[-self.window :]
        # Questions alone are taken for the start of a conversation.
        return trimmed if any(each.role == "assistant" for each in trimmed) else self.shown()

    def add(self, role, text=None):
        said = Said(role, text or f"{role[0]}{next(self.numbers)}x", self.session.name)
        if role == "assistant" and self.path and self.path[-1].role == "user":
            self.path[-1].replies.append(said)
        self.path.append(said)
        self.all_said.append(said)
        return said

    def get_reply(self, text=None):
        history, fields = self.history(), {}
        if self.asks:
            context = self.session.ask(as_sent(history)).raise_for_status().json()
            assert words_in(str(context["request"])) <= self.texts(erased=False)
            fields["context_id"] = context["context_id"]
        self.session.send(as_sent([*history, self.add("assistant", text)]), **fields)

    def say(self):
        asked = [each.text for each in self.path if each.role == "user"]
        again = self.repeats and self.keeps_erased and asked and self.chance.random() < 0.5
        self.add("user", self.chance.choice(asked) if again else None)
        self.get_reply(self.chance.choice(["a0x", "a1x", None]) if self.repeats else None)

    def go_back(self):
        """To one of the last questions, unless the history would then fit two places."""
        place = len(self.path) - (2 if self.window else self.chance.choice([2, 4]))
        if place < 0 or self.path[place].role != "user" or self.path[place].is_erased:
            return False
        before = self.path[:place][-self.window + 1 if self.window else 0 :]
        recurring = self.texts(erased=True) | {each.text for each in self.path[place:]}
        if before and recurring.issuperset(each.text for each in before):
            return False
        if self.repeats and any(each.is_erased for each in self.path[place:]):
            return False
        del self.path[place + 1 :]
        return True

    def regenerate(self):
        if self.go_back():
            self.get_reply()

    def edit(self):
        if self.go_back():
            self.path.pop()
            self.add("user")
            self.get_reply()

    def erase(self):
        kept = [each for each in self.path if not each.is_erased]
        first = self.chance.randrange(max(0, len(kept) - 4), len(kept) or 1)
        for said in kept[first : first + self.chance.choice([1, 2, 2])]:
            self.session.erase(first)
            for each in (said, *(each for each in said.replies if each not in self.path)):
                each.is_erased = True

    def erase_session(self):
        self.client.delete(self.session.url).raise_for_status()
        for each in self.all_said:
            each.is_erased |= each.session == self.session.name

    def copy(self):
        if (history := self.history()) and not self.repeats:
            self.session, self.path = Session(self.client, f"copy-{next(self.numbers)}"), []
            for each in history:
                self.add(each.role, each.text).is_erased = each.is_erased
            self.session.send(as_sent(self.path))


def as_sent(said):
    return [{"role": each.role, "content": each.text} for each in said]


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_erased_words_stay_out_and_nothing_else_is_lost(client, seed, repeats):
    app = App(client, seed, repeats)
    steps = [app.say, app.regenerate, app.edit, app.erase, app.erase_session, app.copy]
    for step in app.chance.choices(steps, [8, 3, 2, 5, 0.5, 1.5], k=25):
        step()
        assert app.session.listed() == [each.text for each in app.path if not each.is_erased]
        assert words_in(client.get(f"{USER}/export").text) == app.texts(erased=False)
