"""What the gateway needs to know about a provider, and about each of its APIs."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from itertools import takewhile
from typing import Any, ClassVar

from memsvc.errors import InvalidInput
from memsvc.llm import fields
from memsvc.llm.formats import FORMATS, Format
from memsvc.llm.messages import Json, Text, Thinking
from memsvc.llm.reading import read_message

# With these the provider keeps the conversation, or the answer, where memsvc cannot see it.
_KEPT_BY_PROVIDER = ("conversation", "background", "thread")
# Some servers repeat these in every delta. Other strings come in pieces.
_WHOLE_FIELDS = ("role", "id", "type", "name", "format", "signature", "thought_signature")


class ModelCall(ABC):
    """One call to an API: the client's request taken apart, and the answer as it comes in."""

    format: Format
    media: re.Pattern[str]
    """Finds an image or a document in compact JSON."""
    replaced_fields: tuple[str, ...] = ()
    """Those that the context stands in for, beside the history and `cache_control`."""
    only_counts = False
    """It asks for the size of the prompt, so nothing is stored."""
    previous_id: str | None = None
    """A stored reply that the request names in place of sending the history."""

    def __init__(self, body: Json) -> None:
        for name in _KEPT_BY_PROVIDER:
            if body.get(name):
                raise InvalidInput(name, "works only without memory: send `X-Memsvc-Memory: off`")
        self.body = body
        self.history_field = FORMATS[self.format].history_field
        self.opening: list[Json] = []
        """System messages that opened the history, and are now part of `system`."""
        self.system, self.history = self.read()
        self.prefill = self.history.pop() if self.history and self.ends_in_prefill() else None
        """A reply at the end of the history, which the model is to continue."""
        self.answer: Json = {}
        """In the form of an answer that was not streamed."""

    @abstractmethod
    def read(self) -> tuple[list[Json], list[Json]]:
        """The system prompt as text blocks, and the other messages."""

    @abstractmethod
    def add_event(self, data: str) -> bool:
        """Adds one event of a stream to `answer`, and says whether that was the last."""

    @abstractmethod
    def reply(self) -> Json:
        """The message to store, beginning with any prefill.

        A stream may stop at any event. Its text is then kept as far as it came, and an unfinished
        tool call is left out, since no provider would take it back.
        """

    def split_opening(
        self, messages: list[Json], given: str | None
    ) -> tuple[list[Json], list[Json]]:
        """The system messages that open a history join the `given` system prompt."""
        self.opening = list(takewhile(lambda m: m.get("role") in ("system", "developer"), messages))
        texts = [given, *(read_message(self.format, each).words for each in self.opening)]
        system = [{"type": "text", "text": text} for text in texts if text]
        return system, messages[len(self.opening) :]

    def ends_in_prefill(self) -> bool:
        if self.history[-1].get("role") != "assistant":
            return False
        blocks = read_message(self.format, self.history[-1]).blocks
        return all(isinstance(block, Text | Thinking) for block in blocks)

    def refers_to_store(self) -> bool:
        """Whether it names stored messages, and so stands for more tokens than it holds."""
        return False

    def context_fields(self) -> Json:
        """What the request says about its context, in the fields of the context route."""
        return {"format": self.format, "system": self.system, "tools": self.body.get("tools")}

    def with_context(self, assembled: Json) -> Json:
        """The client's own parameters, around the prompt that memsvc assembled."""
        replaced = (self.history_field, "cache_control", *self.replaced_fields)
        own = {key: value for key, value in self.body.items() if key not in replaced}
        body = fields.without(assembled, "betas") | own | fields.only(assembled, "tools")
        if self.prefill:
            body[self.history_field].append(self.prefill)
        return body

    def prefilled_words(self) -> str:
        return read_message(self.format, self.prefill).words if self.prefill else ""

    def after_prefill(self, reply: Json) -> Json:
        """A reply whose `content` is a string or blocks, with the text that it continues."""
        if not (begun := self.prefilled_words()):
            return reply
        if not isinstance(content := reply.get("content") or "", list):
            return reply | {"content": begun + content}
        if content[0]["type"] == "text":
            begun, content = begun + content[0]["text"], content[1:]
        return reply | {"content": [{"type": "text", "text": begun}, *content]}


class Provider(ABC):
    name: str
    """It begins the paths, and the settings `MEMSVC_{name}_URL` and `MEMSVC_{name}_KEY`."""
    base_path: str
    """The part of a path that the URL in the settings stands for, as in the provider's SDK."""
    beta_header: str
    """Lists the beta features that the app, or a context, asks for."""
    routes: ClassVar[Mapping[str, type[ModelCall]]]

    @abstractmethod
    def headers(self, key: str | None) -> dict[str, str]:
        """Those that every call to the provider needs."""

    @abstractmethod
    def error_body(self, error: Json, field: str | None) -> Json:
        """`error` has a `type` and a `message`. `field` is the parameter at fault."""


def merge_delta(whole: Json, delta: Json) -> None:
    for key, value in fields.without(delta).items():
        known = whole.get(key)
        if isinstance(value, dict) and isinstance(known, dict):
            merge_delta(known, value)
        elif isinstance(value, list):
            whole[key] = known = known or []
            for item in value:
                if begun := next((each for each in known[::-1] if _continues(each, item)), None):
                    merge_delta(begun, item)
                else:
                    known.append(item)
        elif isinstance(value, str) and isinstance(known, str) and key not in _WHOLE_FIELDS:
            whole[key] = known + value
        else:
            whole[key] = value or known or value


def _continues(begun: Any, item: Any) -> bool:
    """Gemini gives all of its calls one index, so the id and the type must agree too."""
    return (
        isinstance(item, dict)
        and "index" in item
        and item["index"] == begun.get("index")
        and all(item.get(key) in (None, "", begun.get(key)) for key in ("id", "type"))
    )


def is_json(text: str | None) -> bool:
    try:
        json.loads(text or "")
    except ValueError:
        return False
    return True
