import re
from datetime import timedelta

import pytest

from memsvc import clock
from memsvc.context.session import history
from memsvc.errors import InvalidInput
from tests.context.chats import TOOLS, blocks, edit, prose, said, sent, small_talk

OPENING = said("user", "My order number is ZX-48213. Never call me before noon.", id="first")


@pytest.mark.parametrize(
    ("strategy", "facts", "summary", "snippets"),
    [
        ("full", False, False, False),
        ("window", False, False, False),
        ("pinned", True, False, False),
        ("summary", True, True, False),
        ("retrieval", True, True, True),
    ],
)
def test_each_strategy_has_its_parts(chat, strategy, facts, summary, snippets):
    app = chat(budget_tokens=3_000, strategy=strategy)
    app.add(OPENING, said("assistant", "Noted."), *small_talk(120))
    context = app.context(said("user", "What was my order number?", id="last"))

    parts = context.parts
    assert (bool(parts.facts), bool(parts.summary), bool(parts.snippets)) == (
        facts,
        summary,
        snippets,
    )
    assert ("ZX-48213" in sent(context)) == facts
    assert "system" not in context.request
    assert parts.recent[-1] == "last" and len(parts.recent) >= 6
    assert edit(context, "summarised" if summary else "dropped").count == 123 - len(parts.recent)
    counts = context.tokens.model_dump()
    assert counts.pop("total") == sum(counts.values())
    assert bool(context.warnings) == (strategy == "full")


def test_a_short_session_is_sent_as_it_is(chat):
    context = chat(system="Be kind.", cache_ttl="off", strategy="window").context(*small_talk(3))
    assert context.request == {
        "system": "Be kind.",
        "messages": [
            said(m["role"], [{"type": "text", "text": m["content"]}]) for m in small_talk(3)
        ],
    }
    assert context.edits == context.warnings == []


def test_the_prefix_changes_only_at_rare_rewrites_and_the_cache_keeps_hitting(chat):
    app = chat(budget_tokens=6_000, k=2)
    for turn in range(60):
        app.ask(f"{prose(20, turn)}", answer=prose(30, -turn))

    rewrites = [turn for turn, context in enumerate(app.contexts) if context.rewrite]
    assert 1 <= len(rewrites) <= 4
    bills = app.provider.messages.bills
    for turn in range(15, 60):
        before, now = app.contexts[turn - 1 : turn + 1]
        stable = [block for block in blocks(before) if "<past_messages>" not in block["text"]]
        assert (blocks(now)[: len(stable)] == stable) == (turn not in rewrites)
        if not {turn, turn - 1} & set(rewrites) and bills[turn - 1].read:
            assert bills[turn].read == bills[turn - 1].read + bills[turn - 1].written


def test_a_larger_budget_or_another_strategy_brings_messages_back(chat):
    app = chat()
    app.add(*small_talk(101))
    assert len(app.context(budget_tokens=2_000).parts.recent) < 20
    assert len(app.context(budget_tokens=50_000).parts.recent) == 101


def test_going_back_before_the_window_reopens_it(chat):
    app = chat(budget_tokens=2_000)
    app.add(OPENING, said("assistant", "Noted.", id="second"), *small_talk(101))
    assert app.context().parts.summary
    context = app.context(said("user", "Start again.", id="third"), after="second")
    assert context.parts.recent == ["first", "second", "third"]
    assert context.parts.summary is None and not context.parts.snippets


def test_going_back_to_a_paste_that_was_cut_sends_it_whole(chat):
    app = chat(budget_tokens=6_000, k=0)
    paste = prose(1_700)
    app.step(said("user", paste, id="paste"))
    assert edit(app.ask(prose(1_000, 1)), "cut").messages == ["paste"]
    assert paste in sent(app.context(after="paste"))


def test_a_pause_moves_the_window_before_half_the_budget(chat):
    app = chat(budget_tokens=12_000)
    then = (clock.now() - timedelta(days=2)).isoformat()
    app.add(*(message | {"created_at": then} for message in small_talk(90)))
    assert app.context(said("user", prose(10))).rewrite == "pause"


