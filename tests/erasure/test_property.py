"""Random histories of interleaved users, checked against a model of what must be kept.

Every message and fact holds markers of its own. The stand-in for the LLM repeats in its thinking
each marker that it is shown, so a marker spreads wherever real text could.
"""

import io
import os
import random
import re
from contextlib import redirect_stderr
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import count

import pytest
from fastapi.testclient import TestClient

from memsvc.api.app import create_app
from memsvc.backup.restore import restore
from memsvc.backup.save import back_up
from memsvc.erasure import derived, facts, replay, transaction
from memsvc.erasure.scrub.postgres import PostgresScrub
from memsvc.erasure.scrub.sqlite import SqliteScrub
from memsvc.erasure.write_guards import WriteGuards
from memsvc.importing.importer import Import
from memsvc.importing.reading import read_conversations
from memsvc.logs import configure_logging
from memsvc.memory import Memory
from memsvc.store.scope import UserRef
from tests.erasure.helpers import Person, days_ago, ok, on_disk, reply, said
from tests.support.processes import ADMIN_KEY, bearer

MARKER = re.compile(r"ZQ-\d{5}")
SESSIONS = ("one", "two", "three")
STEPS = 100
HISTORIES = int(os.environ.get("MEMSVC_TEST_HISTORIES", 1))
RULES = {
    "add": 5, "ask": 8, "answer": 3, "summarise": 4, "pin": 4, "promote": 3, "edit": 1,
    "erase_message": 3, "erase_fact": 2, "erase_session": 1, "erase_user": 0.3, "redact": 3,
    "erase_phrase": 1, "remove_statement": 1, "expire": 1, "retry": 1, "resend": 2, "reimport": 2,
    "back_up_or_restore": 1.5, "embed": 0.5, "restart": 0.3, "scrub": 0.6,
}  # fmt: skip
"""The methods of `History` that make up its steps, and how often each is chosen."""
WORDINGS = (
    "My order number is {}. The voucher is {}.",
    "注文番号は {} です。クーポンは{}です。",
    "I am allergic to {} and to {}.",
)


class Leak(AssertionError):
    pass


@dataclass
class Item:
    marker: str
    secret: str
    """A second marker, which may be redacted while the first stays."""
    session: str | None
    message: dict | None = None
    """None for a fact."""
    old: bool = False

    @property
    def key(self):
        return f"k{int(self.marker[3:]):x}"


@dataclass
class Account:
    name: str
    kept: list[Item] = field(default_factory=list)
    erased: list[Item] = field(default_factory=list)
    gone: set[str] = field(default_factory=set)
    unanswered: list[tuple[str, dict]] = field(default_factory=list)
    export: str = ""
    removed_statements: set[str] = field(default_factory=set)

    @property
    def markers(self):
        return {marker for item in self.kept for marker in (item.marker, item.secret)} - self.gone

    def lose(self, doomed):
        self.erased += doomed
        self.gone |= {marker for item in doomed for marker in (item.marker, item.secret)}
        self.kept = [item for item in self.kept if item not in doomed]

    def messages(self, session=None):
        return [i for i in self.kept if i.message and session in (None, i.session)]

    def facts(self):
        return [item for item in self.kept if not item.message]


