"""Shares the room beside the newest turn between snippets and statements."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from memsvc.llm.tokens import estimate_text
from memsvc.profile.classifiers import Need
from memsvc.profile.index import CODES, LIKELY, MAYBE_A_CHANGE, PLAUSIBLE
from memsvc.profile.overlaps import around, find_echoes, is_answer, without_bare_replies
from memsvc.profile.ranking import Ranked, rank_core, rank_for_turn
from memsvc.profile.selection import HEADING_TOKENS, LINE_TOKENS, StatementSelection
from memsvc.profile.view import CORE_TOKENS, TOP_SCORE, ProfileView
from memsvc.recall.index.arrays import largest
from memsvc.recall.models import Snippet
from memsvc.recall.retrieval import Retrieved
from memsvc.recall.service import Recall
from memsvc.store.tables.statements import REMOVED

# Of the room, what statements must leave to snippets: for advice, and for a question on the past.
_SNIPPET_SHARE, _LOOKUP_SHARE = 0.12, 0.9
# The chance from which a turn counts wholly as such a question: missing its answer costs the most.
_SURE_LOOKUP = 0.3
_MATCHES = 40
# Kept back for the changes of what the snippets will say.
_CHANGES_SHARE = 0.08
# A reply says nothing of its own if this share of its words is from an outdated statement.
_BARE_ECHO = 0.3
_SNIPPET_LINE_TOKENS, _SNIPPET_HEADING_TOKENS = 4, 15


class Sent(NamedTuple):
    """What a request holds before anything is recalled."""

    message_ids: Collection[int] = ()
    core_ids: Collection[int] = ()
    core: Collection[Snippet] = ()
    """Those of them that the exact values and the summary do not quote."""
    core_tokens: int = 0
    core_as_of: int = 0
    """The user's version when the core was chosen."""
    value_message_ids: Collection[int] = ()
    """The messages that its exact values come from."""


class Room(NamedTuple):
    tokens: int
    statement_tokens: int
    """The most that go to statements for their nearness to the turn."""
    matches: int | None


def share_room(
    profile: ProfileView, recall: Recall, found: Retrieved | None, sent: Sent, room: Room
) -> list[Snippet]:
    """Snippets and then statements, with no words in common."""
    core = profile.places("id", sent.core_ids)
    selection = _news_since_the_prefix(profile, core, sent, room.tokens)
    need = Need(general=0, personal=0, lookup=1)
    snippets: list[Snippet] = []
    if found:
        if found.vector is not None:
            need = profile.classifiers().need(found.query.text, found.vector)
        ranked = _rank(profile, found, need, selection)
        tokens = selection.spare_tokens - _kept_for_statements(
            profile, found, need, ranked, selection.spare_tokens, room
        )
        picked = recall.snippets(found, k=room.matches, budget_tokens=tokens, general=need.general)
        snippets, quoted = _take_snippets(profile, found, picked, selection)
        others = {place: score for place, score in ranked.items() if place not in quoted}
        selection.fill(others, room.statement_tokens)

    with profile.database.reading_again(profile.scope) as scope:
        statements = profile.load(scope, selection.scores)
    removed = np.flatnonzero(profile.rows["kind"] == CODES[REMOVED]).tolist()
    elsewhere = profile.spans([*core, *removed, *selection.scores])
    pieces = [
        piece for each in snippets for piece in around(each, elsewhere.get(each.message_id, ()))
    ]
    if found and found.query.role == "assistant":
        return [*pieces, *statements]
    # A question about the past may be after a reply, unless that only answered a statement.
    moved = snippets if need.lookup > _SURE_LOOKUP else [*statements, *sent.core]
    return [*without_bare_replies(pieces, moved), *statements]


