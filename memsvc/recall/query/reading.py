"""Turns a query's text into what the ranking needs."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from memsvc.recall.chunking import MAX_BYTES
from memsvc.recall.query import patterns
from memsvc.recall.query.times import Times, read_times
from memsvc.recall.query.turns import count_words, ends, weigh_turns
from memsvc.text.normalising import fold
from memsvc.text.terms import STOP_WORDS, find_identifiers, find_terms, without_stop_words

_KEYWORD_BYTES = 4_000
_EARLIER_TURN_BYTES = 300


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    """The newest turn, after the one that set its topic if it is a follow-up."""
    to_embed: list[tuple[str, float]]
    """Texts with their weights."""
    subject: str
    """The words that carry its subject."""
    terms: dict[str, float]
    """Each with its weight."""
    identifiers: frozenset[str]
    speakers: frozenset[str]
    """The folded names of the speakers whom it names."""
    role: str | None
    """Whose words it asks for, when it says "I" or "you"."""
    times: Times
    only_time: bool
    """Whether it names a time and no subject. Messages are then found by their dates alone."""
    personal: bool
    """Whether it is about what is "mine", or what "I" or "you" did. Such a turn needs memory."""
    asks_when: bool
    bare: bool
    """Whether it is only keywords, such as "Kyoto hotel"."""


def read_query(turns: Sequence[str], now: datetime, speakers: Collection[str]) -> Query:
    """`turns` end with the user's newest. `speakers` are the folded names in the history."""
    (newest, weight), *earlier = weigh_turns(turns)
    weighted = [(ends(newest, _KEYWORD_BYTES), weight)]
    weighted += [(ends(turn, _EARLIER_TURN_BYTES), weight) for turn, weight in earlier]
    # A follow-up that cannot stand alone takes who and when from the turn that set its topic.
    text = "\n".join(turn for turn, weight in weighted[1::-1] if weight >= 1).strip() or newest
    folded = fold(text)
    named = _find_named(speakers, folded, text)
    role = _sought_role(folded)
    times, undated = read_times(folded, now)

    weighted = [(_without_overview(turn), weight) for turn, weight in weighted]
    subjects = [(_subject(fold(turn), named), weight) for turn, weight in weighted]
    subject = without_stop_words(" ".join(subject for subject, _ in subjects))
    identifiers = find_identifiers(folded)
    terms = _weigh_terms(subjects) or dict.fromkeys(find_terms(folded), 1.0)
    terms |= dict.fromkeys(identifiers, 1.0)
    to_embed = [(ends(turn, MAX_BYTES).strip(), weight) for turn, weight in weighted]
    if role is None:
        to_embed = [(_as_spoken(turn, named), weight) for turn, weight in to_embed]
    only_time = bool(
        times and not count_words(patterns.ANY_EVENT.sub(" ", _subject(undated, named)))
    )
    return Query(
        text=ends(text, MAX_BYTES),
        to_embed=to_embed,
        subject=subject or without_stop_words(folded),
        terms={} if only_time else terms,
        identifiers=frozenset(identifiers),
        speakers=frozenset(named),
        role=role,
        times=times,
        only_time=only_time,
        personal=bool(
            patterns.ABOUT_OWN.search(folded) or (role and patterns.LOOKS_BACK.search(folded))
        ),
        asks_when=bool(patterns.ASKS_WHEN.search(folded)),
        bare=not earlier and subject.split() == folded.split(),
    )


def _without_overview(turn: str) -> str:
    rest, found = patterns.OVERVIEW.subn("", turn)
    return " ".join(rest.split()) if found and count_words(rest) else turn


def _subject(folded: str, named: Mapping[str, re.Pattern[str]]) -> str:
    # People seldom say their own name, so as a keyword it would find the other speaker.
    for pattern in (patterns.LAST_SESSION, patterns.FRAMING, *named.values()):
        folded = pattern.sub(" ", folded)
    return folded


def _weigh_terms(subjects: Sequence[tuple[str, float]]) -> dict[str, float]:
    """A term that is in several turns gets the highest of their weights."""
    by_weight = sorted(subjects, key=lambda each: each[1])
    return {term: weight for subject, weight in by_weight for term in find_terms(subject)}


def _sought_role(folded: str) -> str | None:
    if patterns.ABOUT_THE_ASSISTANT.search(folded):
        return None if patterns.ABOUT_BOTH.search(folded) else "assistant"
    return "user" if patterns.ABOUT_THE_USER.search(folded) else None


def _find_named(speakers: Collection[str], folded: str, text: str) -> dict[str, re.Pattern[str]]:
    """The speakers whom the query names, each with a pattern for the name as it is written.

    Part of a name will do, unless it belongs to another speaker's full name in the query.
    """
    whole = {
        name: pattern
        for name in speakers
        if name in folded and (pattern := _as_word(name)).search(folded)
        # Will is a name only with a capital, and not at the start.
        if name not in STOP_WORDS or name.title() in text[1:]
    }
    for pattern in whole.values():
        text = pattern.sub(" ", text)
    parts = {fold(part) for part in patterns.NAME_PART.findall(text)} - STOP_WORDS
    return whole | {
        name: _as_word(part)
        for part in parts
        for name in speakers
        if name not in whole and part in name
        # A Japanese name is often written without a space.
        if part in name.split() or (not part.isascii() and name.startswith(part))
    }


def _as_spoken(text: str, named: Mapping[str, re.Pattern[str]]) -> str:
    """Makes "Ken: Where is my car?" of "Where is Ken's car?". Ken's own words look like that."""
    if len(named) != 1:
        return text
    [pattern] = named.values()
    if not (found := pattern.search(text)):
        return text
    me = "I" if found["name"].isascii() else "私"
    spoken = pattern.sub(lambda each: "my" if each["possessive"] else me, text)
    return f"{found['name']}: {spoken}"


def _as_word(name: str) -> re.Pattern[str]:
    return re.compile(
        rf"(?<![a-z0-9])(?P<name>{re.escape(name)})(?:(?P<possessive>['’]s)|さん)?(?![a-z0-9])",
        re.IGNORECASE,
    )
