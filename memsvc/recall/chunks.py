"""A message's chunks. They are written with it, so keywords find it at once."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from memsvc.recall.chunking import split
from memsvc.recall.query.patterns import ALWAYS_OR_NEVER, FIRST_PERSON, SECOND_PERSON, TELLS_WHEN
from memsvc.store.messages import StoredMessage
from memsvc.store.scope import Scope
from memsvc.store.tables.chunks import chunks
from memsvc.text.normalising import fold
from memsvc.text.terms import find_terms, hash_terms

# A number, a quotation, a name in mid-sentence or a loanword. A name after a comma is a greeting.
_SPECIFIC = re.compile(r'\d|["“「『]|[a-z] [A-Z][a-z]|[ァ-ヶ]{3}')


class Trait(IntEnum):
    """What a chunk is like, whatever the query. The bits are stored, so they must not change."""

    ASKS = 1
    OF_SPEAKER = 2
    OF_LISTENER = 4
    TELLS_WHEN = 8
    SPECIFIC = 16
    OF_LONG_REPLY = 32
    ALWAYS_OR_NEVER = 64


class NewChunk(NamedTuple):
    """The fields of a chunk that are worked out before its message is stored."""

    speaker: str | None
    start: int
    stop: int
    traits: int
    terms: bytes
    """Their hashes, so that loading an index takes no reading of text."""
    tags: bytes
    """The hashes of the message's metadata."""


def cut_message(text: str, role: str, body: Mapping[str, Any]) -> list[NewChunk]:
    # A tool call or result may have a name too, but "weather" is no speaker.
    spoken = role != "tool" and body.get("type") in (None, "message")
    speaker = body.get("name") if spoken else None
    spans = split(text, code_apart=role == "user")
    is_long_reply = len(spans) > 1 and role != "user"
    tags = hash_terms(find_tags(body.get("metadata"))).tobytes()
    cuts = []
    for start, stop in spans:
        folded = fold(text[start:stop])
        traits = _find_traits(text[start:stop], folded, role, is_long_reply)
        terms = hash_terms(find_terms(folded)).tobytes()
        cuts.append(NewChunk(speaker, start, stop, traits, terms, tags))
    return cuts


def add_chunks(scope: Scope, messages: Iterable[tuple[StoredMessage, Sequence[NewChunk]]]) -> None:
    rows = [
        cut._asdict()
        | {"id": scope.next_id(), "message_id": message.id, "session_id": message.session_id}
        | {"created_at": message.created_at, "role": message.role}
        for message, cuts in messages
        for cut in cuts
    ]
    scope.insert(chunks, rows)


def _find_traits(text: str, folded: str, role: str, is_long_reply: bool) -> int:
    more_i_than_you = len(FIRST_PERSON.findall(folded)) - len(SECOND_PERSON.findall(folded))
    present = {
        Trait.ASKS: "?" in folded,
        Trait.OF_SPEAKER: more_i_than_you > 0,
        Trait.OF_LISTENER: more_i_than_you < 0,
        Trait.TELLS_WHEN: TELLS_WHEN.search(folded),
        Trait.SPECIFIC: _SPECIFIC.search(text),
        Trait.OF_LONG_REPLY: is_long_reply,
        Trait.ALWAYS_OR_NEVER: role == "user" and ALWAYS_OR_NEVER.search(folded),
    }
    return sum(trait for trait, found in present.items() if found)


def find_tags(metadata: Mapping[str, Any] | None) -> list[str]:
    """A string for each key and its value, which is the same wherever the JSON is equal."""
    if not metadata:
        return []
    plain = json.loads(json.dumps(metadata), parse_float=_whole_if_it_is)
    return [json.dumps(pair, sort_keys=True) for pair in plain.items()]


def _whole_if_it_is(digits: str) -> float:
    number = float(digits)
    return int(number) if number.is_integer() else number
