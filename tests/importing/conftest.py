import json

import pytest

from memsvc.export.lines import export
from memsvc.importing.importer import Import
from memsvc.importing.reading import ReadOptions, read_conversations


@pytest.fixture
def save(tmp_path):
    def write(content, name="chats.json"):
        if not isinstance(content, str | bytes):
            content = json.dumps(content, indent=1, ensure_ascii=False)
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read():
    """A file's messages as (session, role, content, date), and how many it skipped for what."""

    def run(path, encoding="utf-8", **options):
        reading = read_conversations(path, encoding, ReadOptions(**options))
        rows = [
            (chat.session, entry.body["role"], entry.body["content"], entry.envelope.created_at)
            for chat in reading
            for entry in chat.messages
        ]
        return rows, {skip.reason: skip.count for skip in reading.report.skipped}

    return run


@pytest.fixture
def bring(memory, user, save):
    """Imports content, and gives the report."""

    def run(content, name="chats.jsonl", into=user, **options):
        reading = read_conversations(save(content, name))
        return Import(memory.database, memory.conversations, into, reading, **options).run()

    return run


@pytest.fixture
def stored(memory, user):
    """The contents of the user's messages, by session."""

    def run():
        sessions = {}
        for line in b"".join(export(memory.database, user, only_messages=True)).splitlines():
            record = json.loads(line)
            sessions.setdefault(record["session"], []).append(record["message"]["content"])
        return sessions

    return run
