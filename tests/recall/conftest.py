import pytest

from memsvc.conversations.batches import Batch
from memsvc.recall.models import SearchRequest


@pytest.fixture
def say(memory, user):
    """Stores turns that alternate from the user on. A turn is its text, or a message's fields."""

    def store(session, *turns, to=user, after=None, **fields):
        messages = [
            {"role": ("user", "assistant")[number % 2], **fields}
            | ({"content": turn} if isinstance(turn, str) else turn)
            for number, turn in enumerate(turns)
        ]
        memory.conversations.add(to, session, Batch(messages=messages, after=after))

    return store


@pytest.fixture
def find(memory, user):
    """The texts of a search's results."""

    def search(query, of=user, through=memory, **fields):
        reply = through.recall.search(of, SearchRequest(query=query, **fields))
        return [result.text for result in reply.results]

    return search


@pytest.fixture
def small_talk(say):
    say(
        "weather",
        "It has been raining all week here.",
        "That sounds dreary. The forecast is brighter for the weekend.",
        "I might go for a walk by the river then.",
        "Enjoy it, and take an umbrella just in case.",
        created_at="2023-01-10T09:00Z",
    )
    say(
        "雑談",
        "最近は仕事が忙しくて大変です。",
        "お疲れさまです。しっかり休んでくださいね。",
        "週末は映画でも見ようと思います。",
        "いいですね。楽しんでください。",
        created_at="2023-01-11T09:00Z",
    )
