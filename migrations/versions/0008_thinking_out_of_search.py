"""Thinking in `<think>` tags leaves the searched text of the replies that version 0.1 stored

Their bodies, facts and summaries stay. Chunks and snippets shrink to what was said, and a chunk
that shrank is embedded anew in the background. It keeps its keywords, which are only hashes.
"""

import re
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

# A copy of the pattern in memsvc/llm/thinking.py, so that later changes there leave this alone.
_TAGGED = re.compile(
    r"""
    (?P<thought>
        \A\s*<think>.*?(?:</think>|\Z)\s*        # at the start, perhaps cut off
      | \A(?:(?!</?think>).)*+(?<=\n)</think>\s* # the chat template wrote the opening tag
      | <think>(?:(?!</?think>).)*+</think>\s*
    )
    | ```.*?(?:```|\Z) | `[^`\n]*`               # code that only shows the tags
    """,
    re.DOTALL | re.VERBOSE,
)

_REPLIES = "SELECT user_id, id FROM messages WHERE role = 'assistant' AND fingerprint IS NULL AND "
_HAS_TAG = {"sqlite": "instr(text, :tag) > 0", "postgresql": "position(:tag IN text) > 0"}
_READ = sa.text("SELECT text FROM messages WHERE user_id = :user_id AND id = :id")
_REWRITE = sa.text("UPDATE messages SET text = :text WHERE user_id = :user_id AND id = :id")

_MESSAGE = "WHERE user_id = :user_id AND message_id = :id"
# Where an offset ends up, once the text from :first up to :end is cut out.
_MOVED = "{0} = CASE WHEN {0} <= :first THEN {0} WHEN {0} <= :end THEN :first ELSE {0} - :cut END"
_MOVE_SPANS = f"SET {_MOVED.format('start')}, {_MOVED.format('stop')} {_MESSAGE}"
_CUT_OUT = (
    f"DELETE FROM chunks {_MESSAGE} AND start >= :first AND stop <= :end",
    f"""UPDATE chunks SET encoder = 0, stamp = 0, vector = NULL, pieces = NULL
        {_MESSAGE} AND start < :end AND stop > :first""",
    f"UPDATE chunks {_MOVE_SPANS}",
    # Even an emptied snippet stays: it tells an erasure which sessions were shown the reply.
    f"UPDATE shown_snippets {_MOVE_SPANS}",
)


def upgrade() -> None:
    connection = op.get_bind()
    replies = sa.text(_REPLIES + _HAS_TAG[connection.dialect.name])
    for reply in connection.execute(replies, {"tag": b"think>"}).all():
        _remove_thinking(connection, reply._asdict())


def _remove_thinking(connection: sa.Connection, reply: dict[str, Any]) -> None:
    text = connection.execute(_READ, reply).scalar_one().decode()
    thoughts = [found.span() for found in _TAGGED.finditer(text) if found["thought"]]
    # Last first, so that the offsets of the others still hold.
    for first, end in reversed(thoughts):
        text = text[:first] + text[end:]
        span = {"first": first, "end": end, "cut": end - first}
        for statement in _CUT_OUT:
            connection.execute(sa.text(statement), reply | span)
    connection.execute(_REWRITE, reply | {"text": text.encode()})