def test_a_summary_that_the_app_asked_for_is_used_once_it_exists(chat, client):
    app = chat()
    app.add(*small_talk(30))
    assert client.post("/v1/users/aiko/sessions/s/summaries").is_success
    assert app.ask("And now?").rewrite == "manual"
    later = app.ask("And then?")
    assert later.parts.summary and later.rewrite is None


def test_only_the_end_of_a_long_session_is_read(chat, monkeypatch):
    app = chat(budget_tokens=2_000, strategy="window")
    app.add(*small_talk(1_501, words=5))
    read, parse = [], history.read_message
    monkeypatch.setattr(history, "read_message", lambda *row: read.append(1) or parse(*row))
    context = app.context()
    assert 0 < len(read) < 300
    assert edit(context, "dropped").count + len(context.parts.recent) == 1_501


def test_the_newest_words_are_whole_and_an_older_paste_is_cut(chat):
    app = chat(budget_tokens=6_000, k=0)
    paste = f"BEGIN {prose(1_700)} END"
    assert paste in sent(app.ask(paste))
    second = f"BEGIN {prose(1_700, 1)} END"
    context = app.ask(second)
    assert second in sent(context) and paste not in sent(context)


@pytest.mark.parametrize(
    ("field", "culprit"),
    [
        ({"system": prose(2_000)}, "the system prompt"),
        ({"tools": [TOOLS[0] | {"description": prose(2_000)}]}, "the tools"),
        ({"words": prose(2_000)}, "the user's newest message"),
    ],
)
def test_what_cannot_fit_is_named_and_nothing_is_stored(chat, client, field, culprit):
    options = {"words": "Hello"} | field
    with pytest.raises(InvalidInput, match=rf"budget_tokens: .*sent: {re.escape(culprit)} \d+"):
        chat(budget_tokens=1_000).context(said("user", options.pop("words")), **options)
    assert client.get("/v1/users/aiko/sessions/s/messages").json()["messages"] == []


def test_a_budget_that_holds_just_the_newest_words_is_enough(chat):
    app = chat()
    question = said("user", prose(100))
    needed = chat("other").context(question, k=0).tokens.total
    app.add(OPENING, said("assistant", "Noted."), *small_talk(40))
    assert len(app.context(question, budget_tokens=needed).parts.recent) == 1


def test_reported_usage_corrects_the_estimate_and_the_budget_holds(chat):
    app = chat(budget_tokens=4_000, strategy="full")
    app.add(*small_talk(40))
    estimate = app.context(said("user", "Go on."), dry_run=True).tokens.total
    usage = {"input_tokens": 10, "cache_read_input_tokens": 3 * estimate - 10}
    assert len(app.ask("Go on.", usage=usage).parts.recent) == 41
    context = app.ask("And on.")
    assert len(context.parts.recent) < 41 and context.tokens.total > 3_500


def test_tokens_that_the_app_adds_itself_are_counted_once_reported(chat):
    app = chat(k=0)
    app.ask("Hello", usage={"input_tokens": 2_000})
    assert 2_000 < app.ask("Again").tokens.total < 2_200


def test_an_absurd_usage_refuses_no_call(chat):
    app = chat(budget_tokens=2_000, k=0)
    app.ask("Hello", usage={"input_tokens": 10**30})
    assert prose(500) in sent(app.ask(prose(500)))


def test_a_picture_with_the_question_outlasts_the_history(chat):
    picture = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    app = chat(budget_tokens=5_400, k=0)
    app.add(*small_talk(8, words=200))
    context = app.context(said("user", [picture, {"type": "text", "text": "What is it?"}]))
    assert blocks(context, "image")
    assert not blocks(smaller := app.context(budget_tokens=2_000), "image") and smaller.warnings


def test_a_usage_of_uncached_tokens_alone_is_not_believed(chat):
    app = chat(strategy="full")
    app.add(*small_talk(40))
    before = app.ask("Go on.", usage={"input_tokens": 3})
    assert app.ask("And on.").tokens.total > before.tokens.total
