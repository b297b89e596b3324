"""The facts that go into a context."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from sqlalchemy import bindparam, select, union

from memsvc.facts.versions import VERSIONS, FactVersion, background, group_versions, load_facts
from memsvc.llm.tokens import estimate_text
from memsvc.store.scope import Scope, owned
from memsvc.store.tables.facts import facts

LINE_TOKENS = 4
# Each doubling of the facts of one kind, or of one wording, costs the next of them this much.
_KIND_PENALTY = 4
_WORDING_PENALTY = 12
# What is said at the start tends to govern the whole session.
_OPENING_MESSAGES = 40
_OPENING_BONUS = 25

_IN_SESSION = facts.c.session_id == bindparam("session_id")
_USER_WIDE = VERSIONS.where(facts.c.session_id.is_(None))
_BY_APP = union(_USER_WIDE, VERSIONS.where(_IN_SESSION, facts.c.seq.is_(None)))

# Adding 0 keeps SQLite from walking the primary key through all of the user's facts.
_AS_OF = (facts.c.seq + 0 < bindparam("before_seq"), facts.c.id + 0 <= bindparam("as_of"))
_KEYS = select(facts.c.key).where(owned(facts), _IN_SESSION, *_AS_OF)
# Only the best, the first and the latest are ranked, so that a long session costs no more.
_CANDIDATE_KEYS = union(
    *(
        _KEYS.order_by(*order).limit(most).subquery().select()
        for most, order in (
            (100, (facts.c.score.desc(), facts.c.seq.desc(), facts.c.id.desc())),
            (100, (facts.c.seq, facts.c.id)),
            (30, (facts.c.seq.desc(), facts.c.id.desc())),
        )
    )
)
# Keys find the rows, among them the version that promotes a fact.
_EXTRACTED = VERSIONS.where(facts.c.key.in_(_CANDIDATE_KEYS), *_AS_OF)


def app_facts(scope: Scope, session_id: int | None) -> list[FactVersion]:
    """What the app pinned, by key. A session's fact hides the user's of the same key."""
    found = load_facts(scope, _BY_APP, session_id=session_id)
    found.sort(key=lambda versions: versions[-1].session_id is not None)
    by_key = {versions[-1].key: as_pinned(versions) for versions in found}
    return [by_key[key] for key in sorted(by_key)]


def extracted_facts(
    scope: Scope,
    session_id: int,
    before_seq: int,
    *,
    as_of: int | None = None,
    unstored: Iterable[FactVersion] = (),
) -> list[FactVersion]:
    """What the messages before `before_seq` gave, best first.

    `as_of` is an earlier `scope.version`: what was pinned or edited since is left out.
    `unstored` are the facts of a write that is only planned.
    """
    bounds = {"before_seq": before_seq, "as_of": scope.version if as_of is None else as_of}
    stored = (FactVersion(*row) for row in scope.run(_EXTRACTED, session_id=session_id, **bounds))
    found = group_versions([*stored, *(each for each in unstored if (each.seq or 0) < before_seq)])
    own = [versions for versions in found if versions[-1].session_id == session_id]
    by_value: dict[str, FactVersion] = {}
    for fact in map(as_pinned, ranked(own)):
        by_value.setdefault(fact.value, fact)
    return list(by_value.values())


def fit_facts(best_first: Iterable[FactVersion], budget_tokens: int) -> list[FactVersion]:
    """Those that fit, in the order in which they were said."""
    kept = []
    for fact in best_first:
        if fact.tokens + LINE_TOKENS <= budget_tokens:
            budget_tokens -= fact.tokens + LINE_TOKENS
            kept.append(fact)
    return sorted(kept, key=lambda fact: (fact.seq or 0, fact.id))


def ranked(found: Sequence[list[FactVersion]]) -> list[list[FactVersion]]:
    """By score, while no kind or wording crowds out the rest.

    Among equals the opening of a session and its latest facts take turns.
    """
    in_order = sorted(found, key=lambda versions: (versions[0].seq, versions[0].id))
    last = len(in_order) - 1
    worth: list[float] = [
        versions[-1].score + _OPENING_BONUS * ((versions[0].seq or 0) <= _OPENING_MESSAGES)
        for versions in in_order
    ]
    places = sorted(
        range(len(in_order)), key=lambda place: (-worth[place], min(place, 2 * (last - place) + 1))
    )
    seen: Counter[object] = Counter()
    for place in places:
        current = in_order[place][-1]
        wording = tuple(current.marks[1]) if current.marks else current.id
        seen.update((current.kind, wording))
        worth[place] -= _KIND_PENALTY * math.log2(seen[current.kind])
        worth[place] -= _WORDING_PENALTY * math.log2(seen[wording])
    return [in_order[place] for place in sorted(places, key=lambda place: -worth[place])]


def as_pinned(versions: list[FactVersion]) -> FactVersion:
    """The fact as a context shows it."""
    if not (earlier := background(versions)):
        return versions[-1]
    value = f"{earlier} → {versions[-1].value}"
    return replace(versions[-1], value=value, tokens=estimate_text(value))
