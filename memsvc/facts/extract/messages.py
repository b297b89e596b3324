"""Applies the rules to a whole message, and checks what a model quotes from one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from memsvc.facts.extract.quoted_text import DocumentHint, invites_a_paste
from memsvc.facts.extract.rules import FactKind, Finding, find_facts, gives_an_order
from memsvc.facts.extract.voices import SENTENCE_CHARACTERS, split, unquoted
from memsvc.facts.hashes import FactHashes
from memsvc.llm.messages import Message
from memsvc.llm.reading import read_message
from memsvc.llm.tokens import estimate_text
from memsvc.store.messages import StoredMessage
from memsvc.text.normalising import plain

_ATTACHMENTS = ("document", "image", "file", "image_url", "input_file", "input_image")


class ExtractedFact(NamedTuple):
    """A finding with all that its row needs."""

    finding: Finding
    tokens: int
    hashes: FactHashes

    @classmethod
    def of(cls, finding: Finding) -> "ExtractedFact":
        hashes = FactHashes.of(finding.value, is_code=finding.kind == "code")
        return cls(finding, estimate_text(finding.value), hashes)


class Extraction(NamedTuple):
    found: Sequence[ExtractedFact] = ()
    if_pasted: Sequence[ExtractedFact] | None = None
    """What is found if the assistant has just asked for a paste, where that differs."""


def extract(message: Message, body: dict[str, Any]) -> Extraction:
    document = _attachment(body)
    found = if_pasted = find_facts(message.role, message.words, document)
    if not document and any(each.kind in ("constraint", "decision") for each in found):
        if_pasted = find_facts(message.role, message.words, "asked_for")
    return Extraction(
        [*map(ExtractedFact.of, found)],
        None if if_pasted == found else [*map(ExtractedFact.of, if_pasted)],
    )


def words_of(message: StoredMessage) -> str:
    """What the speaker wrote, without tool results, documents or thinking."""
    if message.role not in ("user", "assistant"):
        return ""
    return read_message(message.format, message.body).words


def document_of(message: StoredMessage, previous: StoredMessage | None) -> DocumentHint:
    asked = previous and previous.role == "assistant" and invites_a_paste(words_of(previous))
    return _attachment(message.body) or ("asked_for" if asked else None)


def is_true_quote(message: StoredMessage, kind: FactKind, value: str) -> bool:
    """Whether the message holds `value` to the letter, and any order in it is the user's own."""
    words = words_of(message)
    start = words.find(value)
    if start < 0 or not value.strip() or len(value) > 3 * SENTENCE_CHARACTERS:
        return False
    if kind == "constraint" and message.role != "user":
        return False
    text, end = plain(words), start + len(value)
    sentences = split(text, document=document_of(message, None))
    spans = [span for span in sentences if span.start < end and start < span.end]
    if kind == "code" and spans and all(span.voice == "code" for span in spans):
        return True
    if kind == "value" and not gives_an_order(text[start:end]):
        return True
    return bool(spans) and all(
        span.voice == "own"
        and unquoted(text[span.start : span.end])[max(0, start - span.start)] != "_"
        for span in spans
    )


def _attachment(body: dict[str, Any]) -> DocumentHint:
    content = body.get("content")
    parts = content if isinstance(content, list) else ()
    attached = any(isinstance(part, dict) and part.get("type") in _ATTACHMENTS for part in parts)
    return "attached" if attached else None
