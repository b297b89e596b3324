import os

import pytest

from tests.support.clients import connect

# Whatever the developer's shell says, no test sends a trace anywhere.
os.environ.update(
    OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING_V2="false", PYDANTIC_AI_NO_BANNER="1"
)


@pytest.fixture
def service(server, user_name):
    """A client, and a user with a pinned fact and an old session."""
    service = connect(server)
    service.pin(user_name, "plan", "Premium")
    service.add(user_name, "old", "I am allergic to peanuts.")
    server.wait_for_jobs(user_name)
    return service


@pytest.fixture
def stored(service, user_name):
    """The role, or else the type, of each message in the session."""

    def kinds(session="chat"):
        bodies = [each.body for each in service.messages(user_name, session)]
        return [body.get("role") or body["type"] for body in bodies]

    return kinds
