import gc
import os
import uuid
from contextlib import closing

import pytest
from fastapi.testclient import TestClient
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from memsvc.api.app import create_app
from memsvc.logs import configure_logging
from memsvc.memory import Memory
from memsvc.settings import Settings
from memsvc.store.scope import UserRef
from tests.standins import Provider
from tests.support.databases import copied_database, fresh_database
from tests.support.processes import ADMIN_KEY, API_KEY, Installation, bearer

hypothesis_settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
hypothesis_settings.load_profile("seeded")

# A developer's own settings must never point a test at a real store.
for name in Settings.model_fields.keys() - {"model_dir"}:
    os.environ.pop(f"MEMSVC_{name.upper()}", None)
configure_logging("warning")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The frameworks that tests import would make every later garbage collection slow."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session")
def migrated(tmp_path_factory):
    """An empty store with its tables, to be copied."""
    with fresh_database() as url:
        template = Installation(tmp_path_factory.mktemp("migrated"), url)
        Memory(Settings(**template.settings)).close()
        yield template


@pytest.fixture
def installation(tmp_path, request, migrated):
    """An empty store, for real commands and servers. `memory` opens the same one."""
    # Without `memory`, it is the test's own first command that migrates.
    if "memory" in request.fixturenames:
        database = copied_database(migrated, tmp_path / "data")
    else:
        database = fresh_database()
    with database as url:
        yield Installation(tmp_path, url)


@pytest.fixture
def settings(installation):
    return Settings(**installation.settings)


@pytest.fixture
def memory(settings):
    """The services, with no background work: a test runs the jobs itself, with `settle`."""
    with closing(Memory(settings)) as memory:
        yield memory


@pytest.fixture
def settle(memory):
    """Runs the jobs until none has work."""

    def run():
        while any([job.step() for job in memory.jobs]):  # noqa: C419 (each job gets its turn)
            pass

    return run


@pytest.fixture
def user():
    return UserRef("default", "aiko")


@pytest.fixture
def client(memory):
    """The API over `memory`, with the app key."""
    with TestClient(create_app(memory), headers=bearer(API_KEY)) as client:
        yield client


@pytest.fixture
def admin(client):
    return TestClient(client.app, headers=bearer(ADMIN_KEY))


@pytest.fixture
def provider(monkeypatch):
    """The stand-in that SDKs find through the environment. It must refuse no request."""
    with Provider() as provider:
        for name, value in provider.environment.items():
            monkeypatch.setenv(name, value)
        yield provider
    assert provider.rejections == []


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A real server that tests share. Each takes a `user_name` of its own."""
    folder = tmp_path_factory.mktemp("server")
    with fresh_database() as url, Installation(folder, url).serve() as server:
        yield server


@pytest.fixture
def user_name():
    return f"user-{uuid.uuid4().hex[:12]}"
