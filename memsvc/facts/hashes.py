"""What is kept of an extracted fact besides its text, so that it is known again once removed."""

import zlib
from typing import Any, NamedTuple

from memsvc.facts.extract.values import find_values
from memsvc.text.normalising import plain
from memsvc.text.terms import keywords


class FactHashes(NamedTuple):
    sentence: int
    wording: list[int]
    """Of the words around its values."""
    values: list[int]

    @classmethod
    def of(cls, text: str, *, is_code: bool = False) -> "FactHashes":
        rest = plain(text)
        values = [] if is_code else find_values(rest)
        for value in reversed(values):
            rest = f"{rest[: value.start]} {rest[value.end :]}"
        wording = sorted(map(_hash, set(keywords(rest))))
        return cls(hash_sentence(text), wording, [_hash(value.text) for value in values])

    @classmethod
    def load(cls, stored: Any) -> "FactHashes":
        match stored:
            case [sentence, wording, [*values]]:
                # Version 0.1 stored a list of six for each value, with the hash second.
                hashes = [v[1] if isinstance(v, list) and len(v) > 1 else v for v in values]
                return cls(sentence, wording, hashes)
        raise ValueError("must be a list of three")


def hash_sentence(sentence: str) -> int:
    return _hash(" ".join(plain(sentence).lower().split()))


def _hash(text: str) -> int:
    return zlib.crc32(text.encode())
