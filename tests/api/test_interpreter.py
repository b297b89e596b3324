import threading

import pytest

from memsvc import interpreter as module


@pytest.fixture
def interpreter():
    return module.Interpreter()


def start_another(interpreter):
    has_run = threading.Event()
    threading.Thread(target=interpreter.holding()(has_run.set), daemon=True).start()
    return has_run


def test_another_thread_runs_only_while_the_holder_waits(interpreter, monkeypatch):
    monkeypatch.setattr(module, "_SLICE_SECONDS", 60)
    with interpreter.holding():
        first = start_another(interpreter)
        assert not first.wait(0.05)
        with interpreter.waiting():
            assert first.wait(10)
        second = start_another(interpreter)
        assert not second.wait(0.05)
    assert second.wait(10)


def test_a_holder_that_blocks_holds_up_nobody(interpreter):
    with interpreter.holding():
        assert start_another(interpreter).wait(10)


def test_a_wait_outside_a_request_does_not_take_the_interpreter(interpreter, monkeypatch):
    monkeypatch.setattr(module, "_SLICE_SECONDS", 60)
    with interpreter.waiting():
        pass
    assert start_another(interpreter).wait(10)
