"""The routes over one user's data. They take any key, or that user's token."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Unpack

from memsvc.client.calls import Call, Lines, Pages, listing, route
from memsvc.client.encoding import Messages, SdkObject, path, reply_batch, with_ids
from memsvc.client.options import ContextOptions, FactOptions, Format, Order, SearchOptions
from memsvc.client.replies import (
    Context,
    Fact,
    Json,
    Message,
    Position,
    Receipt,
    SearchReply,
    Session,
    Token,
)

_USER = "/v1/users/{}"
_SESSION = _USER + "/sessions/{}"
_MESSAGES = _SESSION + "/messages"
_FACT = _USER + "/facts/{}"


class UserRoutes:
    @route
    def context(
        self,
        user: str,
        session: str,
        messages: Messages = (),
        *,
        format: Format = "anthropic",
        system: str | list[Any] | None = None,
        tools: Iterable[Mapping[str, Any]] | None = None,
        after: str | None = None,
        dry_run: bool = False,
        **options: Unpack[ContextOptions],
    ) -> Call[Context]:
        """Store `messages`, and assemble the request for the next model call."""
        body = {
            "messages": with_ids(messages) or None,
            "format": format,
            "system": system,
            "tools": list(tools or ()) or None,
            "after": after,
            "dry_run": dry_run,
            **options,
        }
        origin = {"user": user, "session": session, "format": format}
        url = path(_SESSION + "/context", user, session)
        return Call("POST", url, lambda reply: Context.read(reply | origin), body)

    @route
    def add_reply(
        self, context: Context, response: Mapping[str, Any] | SdkObject
    ) -> Call[list[Position]]:
        """Store the SDK's response to `context`, with its usage."""
        url = path(_MESSAGES, context.user, context.session)
        return Call("POST", url, _positions, reply_batch(context, response))

    @route
    def add(
        self,
        user: str,
        session: str,
        messages: Messages,
        *,
        format: Format = "anthropic",
        after: str | None = None,
        context_id: str | None = None,
        usage: Mapping[str, Any] | SdkObject | None = None,
    ) -> Call[list[Position]]:
        """Store messages, all or none. `after` first erases all that follows that message."""
        body = {
            "messages": with_ids(messages),
            "format": format,
            "after": after,
            "context_id": context_id,
            "usage": usage,
        }
        return Call("POST", path(_MESSAGES, user, session), _positions, body)

    @route
    def search(self, user: str, query: str, **options: Unpack[SearchOptions]) -> Call[SearchReply]:
        """The user's messages that best match `query`, from every session."""
        url = path(_USER + "/search", user)
        return Call("POST", url, SearchReply.read, {"query": query, **options})

    @listing
    def messages(
        self, user: str, session: str, *, order: Order = "oldest", limit: int | None = None
    ) -> Pages[Message]:
        url = path(_MESSAGES, user, session)
        return Pages(
            "GET", url, Message.read, query={"order": order}, items="messages", limit=limit
        )

    @listing
    def sessions(
        self, user: str, *, order: Order = "oldest", limit: int | None = None
    ) -> Pages[Session]:
        url = path(_USER + "/sessions", user)
        return Pages(
            "GET", url, Session.read, query={"order": order}, items="sessions", limit=limit
        )

    @route
    def pin(self, user: str, key: str, value: str, **options: Unpack[FactOptions]) -> Call[Fact]:
        """Put a fact in the system prompt of every context. Pin only what you trust."""
        return Call("PUT", path(_FACT, user, key), Fact.read, {"value": value, **options})

    @route
    def facts(self, user: str, *, session: str | None = None) -> Call[list[Fact]]:
        return Call(
            "GET",
            path(_USER + "/facts", user),
            lambda reply: [Fact.read(each) for each in reply["facts"]],
            query={"session": session},
        )

    @route
    def delete_fact(self, user: str, key: str, *, session: str | None = None) -> Call[Receipt]:
        return Call("DELETE", path(_FACT, user, key), Receipt.read, query={"session": session})

    @route
    def summaries(self, user: str, session: str) -> Call[Json]:
        return Call("GET", path(_SESSION + "/summaries", user, session), dict)

    @route
    def summarise(self, user: str, session: str) -> Call[Json]:
        """Summarise the session now."""
        return Call("POST", path(_SESSION + "/summaries", user, session), dict, slow=True)

    @route
    def delete_message(self, user: str, session: str, id: str) -> Call[Receipt]:
        """Erase a message and all that was derived from it."""
        return Call("DELETE", path(_MESSAGES + "/{}", user, session, id), Receipt.read)

    @route
    def delete_session(self, user: str, session: str) -> Call[Receipt]:
        return Call("DELETE", path(_SESSION, user, session), Receipt.read, slow=True)

    @listing
    def export(self, user: str, *, only: Literal["messages"] | None = None) -> Lines[Json]:
        """All that is stored of the user, record by record."""
        return Lines("GET", path(_USER + "/export", user), dict, query={"only": only})

    @route
    def issue_token(self, user: str, *, seconds: int | None = None) -> Call[Token]:
        """A short-lived credential that opens this user's data alone."""
        return Call("POST", path(_USER + "/tokens", user), Token.read, {"seconds": seconds})


def _positions(reply: Json) -> list[Position]:
    return [Position.read(each) for each in reply["messages"]]
