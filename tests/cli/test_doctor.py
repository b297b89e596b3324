import json
import shutil
from collections import namedtuple
from datetime import timedelta

import pytest

from memsvc import clock
from memsvc.doctor import diagnose
from memsvc.settings import Settings
from tests.standins import MODEL, Provider
from tests.support.commands import invoke
from tests.support.databases import POSTGRES_URL
from tests.support.processes import free_port


def faults(settings):
    checks = list(diagnose(settings))
    assert all(bool(check.remedy) == (check.status != "ok") for check in checks)
    return {check.name: check.status for check in checks if check.remedy}


def test_a_sound_installation_passes(installation):
    done = invoke(installation, "doctor", "--json")
    report = json.loads(done.stdout)
    assert (done.exit_code, report["ok"]) == (0, True)
    assert {"store", "model", "disk", "backlog", "retention"} < {
        c["name"] for c in report["checks"]
    }


def test_work_that_nobody_does_is_found(admin, memory, settings, settle, monkeypatch):
    for session in ("kept", "erased"):
        body = {"messages": [{"role": "user", "content": "Hello"}]}
        admin.post(f"/v1/users/aiko/sessions/{session}/messages", json=body)
    admin.put("/v1/admin/policy", json={"retention": {"message_days": 30}})
    assert faults(settings) == {"backlog": "warning", "retention": "warning"}
    settle()
    memory.erasures.expire()
    admin.delete("/v1/users/aiko/sessions/erased")
    assert faults(settings) == {}
    later = clock.now() + timedelta(days=2)
    monkeypatch.setattr(clock, "now", lambda: later)
    assert faults(settings) == {"scrubbing": "failed", "retention": "failed"}


@pytest.mark.skipif(bool(POSTGRES_URL), reason="needs SQLite")
def test_damaged_files_and_a_full_disk_are_all_named(installation, monkeypatch):
    installation.data_dir.mkdir()
    for name in ("memsvc.db", "erasures.log"):
        (installation.data_dir / name).write_bytes(b"rubbish\n" * 1_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1_000))
    done = invoke(installation, "doctor")
    assert done.exit_code == 1
    for advice in ("memsvc restore", "Line 1 ", "Free some space"):
        assert advice in done.stdout


def test_each_upstream_is_asked(installation, monkeypatch):
    with Provider() as provider:
        for name, value in provider.environment.items():
            monkeypatch.setenv(name, value)
        sound = {
            "openai_url": f"{provider.url}/v1",
            "anthropic_url": provider.url,
            "summary_model": MODEL,
        }
        assert faults(Settings(**installation.settings | sound)) == {}
        assert len(provider.headers) == 3
        wrong = {"openai_url": provider.url, "chroma_url": f"http://127.0.0.1:{free_port()}"}
        checks = diagnose(Settings(**installation.settings | wrong))
        remedies = [check.remedy.split()[1] for check in checks if check.status == "failed"]
    assert remedies == ["MEMSVC_OPENAI_URL", "MEMSVC_CHROMA_URL"]
