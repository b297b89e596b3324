import json
from datetime import timedelta

import pytest
from prometheus_client import REGISTRY

from memsvc import clock
from memsvc.settings import Settings
from memsvc.store.database import Database
from memsvc.summaries import drafts
from memsvc.summaries.service import Summaries
from tests.standins import Failure, Reply, Stall, text

MODEL = "claude-haiku-5-5"
EMPTY = {"decisions": [], "constraints": [], "open_questions": [], "exact_values": [], "facts": []}


def answer(goal="Buy a cello", **sections):
    return json.dumps(EMPTY | {"goal": [goal]} | sections)


@pytest.fixture(autouse=True)
def provider(provider):
    provider.default = answer()
    return provider


@pytest.fixture
def settings(installation):
    return Settings(**installation.settings, summary_model=MODEL)


@pytest.fixture
def work(memory):
    def run():
        while memory.summaries.jobs[0].step():
            pass

    return run


@pytest.fixture
def wait(monkeypatch):
    """Moves the clock on."""

    def by(seconds):
        later = clock.now() + timedelta(seconds=seconds)
        monkeypatch.setattr(clock, "now", lambda: later)

    return by


@pytest.fixture
def drafted(chat):
    """The id of the first message of a session whose draft waits for Claude."""
    first = chat.say("I want a cello. Our budget is $5,000. My teacher lives in Nara.")
    chat.ramble(60)
    assert chat.context()["parts"]["summary"]["model"] == "extractive"
    return first


def counted(name, **labels):
    return REGISTRY.get_sample_value(f"{name}_total", labels) or 0


def test_claude_rewrites_the_draft_after_the_context_has_returned(chat, provider, drafted, work):
    assert provider.requests == [] and chat.summaries()[0]["pending"]
    spent = counted("memsvc_summary_tokens", model=MODEL, direction="input")
    work()
    (request,) = provider.requests
    assert request["output_config"]["format"]["type"] == "json_schema"
    assert "cello" in request["messages"][0]["content"] and "cello" not in request["system"]
    (summary,) = chat.summaries()
    assert (summary["model"], summary["pending"], summary["sources"][0]) == (MODEL, False, drafted)
    now_spent = counted("memsvc_summary_tokens", model=MODEL, direction="input")
    assert now_spent - spent == summary["input_tokens"] > 0
    chat.add({"role": "assistant", "content": "Go on."})
    assert "Buy a cello" in chat.context()["parts"]["summary"]["text"]


def test_a_tool_loop_keeps_the_summary_that_it_began_with(chat, drafted, work):
    work()
    chat.add(
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "t", "name": "f", "input": {}}],
        }
    )
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t"}]}
    assert chat.context(messages=[result])["parts"]["summary"]["model"] == "extractive"


def test_summarising_now_waits_for_claude_and_uses_the_apps_prompt(chat, admin, provider):
    admin.put("/v1/admin/policy", json={"summaries": {"prompt": "Keep {every} instrument."}})
    chat.say("I want a cello.")
    assert chat.summarise()["summaries"][0]["model"] == MODEL
    assert "Keep {every} instrument." in provider.requests[0]["system"]


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        (Failure(429), "http_429"),
        (Failure(529), "http_529"),
        (Stall(), "timeout"),
        (Reply([], stop_reason="refusal"), "refusal"),
        (Reply([text('{"goal": ["Bu')], stop_reason="max_tokens"), "max_tokens"),
        ("Here you are!", "bad_json"),
        ('{"goal": 3}', "bad_json"),
    ],
)
def test_a_failure_warns_and_is_retried_later(
    chat, memory, provider, drafted, work, wait, monkeypatch, failure, reason
):
    with monkeypatch.context() as patch:
        # Set on the client, since it is kept, and the retry must not have to hurry too.
        client = memory.summaries.jobs[0]._model._client
        patch.setattr(client, "timeout", 0.2 if reason == "timeout" else 60)
        wait(0)
        failures = counted("memsvc_summary_failures", reason=reason)
        provider.script(failure)
        work()
    context = chat.context()
    assert reason in context["warnings"][0] and "cello" in context["parts"]["summary"]["text"]
    assert counted("memsvc_summary_failures", reason=reason) == failures + 1
    assert chat.summaries()[0]["pending"]
    wait(3)
    work()
    assert chat.summaries()[0]["model"] == MODEL and chat.context()["warnings"] == []


def test_waits_double_and_obey_retry_after(provider, drafted, work, wait):
    provider.script(Failure(529), Failure(529), Failure(429, headers={"retry-after": 100}))
    calls = []
    for seconds in (0, 1, 1, 2, 2, 99, 1):
        wait(seconds)
        work()
        calls.append(len(provider.requests))
    assert calls == [1, 1, 2, 2, 3, 3, 4]


def test_a_summary_in_flight_is_dropped_when_a_source_is_erased(chat, provider, drafted, work):
    def erase_meanwhile(body):
        chat.erase(drafted)
        return answer(facts=[{"message": 1, "kind": "value", "quote": "My teacher lives in Nara."}])

    provider.script(erase_meanwhile)
    work()
    assert chat.summaries() == [] and chat.facts() == []


