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
        """Change the fields that `policy` names.

        The others stay, so that changing a period or a budget cannot lift a legal hold.
        """
        own = apps.c.name == app
        with self._backend.transaction() as connection:
            stored = connection.scalar(select(apps.c.policy).where(own).with_for_update()) or {}
            for section, fields in policy.model_dump(mode="json", exclude_unset=True).items():
                stored[section] = stored.get(section, {}) | fields
            connection.execute(apps.update().where(own), {"policy": stored})
        return Policy.model_validate(stored)
