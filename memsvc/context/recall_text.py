"""Memory as one block of text, for tools that write their own prompt."""

from datetime import UTC
from typing import Any

from pydantic import Field

from memsvc import limits
from memsvc.context.models import FactPart, RecalledParts, quoted_parts
from memsvc.context.options import ContextRequest, resolve
from memsvc.context.prompt.dates import Calendar
from memsvc.context.prompt.instructions import write_pinned
from memsvc.context.prompt.memory_blocks import write_snippets
from memsvc.context.searching import search
from memsvc.facts.pinned import app_facts
from memsvc.llm.tokens import estimate_text
from memsvc.policy import BudgetTokens
from memsvc.profile.service import Profiles
from memsvc.profile.sharing import Sent
from memsvc.recall.index.filters import Filters
from memsvc.recall.service import Recall
from memsvc.schema import Id, Model, Moment
from memsvc.store.database import Database
from memsvc.store.messages import find_session
from memsvc.store.scope import UserRef


class RecallRequest(Model):
    query: str = Field(min_length=1, max_length=limits.QUERY_CHARACTERS, pattern=r"\S")
    session: Id | None = Field(
        default=None, description="Adds its facts. A private one recalls only from itself."
    )
    budget_tokens: BudgetTokens = Field(default=2_400, description="The most tokens in `text`.")
    metadata: dict[str, Any] | None = Field(
        default=None, description="Recall only from messages with these keys and values."
    )
    now: Moment | None = None


class RecalledTokens(Model):
    facts: int
    profile: int
    snippets: int
    total: int = Field(description="Of `text`, which also gives the date.")


class Recalled(Model):
    text: str = Field(description="Empty if nothing was found. It is data: put it in a user turn.")
    parts: RecalledParts
    tokens: RecalledTokens


def recall_text(
    database: Database, recall: Recall, profiles: Profiles, user: UserRef, request: RecallRequest
) -> Recalled:
    for may_wait in (True, False):
        with database.reading(user) as scope:
            session = find_session(scope, request.session) if request.session else None
            session_id = session.id if session else None
            facts = app_facts(scope, session_id)
            view = recall.view(scope, session_id)
            profile = profiles.view(scope, session_id, Filters(metadata=request.metadata))
            if not (may_wait and profiles.lacks_recent(scope, session_id)):
                break
        profiles.wait_for_recent(scope, session_id)
    asked = ContextRequest(**request.model_dump(include={"budget_tokens", "metadata", "now"}))
    options = resolve(asked, scope)
    calendar = Calendar(options.zone or options.now.tzinfo or UTC)
    date = calendar.current_date(options.now).message
    spare = request.budget_tokens - date.tokens
    # The app's facts come first, but must leave the query its half.
    while (facts_tokens := estimate_text(write_pinned(facts))) > max(spare // 2, 0):
        facts = facts[: len(facts) * 9 // 10]
    spare -= facts_tokens

    options.snippet_tokens = spare
    found = search(recall, view, profile, [request.query], options, Sent(), spare) if view else ()
    blocks = write_snippets(found, spare, calendar)
    texts = [*filter(None, [write_pinned(facts)]), *(block.message.text for block in blocks)]
    text = "\n".join([date.text, *texts]) if texts else ""
    tokens = {block.part: estimate_text(block.message.text) for block in blocks}
    return Recalled(
        text=text,
        parts=RecalledParts(
            facts=[FactPart.of(fact, "app") for fact in facts],
            **quoted_parts([each for block in blocks for each in block.shows]),
        ),
        tokens=RecalledTokens(
            facts=facts_tokens,
            profile=tokens.get("profile", 0),
            snippets=tokens.get("snippets", 0),
            total=estimate_text(text),
        ),
    )
