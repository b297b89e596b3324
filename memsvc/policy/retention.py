from pydantic import Field

from memsvc.schema import Days, Model


class RetentionPolicy(Model):
    """How long data is kept. Nothing expires until a period is set."""

    message_days: Days | None = Field(default=None, description="Age at which a message expires.")
    inactive_days: Days | None = Field(
        default=None, description="Time since the last write at which a whole user expires."
    )
    legal_hold: bool = Field(default=False, description="Stops all expiry.")

    def over(self, base: "RetentionPolicy") -> "RetentionPolicy":
        """These periods, and those of `base` where none is set. A hold in either holds."""
        return RetentionPolicy(
            message_days=self.message_days or base.message_days,
            inactive_days=self.inactive_days or base.inactive_days,
            legal_hold=self.legal_hold or base.legal_hold,
        )
