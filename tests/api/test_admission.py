import asyncio

from memsvc.api import admission
from memsvc.api.admission import Admission
from memsvc.machine import CORES

CROWD = CORES + 5


def entered_while_all_hang(routes):
    """The numbers of the requests that got in, of those that came in this order."""

    async def run():
        gate, entered, never = Admission(), [], asyncio.Event()

        async def request(number, route):
            async with gate.turn(route):
                entered.append(number)
                await never.wait()

        tasks = [asyncio.create_task(request(*each)) for each in enumerate(routes)]
        # Counted in rounds of the loop, since a busy machine may run none in any given time.
        for _ in range(100):
            await asyncio.sleep(0)
        for task in tasks:
            task.cancel()
        return list(entered)

    return asyncio.run(run())


def test_a_crowd_on_one_route_queues_and_holds_up_no_other(monkeypatch):
    monkeypatch.setattr(admission, "_TURN_SECONDS", 3_600)
    *first, other = entered_while_all_hang(["context"] * CROWD + ["add"])
    assert other == CROWD
    assert first == list(range(len(first)))
    assert 0 < len(first) < CROWD


def test_slow_requests_give_up_their_places(monkeypatch):
    monkeypatch.setattr(admission, "_TURN_SECONDS", 0)
    assert entered_while_all_hang(["context"] * CROWD) == list(range(CROWD))
