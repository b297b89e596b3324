"""A context is planned from a snapshot, so other writes may come before it commits."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from memsvc.context.assembler import Assembler
from memsvc.context.options import ContextRequest
from memsvc.errors import Erased
from tests.context.chats import said, sent, small_talk
from tests.context.test_route import everything

ORDER = said("user", "My order number is ZX-48213.")


@pytest.fixture
def meanwhile(monkeypatch):
    """Runs `action` in another thread after each of the first plans, and counts all plans."""

    def arrange(action, times=1):
        plans, finish = [], Assembler.finish

        def interrupted(assembler, found):
            plans.append(assembler)
            if len(plans) <= times:
                with ThreadPoolExecutor() as pool:
                    pool.submit(action).result(timeout=20)
            return finish(assembler, found)

        monkeypatch.setattr(Assembler, "finish", interrupted)
        return plans

    return arrange


def test_background_work_and_other_sessions_cause_no_second_plan(chat, client, settle, meanwhile):
    app = chat(budget_tokens=2_000)
    app.add(*small_talk(2))
    plans = meanwhile(lambda: (chat("other").add(ORDER), settle()))
    context = app.context(ORDER, *small_talk(101)[1:])
    assert len(plans) == 1
    listed = client.get("/v1/users/aiko/facts", params={"session": "s"}).json()["facts"]
    assert [fact.key for fact in context.parts.facts] == [fact["key"] for fact in listed] != []
    summaries = client.get("/v1/users/aiko/sessions/s/summaries").json()["summaries"]
    assert str(context.parts.summary.id) == summaries[-1]["id"]


@pytest.mark.parametrize(("written_to", "attempts"), [("other", 1), ("s", 2)])
def test_a_first_turn_is_planned_again_only_if_its_session_was_opened_meanwhile(
    chat, meanwhile, written_to, attempts
):
    chat("other").add(ORDER)
    plans = meanwhile(lambda: chat(written_to).add(said("user", "One more thing.")))
    context = chat(k=0).context(said("user", "Hello?"))
    assert len(plans) == attempts == len(context.parts.recent)


def test_a_busy_session_is_planned_again_but_never_starves(chat, meanwhile):
    app = chat()
    app.add(*small_talk(2))
    plans = meanwhile(lambda: app.add(said("user", "One more thing.")), times=3)
    context = app.context(said("user", "Hello?"))
    assert len(plans) == 4 and sent(context).count("One more thing.") == 3


def test_a_user_who_is_erased_meanwhile_stays_erased(chat, memory, user, meanwhile):
    app, turn = chat(), ORDER | {"id": "m1"}
    app.add(turn)
    meanwhile(lambda: memory.erasures.erase_user(user))
    with pytest.raises(Erased):
        app.context(turn)
    assert everything(memory)["users"] == []


def test_a_dry_run_does_not_wait_for_a_writer(chat, memory, user):
    chat().add(*small_talk(100))
    request = ContextRequest(messages=[ORDER], budget_tokens=2_000, dry_run=True)
    with ThreadPoolExecutor() as pool, memory.database.background_write(user):
        assert pool.submit(memory.contexts.assemble, user, "s", request).result(20).parts.summary


def test_a_preview_of_many_new_messages_is_what_storing_them_gives(chat):
    app, new = chat(budget_tokens=2_000, k=0), [ORDER, *small_talk(101)[1:]]
    preview = app.context(*new, dry_run=True)
    assert (
        preview.parts.facts
        and preview.request == app.context(*new).request == app.context().request
    )
