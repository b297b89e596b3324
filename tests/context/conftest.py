import pytest

from tests.context.chats import Chat


@pytest.fixture
def chat(memory, user):
    return lambda session="s", **options: Chat(memory, user, session, **options)
