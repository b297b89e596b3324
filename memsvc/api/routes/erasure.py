from typing import Annotated, Self

from fastapi import Body, Depends, Path, Query
from pydantic import Field, model_validator

from memsvc import limits
from memsvc.api.dependencies import CallerDep, MemoryDep, SessionId, UserDep
from memsvc.api.routing import new_router
from memsvc.erasure.phrases.preview import MessageRef, PhraseText, Preview, PreviewRequest
from memsvc.erasure.receipts import Receipt, ReceiptPage, ReceiptQuery
from memsvc.erasure.retention.periods import AppRetention, UserRetention
from memsvc.erasure.retention.runs import RetentionReport
from memsvc.errors import Forbidden, InvalidInput
from memsvc.policy import RetentionPolicy
from memsvc.schema import Id, Model, Moment

router = new_router("forgetting")


class EraseRequest(Model):
    messages: list[MessageRef] | None = Field(
        default=None,
        min_length=1,
        max_length=limits.BATCH_MESSAGES,
        description="Erases these. With `phrase`, it is looked for only in these.",
    )
    phrase: PhraseText | None = None
    redact: bool = Field(default=False, description="Erase only the phrase, and keep the rest.")
    session: Id | None = Field(default=None, description="Look for `phrase` only here.")

    @model_validator(mode="after")
    def _is_clear(self) -> Self:
        if self.phrase is None and (self.messages is None or self.redact or self.session):
            raise ValueError("give `phrase`, or else `messages` alone")
        if self.messages and self.session:
            raise ValueError("give `messages` or `session`, not both")
        return self


class RetentionRequest(Model):
    dry_run: bool = Field(default=False, description="Count what is due, and change nothing.")
    as_of: Moment | None = Field(default=None, description="For a dry run: what is due by then.")

    @model_validator(mode="after")
    def _erases_nothing_early(self) -> Self:
        if self.as_of and not self.dry_run:
            raise ValueError("`as_of` needs `dry_run`")
        return self


async def _wait(
    caller: CallerDep,
    wait: Annotated[bool, Query(description="Answer only once the data is scrubbed.")] = False,
) -> bool:
    # A scrub rewrites the whole store, which one user must not be able to order again and again.
    if wait and caller.user is not None:
        raise Forbidden("wait: needs a key, not a user's token.")
    return wait


Wait = Annotated[bool, Depends(_wait)]


@router.delete("/v1/users/{user}/sessions/{session}/messages/{id}")
def erase_message(
    memory: MemoryDep,
    user: UserDep,
    session: SessionId,
    id: Annotated[Id, Path(examples=["m2"])],
    wait: Wait,
) -> Receipt:
    """Erase a message and all that was made from it. Its id cannot be used again."""
    return memory.erasures.erase_messages(user, [MessageRef(session=session, id=id)], wait=wait)


@router.delete("/v1/users/{user}/sessions/{session}")
def erase_session(memory: MemoryDep, user: UserDep, session: SessionId, wait: Wait) -> Receipt:
    """Erase a session with its messages, summaries and facts."""
    return memory.erasures.erase_session(user, session, wait=wait)


@router.delete("/v1/users/{user}/facts/{key}")
def erase_fact(
    memory: MemoryDep,
    user: UserDep,
    key: Annotated[Id, Path(examples=["language"])],
    wait: Wait,
    session: Annotated[Id | None, Query(description="For a fact pinned to one session.")] = None,
) -> Receipt:
    """Erase a fact with its earlier values. A message that it was extracted from stays."""
    return memory.erasures.erase_fact(user, key, session, wait=wait)


@router.post("/v1/users/{user}/erasures/preview")
def preview_erasure(
    memory: MemoryDep,
    user: UserDep,
    request: Annotated[PreviewRequest, Body(examples=[{"phrase": "A-10293"}])],
) -> Preview:
    """Find a phrase in all that is stored, or messages by a search. This erases nothing."""
    return memory.erasures.preview(user, request)


@router.post("/v1/users/{user}/erasures")
def erase_messages(
    memory: MemoryDep,
    user: UserDep,
    request: Annotated[
        EraseRequest, Body(examples=[{"messages": [{"session": "chat-1", "id": "m1"}]}])
    ],
    wait: Wait,
) -> Receipt:
    """Erase these messages, or erase or redact a phrase wherever it stands. All or nothing."""
    if request.phrase is None:
        return memory.erasures.erase_messages(user, request.messages or [], wait=wait)
    return memory.erasures.erase_phrase(
        user,
        request.phrase,
        redact=request.redact,
        session=request.session,
        named=request.messages,
        wait=wait,
    )


@router.delete("/v1/admin/users/{user}")
def erase_user(memory: MemoryDep, user: UserDep, wait: Wait) -> Receipt:
    """Erase a user and everything of theirs, legal hold or not."""
    return memory.erasures.erase_user(user, wait=wait)


@router.delete("/v1/admin/app")
def erase_app(
    memory: MemoryDep,
    caller: CallerDep,
    confirm: Annotated[Id, Query(description="The name of this key's app.", examples=["default"])],
    wait: Wait,
) -> Receipt:
    """Erase every user of this key's app. Its keys, policy and receipts stay."""
    if confirm != caller.app:
        raise InvalidInput("confirm", "must be the name of this key's app")
    return memory.erasures.erase_app(caller.app, wait=wait)


@router.get("/v1/admin/erasures")
def list_erasures(
    memory: MemoryDep, caller: CallerDep, query: Annotated[ReceiptQuery, Query()]
) -> ReceiptPage:
    """Receipts, newest first."""
    return memory.erasures.receipts.list(caller.app, query)


@router.get("/v1/admin/erasures/{id}")
def get_erasure(memory: MemoryDep, caller: CallerDep, id: Id) -> Receipt:
    return memory.erasures.receipts.get(caller.app, id)


@router.post("/v1/admin/retention")
def run_retention(
    memory: MemoryDep,
    caller: CallerDep,
    wait: Wait,
    request: Annotated[RetentionRequest | None, Body(examples=[{"dry_run": True}])] = None,
) -> RetentionReport:
    """Erase what has expired in this key's app."""
    asked = request or RetentionRequest()
    return memory.erasures.expire(caller.app, dry_run=asked.dry_run, as_of=asked.as_of, wait=wait)


@router.get("/v1/admin/retention")
def get_retention(memory: MemoryDep, caller: CallerDep) -> AppRetention:
    """The app's periods in force, its holds, and the last and next run."""
    return memory.erasures.periods.for_app(caller.app)


@router.get("/v1/admin/users/{user}/retention")
def get_user_retention(memory: MemoryDep, user: UserDep) -> UserRetention:
    """The user's periods in force, their holds, and what the next run will erase."""
    return memory.erasures.periods.for_user(user)


@router.put("/v1/admin/users/{user}/retention")
def put_user_retention(
    memory: MemoryDep,
    user: UserDep,
    overrides: Annotated[RetentionPolicy, Body(examples=[{"legal_hold": True}])],
) -> UserRetention:
    """Set one user's periods or legal hold. Fields left out stay; a null period is the app's."""
    return memory.erasures.periods.override(user, overrides)
