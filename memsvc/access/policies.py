from sqlalchemy import select

from memsvc.policy import Policy
from memsvc.store.database import Database
from memsvc.store.tables.tenants import apps


class Policies:
    def __init__(self, database: Database) -> None:
        self._backend = database.backend

    def get(self, app: str) -> Policy:
        with self._backend.snapshot() as connection:
            stored = connection.scalar(select(apps.c.policy).where(apps.c.name == app))
        return Policy.model_validate(stored or {})

    def put(self, app: str, policy: Policy) -> Policy:
        """Replace the sections that `policy` names.

        The others stay, so that changing a context default cannot lift a legal hold.
        """
        own = apps.c.name == app
        with self._backend.transaction() as connection:
            stored = connection.scalar(select(apps.c.policy).where(own).with_for_update()) or {}
            stored |= policy.model_dump(mode="json", exclude_unset=True)
            connection.execute(apps.update().where(own), {"policy": stored})
        return Policy.model_validate(stored)
