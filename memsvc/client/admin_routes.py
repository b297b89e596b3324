"""The routes that need an admin key."""

from collections.abc import Mapping
from typing import Any

from memsvc.client.calls import Call, Pages, listing, route
from memsvc.client.encoding import path
from memsvc.client.replies import Json, Key, Receipt, User


class AdminRoutes:
    @listing
    def users(self, *, query: str | None = None, limit: int | None = None) -> Pages[User]:
        """The app's users, or those with `query` in their id."""
        return Pages(
            "GET", "/v1/admin/users", User.read, query={"query": query}, items="users", limit=limit
        )

    @route
    def delete_user(self, user: str, *, wait: bool = False) -> Call[Receipt]:
        """Erase all of a user. `wait` returns only once no file of memsvc's holds the data."""
        url = path("/v1/admin/users/{}", user)
        return Call("DELETE", url, Receipt.read, query={"wait": wait}, slow=True)

    @route
    def erasure(self, id: str) -> Call[Receipt]:
        return Call("GET", path("/v1/admin/erasures/{}", id), Receipt.read)

    @route
    def policy(self) -> Call[Json]:
        return Call("GET", "/v1/admin/policy", dict)

    @route
    def set_policy(self, **sections: Mapping[str, Any]) -> Call[Json]:
        """Replace the sections that are named. The others stay as they are."""
        return Call("PUT", "/v1/admin/policy", dict, sections)

    @route
    def run_retention(self, *, dry_run: bool = False) -> Call[Json]:
        """Erase what has expired, or with `dry_run` only count it."""
        return Call("POST", "/v1/admin/retention", dict, {"dry_run": dry_run}, slow=True)

    @route
    def list_keys(self) -> Call[list[Key]]:
        return Call("GET", "/v1/admin/keys", lambda reply: list(map(Key.read, reply["keys"])))

    @route
    def create_key(self, *, admin: bool = False) -> Call[Key]:
        return Call("POST", "/v1/admin/keys", Key.read, {"admin": admin}, repeatable=False)

    @route
    def rotate_key(self, id: str, *, grace_seconds: int = 0) -> Call[Key]:
        """Replace a key. The old one works on for `grace_seconds`."""
        url = path("/v1/admin/keys/{}/rotate", id)
        return Call("POST", url, Key.read, {"grace_seconds": grace_seconds}, repeatable=False)

    @route
    def revoke_key(self, id: str) -> Call[Key]:
        return Call("DELETE", path("/v1/admin/keys/{}", id), Key.read)
