"""Files that hold more of a conversation than its session ever did."""

from memsvc import clock
from memsvc.importing.importer import Import
from memsvc.importing.reading import read_conversations
from tests.conversations.helpers import Session, chat
from tests.importing.samples import lines
from tests.importing.test_chat_apps import step


def test_what_followed_an_erasure_is_imported_after_another(client, memory, user, tmp_path):
    session, other = Session(client, "cc"), Session(client, "other")
    session.send(chat("I have gout."))
    other.send(chat("Trains?"))
    client.delete(session.url).raise_for_status()
    later = step("2", "user", "Said afterwards", timestamp=clock.now().isoformat())
    client.delete(other.url).raise_for_status()
    path = tmp_path / "transcript.jsonl"
    path.write_text(lines(step("1", "user", "I have gout."), later))
    Import(memory.database, memory.conversations, user, read_conversations(path)).run()
    assert session.listed() == ["Said afterwards"]
