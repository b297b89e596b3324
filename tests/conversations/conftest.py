import pytest

from tests.conversations.helpers import Session


@pytest.fixture
def session(client):
    return Session(client)
