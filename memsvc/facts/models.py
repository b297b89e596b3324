"""Requests and replies about facts."""

from datetime import datetime
from typing import Literal

from pydantic import Field, field_validator

from memsvc import limits
from memsvc.facts.extract.rules import FactKind
from memsvc.schema import Id, Model, Moment


class FactInput(Model):
    value: str = Field(max_length=limits.FACT_CHARACTERS)
    kind: FactKind | None = Field(default=None, description="Stays as it was, or else is `value`.")
    session: Id | None = Field(default=None, description="Pins it for this session alone.")
    expires_at: Moment | None = None

    @field_validator("value")
    @classmethod
    def _has_text(cls, value: str) -> str:
        if not value.strip():
            raise ValueError("must not be blank")
        return value


class FactQuery(Model):
    session: Id | None = Field(
        default=None, description="Only what holds in this session: its facts and the user's."
    )
    origin: Literal["app", "extracted"] | None = None
    limit: int = Field(default=limits.PAGE_ITEMS, ge=1, le=limits.PAGE_ITEMS)
    cursor: int = Field(default=0, ge=0, lt=2**63, description="The `next` of the page before.")


class FactSource(Model):
    session: str
    id: str
    role: str


class Fact(Model):
    key: str
    value: str
    kind: FactKind
    session: str | None = Field(description="Null if it holds in all of the user's sessions.")
    origin: Literal["app", "rules", "model", "edit"] = Field(
        description="Who pinned it. `edit` is the app's wording of an extracted fact."
    )
    source: FactSource | None = Field(description="The message that it came from, and leaves with.")
    background: str | None = Field(
        description="Earlier sentences that version 0.1 joined to this one as its correction."
    )
    version: int
    created_at: datetime
    expires_at: datetime | None


class FactPage(Model):
    facts: list[Fact]
    next: str | None


class FactHistory(Model):
    versions: list[Fact] = Field(description="Oldest first. The last is the current one.")
