"""Replaces a phrase with a mark, and keeps the rest of its message or fact.

The tombstones say which characters of which strings went. From them a restore repeats the
redaction without knowing the phrase.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import groupby

from sqlalchemy import bindparam

from memsvc.access.authority import check_removal
from memsvc.erasure.derived import SUMMARIES
from memsvc.erasure.facts import VERSIONS, note_shown
from memsvc.erasure.phrases.matching import MARK, Phrase
from memsvc.erasure.phrases.search import read_messages
from memsvc.erasure.phrases.strings import map_strings
from memsvc.erasure.tombstones import Marks
from memsvc.erasure.transaction import MESSAGE_NAMES, SESSIONS, Erasure, Rewrite
from memsvc.errors import InvalidInput
from memsvc.llm.reading import strip_body
from memsvc.llm.tokens import estimate_text
from memsvc.store.expressions import among
from memsvc.store.messages import StoredMessage
from memsvc.store.scope import AnyRow, update_own
from memsvc.store.tables.conversations import messages
from memsvc.store.tables.facts import facts
from memsvc.store.tables.summaries import summaries

Redact = Callable[[int, str], str]
"""Takes the mark of a string's owner and the string, and returns what is left of it."""

_NO_HASHES = [0, [], []]
_SET_VALUE = update_own(facts).where(facts.c.id == bindparam("version"))


def redact_phrase(marks: Marks, phrase: Phrase, tombstones: set[int], owner: int, text: str) -> str:
    """With its first three arguments, a `Redact` that adds to `tombstones`."""
    places = {at for span in phrase.spans(text) for at in range(*span)}
    if places:
        # One tombstone names the string, and one more each of its characters that went.
        tombstones.add(string := marks.string(owner, text))
        tombstones.update(string ^ (at + 1) for at in places)
    return _without(text, places)


def _redact_marked(marks: Marks, tombstones: set[int], owner: int, text: str) -> str:
    """Repeats each redaction that the string has been through."""
    while (string := marks.string(owner, text)) in tombstones:
        text = _without(text, {at for at in range(len(text)) if string ^ (at + 1) in tombstones})
    return text


def _without(text: str, places: Collection[int]) -> str:
    if not places:
        return text
    runs = groupby(enumerate(text), lambda pair: pair[0] in places)
    return "".join(MARK if gone else "".join(each for _, each in run) for gone, run in runs)


def redact_message(message: StoredMessage, owner: int, redact: Redact) -> Rewrite | None:
    """None if nothing valid would be left. Thinking is signed as a whole, so it always goes."""
    body, thinking_blocks = strip_body(message.format, message.body)
    try:
        body = body and map_strings(body, lambda text, _: redact(owner, text))
        return Rewrite.of(message, body, thinking_blocks) if body else None
    except InvalidInput:
        return None


def redact_versions(erasure: Erasure, versions: Sequence[AnyRow], redact: Redact) -> None:
    """The rows need a `value`."""
    values = ((row, redact(erasure.marks.redacted("fact"), row.value)) for row in versions)
    changed = {row: value for row, value in values if value != row.value}
    for row in changed:
        check_removal(erasure.scope.user, row.origin)
    note_shown(erasure, list(changed))
    erasure.counts["redacted_facts"] += len(changed)
    for row, value in changed.items():
        hashes = _NO_HASHES if row.message_id else None
        new = {"value": value, "tokens": estimate_text(value), "marks": hashes}
        erasure.scope.run(_SET_VALUE, version=row.id, **new)


def repeat_redactions(erasure: Erasure, tombstones: set[int]) -> None:
    scope, marks = erasure.scope, erasure.marks
    redact = partial(_redact_marked, marks, tombstones)
    redact_versions(erasure, scope.run(VERSIONS.add_columns(facts.c.value)).all(), redact)
    for session_id, name in scope.run(SESSIONS).all():
        if marks.redacted("summaries", name) in tombstones:
            erasure.delete(SUMMARIES, summaries.c.session_id == session_id)
    owners = {
        each.id: owner
        for each in scope.run(MESSAGE_NAMES)
        if (owner := marks.redacted("message", each.session, each.public_id)) in tombstones
    }
    rewrites = {
        message.id: rewrite
        for _, message in read_messages(scope, list(owners))
        if (rewrite := redact_message(message, owners[message.id], redact))
    }
    erasure.messages(among(messages.c.id, owners.keys() - rewrites))
    erasure.rewrite(list(rewrites.values()))
