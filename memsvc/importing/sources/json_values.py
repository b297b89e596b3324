"""The values of a JSON or JSON Lines file, one at a time, each with its line."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

from memsvc.errors import InvalidInput

_CHUNK_CHARACTERS = 1 << 20
# Data frames write an empty cell as NaN.
_DECODER = json.JSONDecoder(parse_constant=lambda _: None, strict=True)
_CONTENT = re.compile(r"[^\s\ufeff]")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class Value(NamedTuple):
    line: int
    value: Any
    array: int
    """Which of the file's outermost arrays holds it, from 1. Outside any, 0."""
    error: str | None = None


def read_values(stream: TextIO, name: str) -> Iterator[Value]:
    """The outermost values, with an outermost array replaced by its items."""
    cursor = _Cursor(stream)
    arrays = 0
    in_lines = name.lower().endswith((".jsonl", ".ndjson"))
    while first := cursor.peek():
        line = cursor.line
        try:
            if first == "[":
                arrays += 1
                yield from _read_array(cursor, arrays)
            else:
                yield Value(line, cursor.take(), 0)
                in_lines |= cursor.line == line
        except _NotJson as error:
            # One bad line of many costs only itself. In a document, nothing after it is safe.
            if not in_lines or cursor.line != line:
                raise InvalidInput(f"{name} line {error.line}", f"not JSON: {error}") from None
            yield Value(line, None, 0, "not valid JSON")
            cursor.skip_line()


def _read_array(cursor: "_Cursor", array: int) -> Iterator[Value]:
    cursor.advance(1)
    while cursor.peek() != "]":
        yield Value(cursor.line, cursor.take(), array)
        if cursor.peek() == ",":
            cursor.advance(1)
        elif cursor.peek() != "]":
            raise _NotJson("Expecting ',' or ']'. Is the file cut short?", cursor.line)
    cursor.advance(1)


class _NotJson(Exception):
    def __init__(self, detail: str, line: int) -> None:
        super().__init__(detail)
        self.line = line


class _Cursor:
    def __init__(self, stream: TextIO) -> None:
        self.line = 1
        self._stream = stream
        self._text = ""
        self._at = 0

    def peek(self) -> str:
        """The next character that is not blank. At the end, none."""
        while not (found := _CONTENT.search(self._text, self._at)):
            if not self._read_more():
                return ""
        self.advance(found.start() - self._at)
        return found.group()

    def advance(self, characters: int) -> None:
        self.line += self._text.count("\n", self._at, self._at + characters)
        self._at += characters

    def skip_line(self) -> None:
        while (end := self._text.find("\n", self._at)) < 0 and self._read_more():
            pass
        self.advance((len(self._text) if end < 0 else end) - self._at)

    def take(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                break
            except json.JSONDecodeError as error:
                # No token spans lines, so an error before a line's end is not for want of text.
                if self._text.find("\n", error.pos) >= 0 or not self._read_more():
                    line = self.line + self._text.count("\n", self._at, error.pos)
                    raise _NotJson(error.msg, line) from None
            except (RecursionError, ValueError):
                raise _NotJson("Nested too deeply, or a number is too long", self.line) from None
        if _SURROGATE.search(self._text, self._at, end):
            value = _mend_surrogates(value)
        self.advance(end - self._at)
        return value

    def _read_more(self) -> bool:
        # Doubling keeps the parsing of one huge value linear.
        more = self._stream.read(max(_CHUNK_CHARACTERS, len(self._text) - self._at))
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)


def _mend_surrogates(value: Any) -> Any:
    """Exports hold emoji that were cut in half, which UTF-8 cannot store."""
    text = json.dumps(value, ensure_ascii=False)
    return json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
