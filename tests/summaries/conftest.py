import pytest

from tests.facts.chats import Chat


@pytest.fixture
def chat(client):
    return Chat(client)