class History:
    def __init__(self, settings, seed):
        self.settings = settings
        self.folder = settings.data_dir.with_name(f"files-{seed}")
        self.folder.mkdir()
        self.random = random.Random(seed)
        self.markers = (f"ZQ-{number}" for number in count(10_000 + 400 * (seed % 220)))
        self.accounts = [Account(f"aiko{seed}"), Account(f"ben{seed}")]
        self.backed_up = None
        self.memory = Memory(settings)
        self.app = create_app(self.memory)
        self.client = TestClient(self.app, headers=bearer(ADMIN_KEY))

    def run(self, rules=RULES, steps=STEPS):
        may_bring_back = ("answer", "retry", "resend", "reimport")
        try:
            with self.client:
                for rule in self.random.choices(list(rules), list(rules.values()), k=steps):
                    account = self.random.choice(self.accounts)
                    gone_before = len(account.gone)
                    person = Person(self.client, account.name)
                    getattr(self, rule)(account, person, self.random.choice(SESSIONS))
                    if len(account.gone) > gone_before or rule in may_bring_back:
                        self.check(account, self.client.get(f"{person.root}/export").text)
                self.scrub()
        finally:
            self.memory.close()

    def check(self, account, replies):
        served = set(MARKER.findall(replies))
        if served - account.markers:
            raise Leak(f"served {served - account.markers}")
        assert served == account.markers

    def new_item(self, session):
        """With the text that holds its markers."""
        item = Item(next(self.markers), next(self.markers), session)
        return item, self.random.choice(WORDINGS).format(item.marker, item.secret)

    def new_message(self, account, session, *, old=False):
        item, text = self.new_item(session)
        item.message, item.old = said(item.key, text, created_at=days_ago(40 * old)), old
        account.kept.append(item)
        return item.message

    def add(self, account, person, session):
        person.add(session, self.new_message(account, session, old=self.random.random() < 0.3))

    def ask(self, account, person, session):
        context = person.context(session, self.new_message(account, session))
        account.unanswered.append((session, context))
        if self.random.random() < 0.7:
            self.answer(account, person, session)

    def answer(self, account, person, _):
        if account.unanswered:
            session, context = account.unanswered.pop()
            (item, text), seen = self.new_item(session), MARKER.findall(str(context["request"]))
            item.message = reply(item.key, text, " ".join(seen))
            response = person.post(session, item.message, context_id=context["context_id"])
            if response.status_code == 410:
                assert account.gone.intersection(seen)
            else:
                ok(response)
                account.kept.append(item)

    def summarise(self, account, person, session):
        if account.messages(session):
            ok(person.summarise(session))

    def pin(self, account, person, session):
        item, text = self.new_item(self.random.choice([None, session, session]))
        person.pin(item.key, text, session=item.session)
        account.kept.append(item)

    def promote(self, account, person, session):
        """A fact of the session, whether it was pinned or extracted."""
        listed = ok(self.client.get(f"{person.root}/facts?session={session}"))["facts"]
        if keys := [fact["key"] for fact in listed if fact["session"]]:
            key = self.random.choice(keys)
            ok(self.client.post(f"{person.root}/facts/{key}/promote?session={session}"))
            for item in account.facts():
                item.session = None if item.key == key else item.session

    def erase_message(self, account, person, _):
        if stored := account.messages():
            item = self.random.choice(stored)
            person.erase(f"sessions/{item.session}/messages/{item.key}")
            account.lose([item])

    def erase_fact(self, account, person, _):
        for item in account.facts()[:1]:
            # Enough to push the markers out of the fact's history.
            for number in range(self.random.choice([0, 0, 21])):
                person.pin(item.key, f"Value {number}", session=item.session)
            person.erase(f"facts/{item.key}", **({"session": item.session} if item.session else {}))
            account.lose([item])

    def erase_session(self, account, person, session):
        person.erase(f"sessions/{session}")
        account.lose([item for item in account.kept if item.session == session])

    def erase_user(self, account, person, _):
        person.erase()
        account.lose(account.kept)

    def forget(self, person, marker, **fields):
        phrase = self.random.choice([marker, marker.lower().replace("-", "　")])
        body = {"phrase": phrase, **fields}
        return ok(self.client.post(f"{person.root}/erasures", json=body))["found"]

    def redact(self, account, person, _):
        if account.kept:
            secret = self.random.choice(account.kept).secret
            assert self.forget(person, secret, redact=True) == (secret not in account.gone)
            account.gone.add(secret)

    def erase_phrase(self, account, person, _):
        if account.kept:
            item = self.random.choice(account.kept)
            assert self.forget(person, item.marker)
            account.lose([item])

    def edit(self, account, person, session):
        if stored := account.messages(session):
            index = self.random.randrange(len(stored))
            account.lose(stored[index + 1 :])
            person.add(session, self.new_message(account, session), after=stored[index].key)

    def expire(self, account, person, _):
        person.retain(message_days=30)
        assert ok(self.client.post("/v1/admin/retention"))["users_failed"] == 0
        person.retain(message_days=None)
        account.lose([item for item in account.kept if item.old])

    def retry(self, account, person, _):
        if sent := [item for item in account.kept + account.erased if item.message]:
            item = self.random.choice(sent)
            expected = 201 if item in account.kept else 410
            assert person.post(item.session, item.message).status_code == expected

    def resend(self, account, person, session):
        """As a client that keeps its own copy of the chat, without ids, and takes a new turn."""
        if stored := account.messages(session):
            sent = [i for i in account.kept + account.erased if i.message and i.session == session]
            # Earlier ones may be from another session of this name, and count as said anew.
            sent = [i for i in sent if i.marker >= stored[0].marker]
            originals = (item.message for item in sorted(sent, key=lambda item: item.marker))
            history = [{"role": each["role"], "content": each["content"]} for each in originals]
            person.add(session, *history, self.new_message(account, session), history=True)

    def statements(self, account):
        self.embed()
        listed = ok(self.client.get(f"/v1/users/{account.name}/profile"))["statements"]
        if returned := account.removed_statements & {each["text"] for each in listed}:
            raise Leak(f"in the profile {returned}")
        return listed

    def remove_statement(self, account, person, _):
        for statement in self.statements(account)[:1]:
            person.erase(f"profile/{statement['id']}")
            account.removed_statements.add(statement["text"])

    def reimport(self, account, person, _):
        """Imports the last export, and makes the next."""
        if account.export:
            (path := self.folder / "export.jsonl").write_text(account.export)
            user, memory = UserRef("default", account.name), self.memory
            Import(memory.database, memory.conversations, user, read_conversations(path)).run()
        account.export = self.client.get(f"{person.root}/export").text

    def back_up_or_restore(self, *_):
        path = self.folder / "backup.db"
        if self.backed_up is None:
            back_up(self.memory.database, path)
            self.backed_up = deepcopy([account.kept for account in self.accounts])
            return
        self.memory.close()
        restore(self.settings, path, replace=True)
        self.memory = self.app.state.memory = Memory(self.settings)
        for account, kept in zip(self.accounts, self.backed_up, strict=True):
            served = self.client.get(f"/v1/users/{account.name}/export").text
            # A fact that was promoted since is back in its session, and may have left with that.
            promoted = [i for i in kept if i not in account.kept and i.marker not in served]
            account.kept = [i for i in kept if i.marker not in account.gone and i not in promoted]
            account.erased = [item for item in account.erased if item in kept]
            account.unanswered, account.export = [], ""
            self.check(account, served)
            if account.removed_statements:
                self.statements(account)
        path.unlink()
        self.backed_up = None

    def embed(self, *_):
        while any(job.step() for job in self.memory.jobs):
            pass

    def restart(self, *_):
        self.memory.close()
        self.memory = self.app.state.memory = Memory(self.settings)

    def scrub(self, *_):
        self.memory.erasures.scrubber.scrub_now()
        kept = {marker for account in self.accounts for marker in account.markers}
        gone = {marker for account in self.accounts for marker in account.gone}
        found = on_disk(self.memory, *kept, *gone)
        if found & gone:
            raise Leak(f"on disk {found & gone}")
        assert found == kept
        for account in self.accounts:
            profile = str(self.statements(account))
            self.check(account, profile + Person(self.client, account.name).everything())


