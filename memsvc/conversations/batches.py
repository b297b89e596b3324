"""What a write asks for, and what it answers."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, Field, ValidationError, ValidationInfo, field_validator
from pydantic_core import to_json

from memsvc import clock, limits
from memsvc.errors import InvalidInput
from memsvc.llm.formats import Format
from memsvc.llm.messages import Message
from memsvc.llm.reading import read_message
from memsvc.schema import Id, Model, Moment, first_fault

After = Id | Annotated[int, Field(strict=True, ge=0, le=0)]
"""The id of the last message to keep, or 0 to keep none."""


class Batch(Model):
    ASKS_MODEL: ClassVar[bool] = False
    """Whether a model call follows the write."""

    messages: list[dict[str, Any]] = Field(
        max_length=limits.BATCH_MESSAGES,
        description="The provider's own objects. Each may also have `id`, `name`, `created_at` "
        "and `metadata`.",
    )
    format: Format = "anthropic"
    history: bool | Literal["append"] = Field(
        default=False,
        description="`messages` is the whole conversation so far. Only what is new is stored, and "
        "where it departs from the session, a branch begins. With `append`, what is new "
        "always goes at the end.",
    )
    after: After | None = Field(
        default=None,
        description="First erase all that follows the message with this id. With 0, erase all.",
    )
    context_id: Id | None = Field(default=None, description="The context that this reply answers.")
    usage: dict[str, Any] | None = Field(default=None, description="As the provider reported it.")

    @field_validator("usage")
    @classmethod
    def _is_small(cls, usage: dict[str, Any] | None) -> dict[str, Any] | None:
        if len(to_json(usage)) > limits.METADATA_BYTES:
            raise ValueError(f"must be at most {limits.METADATA_BYTES} bytes")
        return usage

    @field_validator("after")
    @classmethod
    def _not_with_history(cls, after: After | None, info: ValidationInfo) -> After | None:
        if after is not None and info.data.get("history"):
            raise ValueError("cannot go with `history`, which itself shows where to go on")
        return after


class Position(Model):
    id: str
    seq: int


class Added(Model):
    messages: list[Position] = Field(description="One for each sent, or with `history` each new.")


class Envelope(BaseModel):
    """The fields of a message that are memsvc's own."""

    id: Id | None = None
    name: str | None = Field(default=None, max_length=limits.ID_CHARACTERS)
    created_at: Moment | None = None
    metadata: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class Incoming:
    format: Format
    body: dict[str, Any]
    envelope: Envelope
    message: Message


def read_at(batch: Batch, index: int) -> Incoming:
    try:
        return read_incoming(batch.format, batch.messages[index])
    except InvalidInput as error:
        raise error.within(f"messages.{index}") from None


def read_incoming(format: Format, body: dict[str, Any]) -> Incoming:
    try:
        envelope = Envelope.model_validate(body)
    except ValidationError as error:
        raise first_fault(error) from None
    latest = clock.now() + timedelta(seconds=limits.CLOCK_SKEW_SECONDS)
    if envelope.created_at and envelope.created_at > latest:
        raise InvalidInput("created_at", "lies in the future (a time without an offset is UTC)")
    if envelope.metadata and len(to_json(envelope.metadata)) > limits.METADATA_BYTES:
        raise InvalidInput("metadata", f"must be at most {limits.METADATA_BYTES} bytes")
    return Incoming(format, body, envelope, read_message(format, body))
