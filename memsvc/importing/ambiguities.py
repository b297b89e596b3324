"""What only a whole file can settle: the order of its dates, who speaks, and whose it is.

Each class observes every message, and then either settles the question or refuses the file.
"""

from collections.abc import Sequence
from datetime import date, datetime

from memsvc.errors import InvalidInput
from memsvc.importing.sources.drafts import MessageDraft
from memsvc.importing.sources.vocabulary import bare, role_of
from memsvc.llm.messages import Json
from memsvc.text.dates import DATE_ORDERS, DateOrder
from memsvc.text.timestamps import Readings

EVERYONE = "*"


class Dates:
    """Works out whether 01/02/2024 is in January or in February."""

    def __init__(self, order: DateOrder | None) -> None:
        self._given = order
        self._orders = [order] if order else list(DATE_ORDERS)
        self._doubtful: dict[tuple[date, ...], MessageDraft] = {}

    def observe(self, draft: MessageDraft) -> None:
        if self._given or not draft.readings:
            return
        self._orders = [order for order in self._orders if order in draft.readings]
        if not self._orders:
            raise InvalidInput(
                draft.where,
                f"the date {draft.date} is in another order than those before it. "
                "Correct it, or choose with --date-order dmy, mdy or ymd.",
            )
        days = tuple(moment.date() for moment in draft.readings.values())
        if len(set(days)) > 1:
            self._doubtful.setdefault(days, draft)

    def settle(self) -> None:
        for draft in self._doubtful.values():
            days = {order: draft.readings[order].date() for order in self._orders}
            if len(set(days.values())) > 1:
                choices = " or ".join(f"{day} (--date-order {o})" for o, day in days.items())
                raise InvalidInput(draft.where, f"the date {draft.date} is ambiguous: {choices}?")

    def choose(self, readings: Readings) -> datetime | None:
        return readings.get(self._orders[0])


class Speakers:
    """Gives each speaker a role."""

    def __init__(self, assistants: Sequence[str]) -> None:
        self._assistants = set(map(bare, assistants))
        self._roles: set[str] = set()
        self._unknown: dict[str, str] = {}

    def observe(self, speaker: str, where: str) -> None:
        if role := self.role(speaker):
            self._roles.add(role)
        elif speaker:
            self._unknown.setdefault(speaker, where)

    def settle(self) -> None:
        if self._unknown and "assistant" not in self._roles:
            names = ", ".join(repr(name[:30]) for name in list(self._unknown)[:5])
            raise InvalidInput(
                next(iter(self._unknown.values())),
                f"cannot tell the assistant from the user among the speakers {names}. "
                "Name the assistant with --assistant NAME.",
            )

    def role(self, speaker: str) -> str | None:
        return "assistant" if bare(speaker) in self._assistants else role_of(speaker)

    def attribute(self, speaker: str | None, body: Json) -> Json | None:
        """`body` with its role. None for a speaker who may be on either side."""
        if speaker is None:
            return body
        if role := self.role(speaker):
            return {"role": role} | ({} if role_of(speaker) else {"name": speaker}) | body
        if speaker and (self._assistants or "user" not in self._roles):
            return {"role": "user", "name": speaker} | body
        return None


class Owners:
    """Keeps a log of many customers from becoming one customer's memory."""

    def __init__(self, chosen: str | None, user: str | None) -> None:
        self._chosen = chosen
        self._user = user
        self._seen: dict[str, str] = {}

    def observe(self, owner: str, where: str) -> None:
        self._seen.setdefault(owner, where)

    def settle(self) -> None:
        if self._chosen not in (None, EVERYONE, *self._seen):
            raise InvalidInput("--owner", f"the file has no user {self._chosen!r}")
        if self._chosen is None and self._user is not None and len(self._seen) > 1:
            if self._user not in self._seen:
                raise InvalidInput(
                    list(self._seen.values())[1],
                    f"the file holds the messages of {len(self._seen)} users, and {self._user!r} "
                    "is not among them. Choose one with --owner ID, or all with --owner '*'.",
                )
            self._chosen = self._user

    def admit(self, drafts: list[MessageDraft]) -> list[bool]:
        """Which of a thread's drafts are the chosen user's. A reply goes with its question."""
        if self._chosen in (None, EVERYONE):
            return [True] * len(drafts)
        owner = next((draft.owner for draft in drafts if draft.owner in self._seen), None)
        admitted = []
        for draft in drafts:
            owner = draft.owner if draft.owner in self._seen else owner
            admitted.append(owner == self._chosen)
        return admitted
