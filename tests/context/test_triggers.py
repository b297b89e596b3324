from datetime import UTC, datetime, timedelta

import pytest

from memsvc.context.session.history import Entry
from memsvc.context.window.triggers import chat_trigger
from memsvc.policy import SummaryPolicy

NOW = datetime(2026, 1, 1, tzinfo=UTC)
BIRDS = "herons wade through shallow rivers hunting frogs and small fish"
TAXES = "quarterly payroll deductions require accountants filing returns with receipts"


def turn(role, tokens=100, text=BIRDS, created_at=NOW):
    body = {"role": role, "content": text, "tool_call_id": "a"}
    return created_at, None, None, "openai", tokens, body


def trigger(exchanges, *newest, fixed_tokens=0, **policy):
    turns = [turn("user"), turn("assistant")] * exchanges + list(newest or [turn("user")])
    window = [Entry(seq, seq, "", *columns) for seq, columns in enumerate(turns)]
    return chat_trigger(
        window,
        {each.seq: each.tokens for each in window},
        input_tokens=fixed_tokens + sum(each.tokens for each in window),
        budget_tokens=10_000,
        now=window[-1].created_at,
        policy=SummaryPolicy(**policy),
    )


CAUSES = [
    ("growth", turn("tool", tokens=2_500)),
    ("growth", turn("user", tokens=2_500)),
    ("pause", turn("user", created_at=NOW + timedelta(hours=2))),
    ("topic", turn("user", text="On a different note, how do taxes work?")),
    ("topic", turn("user", text="話は変わりますが、税金について。")),
]


def test_half_the_budget_is_the_usual_trigger():
    assert (trigger(24), trigger(25)) == (None, "budget")
    assert trigger(25, trigger_share=0.8) is None


@pytest.mark.parametrize(("cause", "newest"), CAUSES)
def test_the_other_triggers_come_sooner_but_only_with_a_batch_to_fold(cause, newest):
    assert trigger(10, newest) == cause
    assert trigger(5, newest) is None


def test_new_words_are_a_new_topic_once_they_last():
    turns = [turn("user", text=TAXES), turn("assistant", text=TAXES), turn("user", text=TAXES)]
    assert trigger(18, *turns) == "topic"
    assert trigger(18, turns[0]) is None


def test_a_large_system_prompt_does_not_make_every_turn_a_rewrite():
    assert trigger(8, fixed_tokens=5_000) is None


def test_a_slow_tool_is_no_pause():
    assert trigger(10, turn("tool", created_at=NOW + timedelta(hours=2))) is None
