"""Recognises a message when a client sends it again, in whatever form.

Fingerprints are stored, so a change to them needs a migration that computes them anew.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from memsvc.llm.messages import Block, Call, Json, Media, Message, Opaque, Result, Text
from memsvc.store.database import Database

_RANGE = 2**63
# Chat apps trim replies, strip their Markdown, and put their own panels into them.
_PANEL = re.compile(r'<details type="(?:[^<]++|<(?!/?details))*+</details>')
_MARKDOWN = re.compile("[*_`#>~]+")


def fingerprint(database: Database, message: Message) -> int:
    """The sum of keyed hashes of its parts, or 0 if it holds nothing but thinking.

    Being a sum, it is the same for a reply that comes whole and for the items that make it up.
    """
    hashes = (database.keyed_hash("fingerprint", *part) for part in _parts(message))
    return combine(int.from_bytes(each[:8]) for each in hashes)


def combine(fingerprints: Iterable[int]) -> int:
    return sum(fingerprints) % _RANGE


def _parts(message: Message) -> Iterator[tuple[str, ...]]:
    is_reply = message.role == "assistant"
    words = "\n".join(each.text.strip() for each in message.blocks if isinstance(each, Text))
    if is_reply:
        words = "".join(_MARKDOWN.sub("", _PANEL.sub("", words)).split())
    if words:
        yield message.role, words
    for block in message.blocks:
        # Of a reply, clients send back the words and the calls, and often nothing else.
        if isinstance(block, Call) or not (is_reply or isinstance(block, Text)):
            yield type(block).__name__, *_content(block)


def _content(block: Block) -> Iterator[str]:
    match block:
        case Text():
            yield block.text.strip()
        case Call():
            yield from (block.id, block.name, _canonical(block.arguments))
        case Result():
            yield block.call_id
            yield from (part for inner in block.content for part in _content(inner))
        case Media():
            yield block.data or block.url or _canonical(block.native or {})
        case Opaque():
            yield _canonical(block.native)


def _canonical(value: Json | str) -> str:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value or "{}")
    return json.dumps(value, sort_keys=True)
