import json
from datetime import timedelta

import pytest

from memsvc import clock
from memsvc.settings import Settings
from tests.erasure.helpers import ok, said
from tests.profile.test_removal import ASTHMA, JOB, remove
from tests.standins import Failure

MISSED = "Somebody else holds the torch."


def answer(missed=(), changes=()):
    """Points at sentences by their text. Anything else is given as it is."""

    def reply(body):
        lines = map(json.loads, body["messages"][-1]["content"].splitlines())
        numbers = {line["text"]: line["sentence"] for line in lines}
        added = [{"sentence": numbers.get(each, each), "kind": "work"} for each in missed]
        pairs = [{"earlier": numbers.get(a, a), "later": numbers.get(b, b)} for a, b in changes]
        return json.dumps({"missed": added, "changes": pairs})

    return reply


@pytest.fixture
def provider(provider):
    provider.default = answer()
    return provider


@pytest.fixture
def settings(installation, provider, request):
    url = f"{provider.url}/v1" if getattr(request, "param", None) == "openai" else None
    return Settings(**installation.settings, summary_model="claude-haiku-5-5", summary_url=url)


@pytest.fixture
def review(settle, monkeypatch):
    def after(seconds=31):
        settle()
        later = clock.now() + timedelta(seconds=seconds)
        monkeypatch.setattr(clock, "now", lambda: later)
        settle()

    return after


@pytest.mark.parametrize("settings", ["anthropic", "openai"], indirect=True)
def test_it_adds_a_missed_statement_and_links_what_it_changed(aiko, provider, review):
    aiko.says(9, JOB)
    aiko.says(0, MISSED)
    aiko.says(0, "Thanks a lot.")
    assert (aiko.texts(), provider.requests) == ([JOB], [])
    provider.script(answer([MISSED], [(JOB, MISSED)]))
    review()
    new, old = aiko.profile()
    assert (new["text"], new["kind"], old["changed_by"]) == (MISSED, "work", [new["id"]])
    request = aiko.request("Any advice for me?")
    assert (request.count(JOB), request.count(MISSED), len(provider.requests)) == (1, 1, 1)
    remove(aiko, MISSED)
    assert aiko.texts() == [JOB]


def test_a_doubtful_sentence_becomes_a_statement_in_place(aiko, provider, review, monkeypatch):
    monkeypatch.setattr("memsvc.profile.finding._STATEMENT", 100)
    aiko.says(0, JOB)
    assert aiko.texts() == []
    provider.script(answer([JOB]))
    review()
    assert aiko.texts() == [JOB]
    assert aiko.request("Any advice on my work as a welder?").count(JOB) == 1


def test_bad_answers_change_nothing(aiko, provider, review):
    aiko.says(9, ASTHMA)
    aiko.says(0, JOB)
    before = aiko.profile()
    backwards = [(JOB, ASTHMA), (JOB, JOB), (MISSED, JOB), (ASTHMA, 99), (-1, JOB)]
    for bad in (answer([0, -1, 99, ASTHMA], backwards), answer(["I am a pilot."]), "No idea."):
        provider.script(bad)
        aiko.says(0, MISSED)
        review()
        assert aiko.profile() == before
    review(3_600)
    assert len(provider.requests) == 3


def test_only_recent_words_that_may_be_remembered_are_sent(aiko, provider, review):
    aiko.says(9, ASTHMA, JOB, "The bus was late.")
    review()
    assert provider.requests == []
    aiko.says(0, "I live in Leeds.", session="secret")
    aiko.says(0, "I am vegan.", "My password is hunter2!x9", "What is a quasar?", MISSED)
    for last in ("I have two cats.", "Never mind."):
        aiko.add("edited", said("hi", "Hi."), said(last[0], last), history=True)
        aiko.add("edited", {"role": "assistant", "content": "Noted."})
    aiko.settle()
    ok(aiko.client.put(f"{aiko.root}/sessions/secret", json={"private": True}))
    remove(aiko, ASTHMA)
    remove(aiko, "I am vegan.")
    review()
    (sent,) = (each["messages"][-1]["content"] for each in provider.requests)
    assert MISSED in sent and JOB in sent
    unsent = ("asthma", "bus", "Leeds", "vegan", "hunter2", "quasar", "cats", "Noted")
    assert [word for word in unsent if word in sent] == []


def test_an_erasure_in_flight_discards_the_answer(aiko, provider, review):
    def erase_and_answer(body):
        aiko.erase("sessions/day-9")
        return answer([MISSED], [(JOB, MISSED)])(body)

    aiko.says(9, JOB)
    aiko.says(0, MISSED)
    provider.script(erase_and_answer)
    review()
    assert aiko.texts() == []
    review()
    assert [JOB in str(each) for each in provider.requests] == [True, False]


def test_an_outage_delays_only_the_review(aiko, provider, review):
    provider.script(Failure(529), answer([MISSED]))
    aiko.says(0, MISSED)
    review()
    aiko.says(0, ASTHMA)
    review()
    assert (aiko.texts(), len(provider.requests)) == ([ASTHMA], 1)
    review(300)
    assert aiko.texts() == [ASTHMA, MISSED]
