"""Holds what a model wrote against its sources and the pinned facts."""

from memsvc.facts.literals import find_literals
from memsvc.facts.outdated import Claims, find_outdated
from memsvc.facts.pinned import extracted_facts
from memsvc.facts.terms import plain
from memsvc.store.scope import Scope
from memsvc.summaries.rows import StoredSummary
from memsvc.summaries.sections import Sections, without


def checked(scope: Scope, draft: StoredSummary, sections: Sections, sources: str) -> Sections:
    """Without the lines that give an outdated value, or an invented one for a pinned one.

    Under the exact values, no value may be invented at all.
    """
    outdated = find_outdated(scope, draft.session_id, draft.last_seq, draft.first_seq)
    pinned = Claims(extracted_facts(scope, draft.session_id, draft.last_seq + 1))
    sources = plain(sources)

    def invents(line: str) -> bool:
        line = plain(line)
        return any(line[each.start : each.end] not in sources for each in find_literals(line))

    def is_wrong(line: str) -> bool:
        return outdated.is_repeated_in(line) or (pinned.are_contradicted_by(line) and invents(line))

    kept = without(sections, is_wrong)
    return kept | {"exact_values": [line for line in kept["exact_values"] if not invents(line)]}