def _news_since_the_prefix(
    profile: ProfileView, core: list[int], sent: Sent, tokens: int
) -> StatementSelection:
    """The prefix stays as it is, so what has been said since it was written goes by the turn."""
    rows, in_messages = profile.rows, profile.places("message_id", sent.message_ids)
    selection = StatementSelection(rows, profile.visible, tokens, [*core, *in_messages])
    for place in (*core, *profile.places("message_id", sent.value_message_ids)):
        selection.add_changes(place, TOP_SCORE)
    for place in in_messages:
        selection.add_changes(place, TOP_SCORE, LIKELY)
    newer = rank_core(rows, profile.visible & (rows["id"] > sent.core_as_of))
    selection.fill(dict.fromkeys(newer, TOP_SCORE - 1), min(CORE_TOKENS, tokens // 3))
    return selection


def _rank(
    profile: ProfileView, found: Retrieved, need: Need, selection: StatementSelection
) -> Ranked:
    if found.vector is None or not len(profile.rows):
        return {}
    [meaning] = profile.classifiers().meanings([found.query.text], found.vector[None])
    is_general = not found.needs_memory(need.general)
    selection.doubtful_odds = LIKELY if is_general else PLAUSIBLE
    margins = _score_margins(found)
    return rank_for_turn(profile.rows, profile.visible, meaning, margins, is_general=is_general)


def _kept_for_statements(
    profile: ProfileView, found: Retrieved, need: Need, ranked: Ranked, spare: int, room: Room
) -> int:
    """The tokens that snippets may not take."""
    # A turn that names someone in the chat asks about the past, whatever its wording.
    lookup = 1.0 if found.query.speakers and found.query.role is None else need.lookup
    share = _SNIPPET_SHARE + min(lookup / _SURE_LOOKUP, 1) * (_LOOKUP_SHARE - _SNIPPET_SHARE)
    wanted = int(profile.rows["tokens"][[*ranked]].sum())
    wanted += len(ranked) * (LINE_TOKENS + HEADING_TOKENS)
    most = max(min(room.statement_tokens, spare * (1 - share)), spare * _CHANGES_SHARE)
    return int(min(wanted, most))


def _take_snippets(
    profile: ProfileView, found: Retrieved, picked: Sequence[Snippet], selection: StatementSelection
) -> tuple[list[Snippet], set[int]]:
    """Those that fit with their changes, and the places of the rows that they quote.

    One that is nothing but statements is chosen as those, and so is later cut to nothing.
    """
    spans = profile.spans(profile.places("message_id", {each.message_id for each in picked}))
    kept, quoted, headings = set[Snippet](), set[int](), set[object]()
    for snippet in sorted(picked, key=lambda each: -each.score):
        within = [
            span
            for span in spans.get(snippet.message_id, ())
            if span.start < snippet.stop and snippet.start < span.stop
        ]
        # Statements follow the snippets, so a change must join them to come after what it changes.
        statements = [
            span
            for span in within
            if profile.rows.is_statement(span.place)
            or profile.rows["change"][span.place] > MAYBE_A_CHANGE
        ]
        if statements and not any(around(snippet, statements)):
            if all(selection.add(span.place, snippet.score) for span in statements):
                kept.add(snippet)
            continue
        is_reply = snippet.role == "assistant"
        echoes = find_echoes(snippet.text, profile.rows, profile.visible) if is_reply else {}
        is_echo = found.query.role != "assistant" and max(echoes.values(), default=0) >= _BARE_ECHO
        if is_echo and found.pool and not is_answer(snippet, found.pool, profile.rows):
            continue
        heading = (snippet.session, snippet.created_at.date())
        tokens = estimate_text(snippet.text) + _SNIPPET_LINE_TOKENS
        tokens += _SNIPPET_HEADING_TOKENS * (heading not in headings)
        if tokens <= selection.spare_tokens or not len(profile.rows):
            selection.spare_tokens -= tokens
            repeated = [*echoes, *(span.place for span in within)]
            if all(selection.add_changes(place, snippet.score) for place in repeated):
                kept.add(snippet)
                quoted.update(span.place for span in within)
                headings.add(heading)
            else:
                selection.spare_tokens += tokens
    return [each for each in picked if each in kept], quoted


def _score_margins(found: Retrieved) -> dict[int, float]:
    """For the messages that the search found best, by how far they beat the last of those."""
    if found.pool is None:
        return {}
    best = largest(found.scores, _MATCHES)
    best = best[found.scores[best].argsort()]
    leads = found.scores[best] - found.scores[best[0]]
    return dict(zip(found.pool.message_id[best].tolist(), leads.tolist(), strict=True))
