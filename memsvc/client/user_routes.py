"""The routes over one user's data. They take any key, or that user's token."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from operator import itemgetter
from typing import Any, Literal, Unpack

from memsvc.client.calls import Call, Lines, Pages, listing, route
from memsvc.client.encoding import (
    Messages,
    OneMessage,
    SdkObject,
    as_bodies,
    path,
    reply_batch,
    with_ids,
)
from memsvc.client.options import (
    ContextOptions,
    FactOptions,
    Format,
    Order,
    RecallOptions,
    SearchOptions,
)
from memsvc.client.replies import (
    Context,
    Fact,
    Json,
    Match,
    Message,
    PastContext,
    Position,
    Preview,
    Recalled,
    Receipt,
    SearchReply,
    SearchResult,
    Session,
    Statement,
    Summaries,
    Token,
)

_USER = "/v1/users/{}"
_SESSION = _USER + "/sessions/{}"
_MESSAGES = _SESSION + "/messages"
_FACT = _USER + "/facts/{}"
_QUICK_BATCH = 100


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
        history: bool | Literal["append"] = False,
        after: str | Literal[0] | None = None,
        dry_run: bool = False,
        **options: Unpack[ContextOptions],
    ) -> Call[Context]:
        """Store `messages`, and assemble the request for the next model call."""
        body = {
            "messages": (as_bodies if history is True else with_ids)(messages) or None,
            "format": format,
            "system": system,
            "tools": list(tools or ()) or None,
            "history": history or None,
            "after": after,
            "dry_run": dry_run,
            **options,
        }
        origin = {"user": user, "session": session, "format": format}
        url = path(_SESSION + "/context", user, session)
        return Call("POST", url, lambda reply: Context.read(reply | origin), body)

    @route
    def add_reply(self, context: Context, response: OneMessage) -> Call[list[Position]]:
        """Store the reply to `context`: the SDK's response with its usage, a message, or text."""
        url = path(_MESSAGES, context.user, context.session)
        return Call("POST", url, Position.list_at("messages"), reply_batch(context, response))

    @route
    def add(
        self,
        user: str,
        session: str,
        messages: Messages,
        *,
        format: Format = "anthropic",
        history: bool | Literal["append"] = False,
        after: str | Literal[0] | None = None,
        context_id: str | None = None,
        usage: Mapping[str, Any] | SdkObject | None = None,
    ) -> Call[list[Position]]:
        """Store messages, all or none. `after` first erases all that follows that message.

        With `history`, `messages` is the whole conversation, and only what is new is stored.
        An edit in it begins a branch, unless `history` is "append".
        """
        batch = (as_bodies if history is True else with_ids)(messages)
        body = {
            "messages": batch,
            "format": format,
            "history": history or None,
            "after": after,
            "context_id": context_id,
            "usage": usage,
        }
        url = path(_MESSAGES, user, session)
        slow = len(batch) > _QUICK_BATCH
        return Call("POST", url, Position.list_at("messages"), body, slow=slow)

    @route
    def recall(self, user: str, query: str, **options: Unpack[RecallOptions]) -> Call[Recalled]:
        """What is remembered for `query`, as one block of text for a prompt of your own."""
        url = path(_USER + "/recall", user)
        return Call("POST", url, Recalled.read, {"query": query, **options})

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

        def read(data: Json) -> Message:
            return replace(Message.read(data), session=session)

        return Pages(url, "messages", read, limit, order=order)

    @listing
    def sessions(
        self, user: str, *, order: Order = "oldest", limit: int | None = None
    ) -> Pages[Session]:
        url = path(_USER + "/sessions", user)
        return Pages(url, "sessions", Session.read, limit, order=order)

    @route
    def timezone(self, user: str) -> Call[str | None]:
        return Call("GET", path(_USER, user), itemgetter("timezone"))

    @route
    def set_timezone(self, user: str, timezone: str | None) -> Call[str | None]:
        """An IANA name, in which dates are told to the model. None follows the app's policy."""
        return Call("PUT", path(_USER, user), itemgetter("timezone"), {"timezone": timezone})

    @route
    def set_private(self, user: str, session: str, private: bool = True) -> Call[Session]:
        """A private session neither feeds nor uses the memory of the user's other sessions."""
        return Call("PUT", path(_SESSION, user, session), Session.read, {"private": private})

    @listing
    def contexts(
        self, user: str, session: str, *, order: Order = "oldest", limit: int | None = None
    ) -> Pages[PastContext]:
        """The session's past contexts: their tokens and rewrites, and their replies' usage."""
        url = path(_SESSION + "/contexts", user, session)
        return Pages(url, "contexts", PastContext.read, limit, order=order)

    @listing
    def profile(
        self, user: str, *, kind: str | None = None, limit: int | None = None
    ) -> Pages[Statement]:
        """What the user has said about themselves, the newest first."""
        return Pages(path(_USER + "/profile", user), "statements", Statement.read, limit, kind=kind)

    @route
    def delete_statement(self, user: str, id: str, *, wait: bool = False) -> Call[Receipt]:
        """Take a statement out of the profile, and never recall it again. Its message stays."""
        return erasing("DELETE", path(_USER + "/profile/{}", user, id), wait=wait)

    @route
    def pin(self, user: str, key: str, value: str, **options: Unpack[FactOptions]) -> Call[Fact]:
        """Put a fact in the system prompt of every context. Pin only what you trust."""
        return Call("PUT", path(_FACT, user, key), Fact.read, {"value": value, **options})

    @listing
    def facts(
        self,
        user: str,
        *,
        session: str | None = None,
        origin: Literal["app", "extracted"] | None = None,
    ) -> Pages[Fact]:
        """All the user's facts, or those that hold in `session`."""
        url = path(_USER + "/facts", user)
        return Pages(url, "facts", Fact.read, None, session=session, origin=origin)

    @route
    def fact(self, user: str, key: str, *, session: str | None = None) -> Call[Fact]:
        return Call("GET", path(_FACT, user, key), Fact.read, query={"session": session})

    @route
    def fact_history(self, user: str, key: str, *, session: str | None = None) -> Call[list[Fact]]:
        """The fact's versions. The last is the current one."""
        url = path(_FACT + "/history", user, key)
        return Call("GET", url, Fact.list_at("versions"), query={"session": session})

    @route
    def promote_fact(self, user: str, key: str, *, session: str) -> Call[Fact]:
        """Make a session's fact hold in all of the user's sessions, as one that you pinned."""
        url = path(_FACT + "/promote", user, key)
        return Call("POST", url, Fact.read, query={"session": session}, repeatable=False)

    @route
    def summaries(self, user: str, session: str) -> Call[Summaries]:
        return Call("GET", path(_SESSION + "/summaries", user, session), Summaries.read)

    @route
    def summarise(self, user: str, session: str) -> Call[Summaries]:
        """Summarise all but the last few messages now."""
        return Call("POST", path(_SESSION + "/summaries", user, session), Summaries.read, slow=True)

    @route
    def delete_message(
        self, user: str, session: str, id: str, *, wait: bool = False
    ) -> Call[Receipt]:
        """Erase a message and all that was made from it. `wait` also waits for the scrub."""
        return erasing("DELETE", path(_MESSAGES + "/{}", user, session, id), wait=wait)

    @route
    def delete_session(self, user: str, session: str, *, wait: bool = False) -> Call[Receipt]:
        return erasing("DELETE", path(_SESSION, user, session), wait=wait)

    @route
    def delete_fact(
        self, user: str, key: str, *, session: str | None = None, wait: bool = False
    ) -> Call[Receipt]:
        return erasing("DELETE", path(_FACT, user, key), session=session, wait=wait)

    @route
    def preview_erasure(
        self,
        user: str,
        phrase: str | None = None,
        *,
        query: str | None = None,
        k: int | None = None,
        session: str | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Call[Preview]:
        """Find all that holds `phrase`, or the `k` messages closest to `query`. Erases nothing."""
        body: Json = {"phrase": phrase, "query": query, "k": k, "session": session}
        body |= {"limit": limit, "cursor": cursor}
        return Call("POST", path(_USER + "/erasures/preview", user), Preview.read, body, slow=True)

    @route
    def delete_messages(
        self, user: str, messages: Iterable[Match | SearchResult | Message], *, wait: bool = False
    ) -> Call[Receipt]:
        """Erase messages from a preview, a search or a listing, all or none."""
        body = {"messages": [{"session": each.session, "id": each.id} for each in messages]}
        return erasing("POST", path(_USER + "/erasures", user), body, wait=wait)

    @route
    def delete_phrase(
        self,
        user: str,
        phrase: str,
        *,
        redact: bool = False,
        session: str | None = None,
        messages: Iterable[Match | SearchResult | Message] | None = None,
        wait: bool = False,
    ) -> Call[Receipt]:
        """Erase all that holds the phrase. With `redact`, erase only the phrase itself."""
        body: Json = {"phrase": phrase, "redact": redact, "session": session}
        if messages is not None:
            body["messages"] = [{"session": each.session, "id": each.id} for each in messages]
        return erasing("POST", path(_USER + "/erasures", user), body, wait=wait)

    @listing
    def export(self, user: str, *, only: Literal["messages"] | None = None) -> Lines[Json]:
        """All that is stored of the user, record by record."""
        return Lines("GET", path(_USER + "/export", user), dict, query={"only": only})

    @route
    def issue_token(self, user: str, *, seconds: int | None = None) -> Call[Token]:
        """A short-lived credential that opens this user's data alone."""
        return Call("POST", path(_USER + "/tokens", user), Token.read, {"seconds": seconds})


def erasing(method: str, url: str, body: Json | None = None, **query: object) -> Call[Receipt]:
    return Call(method, url, Receipt.read, body, query, slow=True)
