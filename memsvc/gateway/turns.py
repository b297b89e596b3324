"""What a model call asks of the store: a context before it, and its reply stored after it."""

import json
import re
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import quote
from weakref import WeakValueDictionary

from cachetools import cached
from pydantic import ValidationError
from pydantic_core import to_json

from memsvc import limits
from memsvc.context.models import Context
from memsvc.context.options import ContextRequest
from memsvc.conversations.batches import Batch
from memsvc.conversations.references import find_response, session_tokens
from memsvc.errors import InvalidInput
from memsvc.gateway.providers.base import ModelCall
from memsvc.interpreter import interpreter
from memsvc.llm.messages import Json
from memsvc.llm.reading import read_message
from memsvc.llm.tokens import estimate_json, estimate_text
from memsvc.memory import Memory
from memsvc.schema import first_fault
from memsvc.store.scope import Scope, UserRef
from memsvc.strict_json import parse_json

# Memory, and the instructions that a provider adds for tools, come on top of what was sent.
_ADDED_TOKENS = 8_000
_SMALLEST_WINDOW_TOKENS = 1_000


@dataclass(slots=True)
class Turn:
    memory: Memory
    user: UserRef
    session: str
    call: ModelCall
    asked: ContextRequest
    context: Context
    reply_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    is_stored: bool = False
    """Whether storing the reply has begun."""

    @property
    def headers(self) -> dict[str, str]:
        """The ids that the app needs to look at this turn, or to erase it."""
        ids = {
            "x-memsvc-session": self.session,
            "x-memsvc-context": self.context.context_id,
            "x-memsvc-message": "".join(self.context.parts.recent[-1:]),
            "x-memsvc-reply": self.reply_id,
        }
        return {name: quote(value, safe=":@") for name, value in ids.items() if value}

    def shorten(self) -> bool:
        """Halves the context, if that takes no more than summarising older turns."""
        if (tokens := self.context.tokens.total) < _SMALLEST_WINDOW_TOKENS:
            return False
        asked = self.asked.model_copy(update={"budget_tokens": tokens // 2})
        assemble = partial(self.memory.contexts.assemble, self.user, self.session)
        try:
            trial = assemble(asked.model_copy(update={"dry_run": True}))
        except InvalidInput:
            return False
        newest = trial.parts.recent[-1]
        if any(edit.type == "cut" and newest in edit.messages for edit in trial.edits):
            return False
        self.context = assemble(asked)
        return True

    def store_reply(self) -> None:
        """It goes right after what it answers, whatever else has been written since."""
        # Reading it back checks it, and joins the halves of an emoji that came in two events.
        answer = json.dumps([self.call.reply(), self.call.answer.get("usage")])
        reply, usage = parse_json(answer.encode())
        if not read_message(self.call.format, reply).is_empty:
            batch = Batch(
                messages=[*self.asked.messages, reply | {"id": self.reply_id}],
                history=True,
                format=self.call.format,
                context_id=self.context.context_id,
                usage=usage,
            )
            self.memory.conversations.add(self.user, self.session, batch)


@interpreter.holding()
def begin_turn(memory: Memory, user: UserRef, session: str | None, call: ModelCall) -> Turn | None:
    """Stores what is new in the request, and assembles its context. None if nobody speaks in it."""
    # Room is left for a previous response and for the reply.
    history = call.history[2 - limits.BATCH_MESSAGES :]
    if not (history or call.previous_id):
        return None
    try:
        if session or call.previous_id:
            return _assemble(memory, user, session, call, history)
        # A retry waits for the call that it repeats, or the two would open a session each.
        with _lock_for(user, to_json(history[-1])):
            session = memory.conversations.find_session(user, call.format, history)
            return _assemble(memory, user, session, call, history)
    except ValidationError as error:
        raise first_fault(error) from None
    except InvalidInput as error:
        raise InvalidInput(_as_sent(error.field, call), error.detail) from None


def _assemble(
    memory: Memory, user: UserRef, session: str | None, call: ModelCall, history: list[Json]
) -> Turn:
    with memory.database.reading(user) as scope:
        if call.previous_id:
            session, reply = find_response(scope, call.previous_id)
            history = [reply, *history]
        session = session or uuid.uuid4().hex
        options = _budget(scope, session, call) | call.context_fields()
    asked = ContextRequest(messages=history, history=True, dry_run=call.only_counts, **options)
    return Turn(memory, user, session, call, asked, memory.contexts.assemble(user, session, asked))


@cached(WeakValueDictionary(), lock=threading.Lock())
def _lock_for(user: UserRef, last_message: bytes) -> threading.Lock:
    """The same lock for the same arguments, for as long as it is in use."""
    return threading.Lock()


def _as_sent(context_field: str, call: ModelCall) -> str:
    """A field of the context's request, by the name that it has in the client's."""
    shift = len(call.opening) - bool(call.previous_id)
    return re.sub(
        r"^messages\.(\d+)", lambda at: f"{call.history_field}.{int(at[1]) + shift}", context_field
    )


def _budget(scope: Scope, session: str, call: ModelCall) -> Json:
    """The model's budget from the policy, or else one that holds all that the client sent."""
    if budget := scope.policy.gateway.budget_for(str(call.body.get("model"))):
        return {"budget_tokens": budget}
    needed = _sent_tokens(call) + _ADDED_TOKENS
    if call.refers_to_store():
        needed += session_tokens(scope, session)
    # It grows in steps, since the shares of the summary and the facts depend on it.
    budget = scope.policy.context.budget_tokens
    while budget < needed:
        budget *= 2
    return {"budget_tokens": min(budget, limits.BUDGET_TOKENS), "early_rewrites": False}


def _sent_tokens(call: ModelCall) -> int:
    """Text is estimated in one piece, which is quick. Only messages with media have to be read."""
    if not call.media.search(text := to_json(call.body).decode()):
        return estimate_text(text)
    tokens, plain = 0, []
    for message in call.history:
        if not call.media.search(to_json(message).decode()):
            plain.append(message)
            continue
        with suppress(InvalidInput):  # The write refuses it, and names the field.
            tokens += read_message(call.format, message).tokens
    return tokens + estimate_json(call.body | {call.history_field: call.opening + plain})
