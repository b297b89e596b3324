"""Tells the model what day it is, and on what day each thing was said."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone, tzinfo
from itertools import pairwise
from zoneinfo import ZoneInfo

from memsvc.context.prompt.draft import Round, Slot, user_text
from memsvc.llm.messages import Text


@dataclass(frozen=True, slots=True)
class Calendar:
    zone: tzinfo

    def day(self, moment: datetime) -> date:
        return moment.astimezone(self.zone).date()

    def current_date(self, now: datetime) -> Slot:
        if isinstance(self.zone, ZoneInfo):
            zone = self.zone.key
        else:
            zone = str(timezone(self.zone.utcoffset(now) or timedelta()))
        return user_text(f"<current_date>{self.day(now):%F %A}, {zone}</current_date>")

    def mark_gaps(self, rounds: list[Round]) -> None:
        """The marks depend on stored times alone, so they never change a cached prefix."""
        previous: datetime | None = None
        for round in rounds:
            if round.reply and (reply := round.reply[-1].entry):
                previous = reply.created_at
            inputs: list[Slot] = []
            for slot in round.inputs:
                if entry := slot.entry:
                    if previous and entry.role == "user":
                        above, below = self.day(previous), self.day(entry.created_at)
                        if above < below and entry.starts_turn:
                            inputs.append(_time_gap(above, below))
                    previous = entry.created_at
                inputs.append(slot)
            round.inputs = inputs

    def keep_dates(self, rounds: list[Round], newest: Round) -> None:
        """An earlier turn loses its date, unless the model went on to think or to call tools.

        Dropping it there would invalidate that thinking, and the cache of the whole tool loop.
        """
        for round, following in pairwise(rounds):
            answer = {type(block) for slot in following.reply for block in slot.message.blocks}
            if round is not newest and answer - {Text}:
                tasks = [s.entry for s in round.inputs if s.entry and s.entry.starts_turn]
                dates = [self.current_date(task.created_at) for task in tasks[-1:]]
                round.inputs = round.beside_inputs(dates)


def _time_gap(above: date, below: date) -> Slot:
    days = (below - above).days
    passed = "A day" if days == 1 else f"{days} days"
    words = f"The above was said on {above:%F %A}. {passed} later, on {below:%F %A}:"
    return user_text(f"<time_gap>{words}</time_gap>")