def test_nothing_expired_is_sent(admin, provider, drafted, work, wait):
    admin.put("/v1/admin/policy", json={"retention": {"message_days": 1}})
    wait(2 * 24 * 60 * 60)
    work()
    assert provider.requests == []


def test_only_what_the_source_bears_out_is_pinned(chat, provider):
    chat.say("My teacher lives in Nara.", "Practise scales daily.")
    chat.say("Here is the leaflet:\nBows stay in their cases.")
    quotes = [
        (1, "value", "My teacher lives in Nara."),
        (1, "value", "My teacher lives in Osaka."),
        (2, "constraint", "Practise scales daily."),
        (3, "constraint", "Bows stay in their cases."),
        (9, "value", "Nara"),
    ]
    facts = [dict(zip(("message", "kind", "quote"), each, strict=True)) for each in quotes]
    provider.script(answer(facts=facts, exact_values=["Teacher: Nara", "Fee: $90"]))
    assert chat.summarise()["summaries"][0]["sections"]["exact_values"] == ["Teacher: Nara"]
    assert [(each["value"], each["origin"]) for each in chat.facts()] == [(quotes[0][2], "model")]


def test_claude_cannot_bring_back_a_removed_fact(chat, provider):
    chat.say("Our budget is $5,000.")
    chat.client.delete(f"{chat.user_url}/facts/{chat.facts()[0]['key']}")
    quote = {"message": 1, "kind": "value", "quote": "budget is $5,000"}
    provider.script(answer(facts=[quote], exact_values=["Budget: $5,000"]))
    assert "$5,000" not in chat.summarise()["summaries"][0]["text"]
    assert chat.facts() == []


def test_a_rollup_loses_a_value_that_claude_invented(chat, provider):
    provider.default = answer(
        decisions=["Spend $5,000", "The budget is $9,000", "The budget is $6,000"]
    )
    chat.say("Our budget is $5,000.")
    chat.summarise()
    chat.say("Actually, the budget is $6,000.")
    rollup = chat.summarise()["summaries"][-1]
    assert (rollup["level"], rollup["model"]) == ("rollup", MODEL)
    assert rollup["sections"]["decisions"] == ["Spend $5,000", "The budget is $6,000"]


def test_a_backlog_and_a_huge_message_are_sent_in_parts(chat, memory, provider, work, monkeypatch):
    monkeypatch.setattr(drafts, "RANGE_TOKENS", 3_000)
    monkeypatch.setattr(memory.summaries.jobs[0]._model, "input_tokens", 6_000)
    chat.say("lorem ipsum " * 5_000 + "the very end")
    chat.ramble(100)
    chat.context()
    work()
    sent = [request["messages"][0]["content"] for request in provider.requests]
    assert max(map(len, sent)) < 25_000 and "the very end" in "".join(sent)
    *ranges, rollup = chat.summaries()
    assert {each["model"] for each in [*ranges, rollup]} == {MODEL}
    assert rollup["sources"] == [each["id"] for each in ranges]


def test_two_processes_do_not_both_pay_for_a_summary(settings, provider, drafted, work):
    database = Database(settings)
    other = Summaries(database, settings).jobs[0]
    provider.script(lambda body: answer(f"The other worked: {other.step()}"))
    work()
    database.close()
    assert len(provider.requests) == 1


class TestACompatibleServer:
    @pytest.fixture
    def settings(self, installation, provider):
        url = f"{provider.url}/v1"
        return Settings(
            **installation.settings, summary_model="small", summary_url=url, summary_key="k"
        )

    def test_it_adds_to_the_draft_and_neither_drops_nor_invents(
        self, chat, provider, drafted, work
    ):
        draft = chat.summaries()[0]["sections"]
        lines = ["The cello teacher is in Nara", "The teacher is in Osaka", "Allergic to nuts"]
        made_up = answer(
            "Budget: $9,000", decisions=[*lines, "先生は大阪にいる", "Wants 7777 cellos"]
        )
        provider.default = f"<think>{{}}</think>Sure!\n```json\n{made_up}\n```"
        work()
        (summary,) = chat.summaries()
        assert summary["model"] == "small" and "$5,000" in summary["text"]
        assert summary["sections"] == draft | {"decisions": lines[:1]}
        assert provider.headers[0]["authorization"] == "Bearer k"
        assert all(len(each["messages"][1]["content"]) < 8_000 for each in provider.requests)

    def test_a_server_without_structured_output_is_asked_again(self, chat, provider):
        provider.script(Failure(400))
        chat.say("I want a cello.")
        assert chat.summarise()["summaries"][0]["model"] == "small"
        assert ["response_format" in each for each in provider.requests] == [True, False]

    @pytest.mark.parametrize(("failure", "reason"), [("Hi!", "bad_json"), (Failure(503), "503")])
    def test_a_failure_leaves_the_draft(self, chat, provider, drafted, work, failure, reason):
        provider.script(failure)
        work()
        context = chat.context()
        assert reason in context["warnings"][0] and "cello" in context["parts"]["summary"]["text"]
