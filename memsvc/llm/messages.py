"""One form for the messages of every provider.

A block keeps its `native` form, so that it goes back to its own provider unchanged. A block that
memsvc made or altered has none, and is written from its other fields.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic_core import from_json, to_json

from memsvc.llm.tokens import estimate_image, estimate_json, estimate_pdf, estimate_text

Role = Literal["user", "assistant", "tool", "system"]
Json = dict[str, Any]

MESSAGE_TOKENS = 5
"""What the provider wraps around each message."""
_CALL_TOKENS = 35
_RESULT_TOKENS = 25
_SEALED_CHARACTERS_PER_TOKEN = 4
_SEALED_FIELDS = ("encrypted_content", "encrypted_index", "encrypted_stdout", "signature")
_PROSE_FIELDS = ("text", "title", "content", "stdout", "stderr", "output", "code", "query")
# An escaped backslash, or a run of \u escapes. Half of a surrogate pair is left as it is.
_ESCAPES = re.compile(
    r"\\\\|((?:\\u(?![dD][89a-fA-F])[0-9a-fA-F]{4}"
    r"|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})+)"
)


@dataclass(slots=True)
class Text:
    text: str
    native: Json | None = None


@dataclass(slots=True)
class Media:
    kind: Literal["image", "pdf"]
    media_type: str = ""
    data: str | None = None
    """Base64."""
    url: str | None = None
    native: Json | None = None


@dataclass(slots=True)
class Thinking:
    text: str
    sealed: str
    """What the provider reads back, such as a signature. `text` may be only a summary of it."""
    native: Json
    """Empty if no provider takes this thinking back."""


@dataclass(slots=True)
class Compaction:
    text: str
    sealed: str
    native: Json

    @property
    def signed(self) -> bool:
        return bool(self.native.get("signature"))


@dataclass(slots=True)
class Call:
    id: str
    name: str
    arguments: Json | str
    """An object from Anthropic, and a string from OpenAI."""
    native: Json | None = None

    @property
    def arguments_text(self) -> str:
        arguments = self.arguments
        return arguments if isinstance(arguments, str) else to_json(arguments).decode()

    @property
    def arguments_object(self) -> Json:
        """OpenAI's models do not always write an object. What they wrote is then its `input`."""
        if isinstance(self.arguments, dict):
            return self.arguments
        try:
            parsed = from_json(self.arguments or "{}", allow_inf_nan=False, cache_strings=False)
        except ValueError:
            parsed = None
        return parsed if isinstance(parsed, dict) else {"input": self.arguments}

    @property
    def program_id(self) -> str | None:
        """Set if code that the provider runs made this call, and not the model itself."""
        caller = (self.native or {}).get("caller")
        found = (
            caller.get("tool_id") or caller.get("caller_id") if isinstance(caller, dict) else None
        )
        return found if isinstance(found, str) else None


@dataclass(slots=True)
class Result:
    call_id: str
    content: Sequence["Block"]
    is_error: bool = False
    running: bool = False
    """More results of the same call may follow."""
    native: Json | None = None
    for_program: bool = False
    """It goes to code that the provider runs. The model never reads it."""


@dataclass(slots=True)
class Opaque:
    """A block that only its own provider understands."""

    native: Json
    opens: str | None = None
    """The id of the provider's own tool call that this block makes."""
    closes: str | None = None
    """The id of the call that it answers."""


Block = Text | Media | Thinking | Compaction | Call | Result | Opaque


@dataclass(slots=True)
class Message:
    role: Role
    blocks: Sequence[Block]
    fields: Json | None = None
    """What its own provider takes beside the role and the content."""
    format: str = ""
    """The one that it was read from. Empty for what memsvc wrote."""
    known_tokens: int | None = None
    discarded: str | None = None
    """The stop reason, for a reply that its provider says must not be used."""

    @property
    def text(self) -> str:
        """What search sees."""
        return "" if self.discarded else text_of(self.blocks)

    @property
    def words(self) -> str:
        """What the speaker wrote, without documents, tool calls or results."""
        blocks = () if self.discarded else self.blocks
        return "\n".join(block.text for block in blocks if isinstance(block, Text))

    @property
    def tokens(self) -> int:
        if self.known_tokens is None:
            self.known_tokens = MESSAGE_TOKENS + sum(map(count_tokens, self.blocks))
        return self.known_tokens

    @property
    def is_empty(self) -> bool:
        return all(isinstance(block, Text) and not block.text for block in self.blocks)

    def holding(self, blocks: Sequence[Block]) -> "Message":
        """The same message with other blocks."""
        return Message(self.role, blocks, self.fields, self.format)


def text_of(blocks: Sequence[Block]) -> str:
    return "\n".join(filter(None, map(_text, blocks)))


def _text(block: Block) -> str:
    match block:
        case Text():
            return block.text
        case Call():
            return f"{block.name} {_unescaped(block.arguments_text)}"
        case Result():
            return _unescaped(text_of(block.content))
        case Opaque():
            return "\n".join(_prose(block.native))
    # Thinking and compaction restate other messages, and must not outlive them in an index.
    return ""


def _unescaped(text: str) -> str:
    """JSON often has its non-ASCII characters escaped, which no query would match."""
    if not text.startswith(("{", "[", '"')) or "\\u" not in text:
        return text
    return _ESCAPES.sub(
        lambda found: from_json(f'"{found[1]}"', cache_strings=False) if found[1] else found[0],
        text,
    )


def _prose(value: Any, *, wanted: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            plain_source = key == "data" and value.get("type") == "text"
            yield from _prose(item, wanted=plain_source or key in _PROSE_FIELDS)
    elif isinstance(value, list):
        for item in value:
            yield from _prose(item, wanted=wanted)
    elif wanted and value and isinstance(value, str):
        yield value


def count_tokens(block: Block) -> int:
    match block:
        case Text():
            return estimate_text(block.text)
        case Media():
            return (estimate_image if block.kind == "image" else estimate_pdf)(block.data)
        case Thinking() | Compaction():
            sealed_tokens = len(block.sealed) // _SEALED_CHARACTERS_PER_TOKEN
            return max(estimate_text(block.text), sealed_tokens)
        case Call():
            return _CALL_TOKENS + estimate_text(f"{block.name} {block.arguments_text}")
        case Result(for_program=True):
            return _RESULT_TOKENS
        case Result():
            return _RESULT_TOKENS + sum(map(count_tokens, block.content))
        case Opaque():
            apart: list[int] = []
            return estimate_json(_without_encoded(block.native, apart)) + sum(apart)


def _without_encoded(value: Any, tokens: list[int]) -> Any:
    """Encoded data is not read as text: take it out, and add what it does cost to `tokens`."""
    if isinstance(value, list):
        return [_without_encoded(item, tokens) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") == "base64" and isinstance(data := value.get("data"), str):
        is_pdf = value.get("media_type") == "application/pdf"
        tokens.append((estimate_pdf if is_pdf else estimate_image)(data))
        return None
    if value.get("type") in ("image_generation_call", "computer_screenshot"):
        tokens.append(estimate_image(None))
        return None
    plain = {}
    for key, item in value.items():
        if key in _SEALED_FIELDS and isinstance(item, str):
            tokens.append(len(item) // _SEALED_CHARACTERS_PER_TOKEN)
        else:
            plain[key] = _without_encoded(item, tokens)
    return plain