@pytest.fixture
def logs():
    with redirect_stderr(io.StringIO()) as stream:
        configure_logging("debug")
    yield stream
    configure_logging("warning")


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_what_is_erased_is_nowhere_and_what_is_kept_is_found(settings, seed, logs):
    History(settings, seed).run()
    assert "scrubbed" in logs.getvalue()
    assert not MARKER.search(logs.getvalue())


def without(kind):
    return transaction, "DERIVED", [each for each in derived.DERIVED if each is not kind]


# For each: the few rules that can show its absence quickly, and the patches that remove it.
PURGE_STEPS = {
    "summaries": ("add summarise erase_message", without(derived.SUMMARIES)),
    "snippets": ("ask erase_message", without(derived.SNIPPETS)),
    "shown facts": ("pin ask erase_fact", (facts, "note_shown", lambda *_: None)),
    "thinking": (
        "ask erase_message",
        (transaction, "strip_thinking", lambda message: (message, 0)),
    ),
    "late replies": (
        "ask answer redact",
        (WriteGuards, "strip_if_tainted", lambda *arguments: arguments[-1]),
    ),
    "restored redactions": (
        "pin redact back_up_or_restore",
        (replay, "repeat_redactions", lambda *_: None),
    ),
    "removed statements": (
        "add remove_statement back_up_or_restore",
        (transaction.Erasure, "rows", transaction.Erasure.delete),
    ),
    "scrubbing": (
        "add erase_message",
        *((each, "run", lambda *_: ()) for each in (SqliteScrub, PostgresScrub)),
    ),
}


@pytest.mark.parametrize("step", PURGE_STEPS)
def test_a_history_finds_the_leak_when_a_purge_step_is_removed(settings, monkeypatch, step):
    rules, *patches = PURGE_STEPS[step]
    for patch in patches:
        monkeypatch.setattr(*patch)
    with pytest.raises(Leak):
        for seed in range(2, 22):
            history = History(settings, seed)
            del history.accounts[1:]
            history.run(dict.fromkeys(rules.split(), 1), steps=20)
