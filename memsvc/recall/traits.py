"""What a chunk is like, whatever the query. People state facts in some ways more than others."""

import re
from enum import IntFlag

from memsvc.recall.wording import FIRST_PERSON, SECOND_PERSON, TELLS_WHEN

# A number, a quotation, a name in mid-sentence or a loanword. A name after a comma is a greeting.
_SPECIFIC = re.compile(r'\d|["“「『]|[a-z] [A-Z][a-z]|[ァ-ヶ]{3}')


class Trait(IntFlag):
    """Stored with each chunk, so the values must not change."""

    ASKS = 1
    OF_SPEAKER = 2
    OF_LISTENER = 4
    TELLS_WHEN = 8
    SPECIFIC = 16
    OF_LONG_REPLY = 32


def find_traits(text: str, folded: str, *, of_long_reply: bool) -> Trait:
    leaning = len(FIRST_PERSON.findall(folded)) - len(SECOND_PERSON.findall(folded))
    present = {
        Trait.ASKS: "?" in folded,
        Trait.OF_SPEAKER: leaning > 0,
        Trait.OF_LISTENER: leaning < 0,
        Trait.TELLS_WHEN: TELLS_WHEN.search(folded),
        Trait.SPECIFIC: _SPECIFIC.search(text),
        Trait.OF_LONG_REPLY: of_long_reply,
    }
    return Trait(sum(trait for trait, found in present.items() if found))
