"""Reads from the store just the messages that a context can use."""

from collections.abc import Iterator
from dataclasses import fields
from itertools import chain, takewhile
from operator import attrgetter

from sqlalchemy import bindparam, case, func

from memsvc.context.options import Options
from memsvc.context.prompt.system_messages import is_setting
from memsvc.context.session.history import Entry, History
from memsvc.context.session.state import Window
from memsvc.erasure.retention.expiry_filter import first_expired_seq
from memsvc.llm.messages import Compaction, Thinking
from memsvc.store.expressions import among
from memsvc.store.scope import AnySelect, select_live
from memsvc.store.tables.conversations import messages
from memsvc.summaries.transcript import Transcript

_FIRST_PAGE = 256
_MOST_MESSAGES = 40_000
"""Anthropic takes 100,000, and pairing up tool calls may add to them."""
_MOST_PROMPTS = 32
_CLEARED_TOKENS = 40

_m = messages.c
_COLUMNS = tuple(each.name for each in fields(Entry) if each.init)
_IN_SESSION = _m.session_id == bindparam("session")
_BETWEEN = _m.seq.between(bindparam("first"), bindparam("last"))
_ENTRIES = select_live(messages, *_m[_COLUMNS]).where(_IN_SESSION)
_PAGE = _ENTRIES.where(_BETWEEN).order_by(_m.seq.desc()).limit(bindparam("limit"))
_BY_SEQ = _ENTRIES.where(among(_m.seq, "seqs"))
_FROM_USER = _PAGE.where(_m.role == "user")
_FROM_SYSTEM = _PAGE.where(_m.role == "system")
_FIRST_SPOKEN = (
    select_live(messages, _m.seq).where(_IN_SESSION, _m.role != "system").order_by(_m.seq).limit(1)
)
_PROMPTS = (
    _ENTRIES.where(_m.seq < _FIRST_SPOKEN.correlate(None).scalar_subquery())
    .order_by(_m.seq)
    .limit(_MOST_PROMPTS)
)
_TOTALS = select_live(
    messages,
    func.count(),
    func.coalesce(func.sum(_m.tokens), 0),
    func.max(case((_m.role == "system", _m.seq))),
).where(_IN_SESSION, _BETWEEN)


def load_history(transcript: Transcript, window: Window, options: Options) -> History:
    scope, session = transcript.scope, transcript.session_id
    entries, complete = _read_back(transcript, window.start, options)
    if complete and not window.start:
        prompts = list(takewhile(lambda entry: entry.role == "system", entries[:_MOST_PROMPTS]))
    else:
        prompts = _load(transcript, _PROMPTS)
    first = max(window.start, prompts[-1].seq + 1 if prompts else 0)
    held = [entry for entry in entries if entry.seq >= first or is_setting(entry.message)]

    before = min(window.start, transcript.stored_seq + 1)
    seqs = [seq for seq in (*window.carried, window.compaction) if 0 < seq < before]
    earlier = _load(transcript, _BY_SEQ, seqs=seqs) if seqs else []
    unloaded, unloaded_seq = (0, 0), 0
    if not complete:
        last = min(entries[0].seq - 1, transcript.stored_seq)
        totals = scope.run(_TOTALS, session=session, first=first, last=last)
        count, tokens, system_seq = totals.one()
        earlier += _settings(transcript, window.start, system_seq or min(first - 1, last))
        if not any(entry.starts_turn for entry in entries):
            earlier += _task(transcript, window.start, last)
        if count:
            kept = [entry.tokens for entry in earlier if entry.seq >= first]
            unloaded, unloaded_seq = (count - len(kept), int(tokens) - sum(kept)), last

    texts = [entry.message.text for entry in prompts if not is_setting(entry.message)]
    earlier.sort(key=attrgetter("seq"))
    history = History(earlier + held, texts, unloaded, unloaded_seq)
    history.mark_program_results(options.format)
    if history.block_types & {Thinking, Compaction}:
        history.expired_seq = first_expired_seq(scope, session)
    return history


def _load(transcript: Transcript, statement: AnySelect, **values: object) -> list[Entry]:
    rows = transcript.scope.run(statement, session=transcript.session_id, **values)
    return [Entry(*row) for row in rows]


def _settings(transcript: Transcript, first: int, last: int) -> list[Entry]:
    """The system messages that apply to all that follows them, however far back they lie."""
    found = _load(transcript, _FROM_SYSTEM, first=first, last=last, limit=_MOST_PROMPTS)
    return [entry for entry in found if is_setting(entry.message)]


def _task(transcript: Transcript, first: int, last: int) -> Iterator[Entry]:
    """The user's words since the start of a tool loop that is too long to load."""
    for entry in _load(transcript, _FROM_USER, first=first, last=last, limit=8):
        yield entry
        if entry.starts_turn:
            return


def _read_back(transcript: Transcript, first: int, options: Options) -> tuple[list[Entry], bool]:
    """From the end back to `first`, or until no budget could hold more."""
    new = (Entry(*attrgetter(*_COLUMNS)(each)) for each in reversed(transcript.new_messages))
    entries: list[Entry] = []
    clears = options.clearing.mode != "off"
    fewest = max(2 * options.summaries.keep_messages + 3, len(transcript.new_messages))
    # Reported usage may show that the estimate is high.
    spare = options.budget_tokens * 1.5
    for entry in chain(new, _newest_first(transcript, first)):
        # Stopping between a call and its result would make the result an orphan.
        enough = spare < 0 and len(entries) >= fewest and entries[-1].role != "tool"
        if enough or len(entries) == _MOST_MESSAGES:
            return entries[::-1], False
        entries.append(entry)
        small = entry.role == "tool" and (clears or entry.tokens > options.budget_tokens)
        spare -= _CLEARED_TOKENS if small else min(entry.tokens, options.budget_tokens // 2)
    return entries[::-1], True


def _newest_first(transcript: Transcript, first: int) -> Iterator[Entry]:
    last, limit = transcript.stored_seq, _FIRST_PAGE
    while last >= max(first, 1):
        page = {"session": transcript.session_id, "first": first, "last": last, "limit": limit}
        rows = transcript.scope.run(_PAGE, **page).all()
        yield from (Entry(*row) for row in rows)
        last, limit = rows[-1].seq - 1 if len(rows) == limit else 0, min(limit * 2, 4_096)
