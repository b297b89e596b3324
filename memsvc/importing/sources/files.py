"""Opens a file, a folder or a zip, even of zips, and hands each file in it to its reader."""

import codecs
import io
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from operator import attrgetter
from pathlib import Path, PurePath
from typing import IO, NamedTuple, NoReturn, TextIO

from memsvc import limits
from memsvc.errors import InvalidInput
from memsvc.importing.sources.drafts import FileItem, Skipped
from memsvc.importing.sources.json_records import read_json
from memsvc.importing.sources.tables import read_table

Progress = Callable[[int, int], None]
"""Told how much is done, and of how much."""

_EXPORTED = re.compile(r"conversations([-_ ].*)?\.(json|zip)", re.IGNORECASE)
# Hidden files, and what Claude Code keeps beside its transcripts.
_IGNORED = re.compile(r"(^|/)(\.[^/]*$|subagents/|tool-results/|sessions-index\.json$)")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv")
_JSON_START = re.compile(r"[\s\ufeff]*(\{|\[\s*[\[\]{])")


class _Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes]]


def read_files(
    path: Path, encoding: str, columns: Mapping[str, str], progress: Progress
) -> Iterator[FileItem]:
    codec = _codec(encoding)
    try:
        with ExitStack() as stack:
            found = _Opener(path, stack).members()
            if not found:
                raise InvalidInput(
                    path.name, "holds no JSON or CSV file. Save a spreadsheet as CSV."
                )
            members = _to_read(found)
            for member in sorted(set(found) - set(members), key=attrgetter("name")):
                yield Skipped(member.name, "a file beside an export's conversations")
            done, total = 0, sum(member.size for member in members)
            for member in members:
                with member.open() as binary, io.TextIOWrapper(binary, codec) as stream:
                    for count, item in enumerate(_read_file(stream, member.name, columns)):
                        if count % 256 == 0:
                            progress(done + binary.tell(), total)
                        yield item
                done += member.size
            progress(total, total)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise InvalidInput(path.name, f"the zip cannot be read: {error}") from None
    except OSError as error:
        raise InvalidInput(str(path), error.strerror or str(error)) from None


def _codec(encoding: str) -> str:
    try:
        # `lookup` alone also finds codecs that are not for text, such as base64.
        "".encode(encoding)
        name = codecs.lookup(encoding).name
    except LookupError:
        raise InvalidInput("--encoding", f"{encoding!r} is not an encoding") from None
    # What Windows calls Shift_JIS has more characters, such as ① and 髙.
    return "cp932" if name == "shift_jis" else name


def _read_file(stream: TextIO, name: str, columns: Mapping[str, str]) -> Iterator[FileItem]:
    try:
        start = stream.read(4096)
        stream.seek(0)
        if name.lower().endswith(_JSON_SUFFIXES) or _JSON_START.match(start):
            yield from read_json(stream, name)
        elif start:
            yield from read_table(stream, name, columns)
    except UnicodeError:
        advice = (
            "Name its encoding: Excel on Japanese Windows writes --encoding shift_jis, and its "
            "Unicode text is --encoding utf-16."
            if stream.encoding == "utf-8"
            else "Name another encoding, or leave --encoding out for UTF-8."
        )
        raise InvalidInput(name, f"is not {stream.encoding} text. {advice}") from None


class _Opener:
    """Lists the logs under a path. It refuses a zip bomb by its declared sizes, before unpacking.

    zipfile never gives more bytes than a member declares.
    """

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._path = path
        self._stack = stack
        self._zips = 0
        self._bytes_left = limits.UNPACKED_BYTES

    def members(self) -> list[_Member]:
        path = self._path
        if path.is_dir():
            files = sorted(file for file in path.rglob("*") if file.is_file())
            members = [
                _Member(str(file.relative_to(path)), file.stat().st_size, partial(_open, file))
                for file in files
            ]
            return self._expand(members, depth=0)
        binary = self._seekable(path.open("rb"))
        if path.suffix.lower() == ".zip" or zipfile.is_zipfile(binary):
            return self._unzip(binary, "", depth=1)
        size = binary.seek(0, io.SEEK_END)
        binary.seek(0)
        return [_Member(path.name, size, lambda: binary)]

    def _expand(self, members: list[_Member], depth: int) -> list[_Member]:
        """The logs among `members`, and those in the zips among them."""
        suffixes = (*_JSON_SUFFIXES, *_TABLE_SUFFIXES, ".zip")
        wanted = [m for m in members if m.name.lower().endswith(suffixes)]
        wanted = [m for m in wanted if not _IGNORED.search(m.name)]
        # Other zips in an export hold the user's uploads, and may be huge.
        opened = set(_to_read(wanted))
        self._bytes_left -= sum(member.size for member in opened) if depth else 0
        if self._bytes_left < 0:
            self._refuse(f"unpacks to over {limits.UNPACKED_RATIO} times its size")
        found = []
        for member in wanted:
            if member in opened and member.name.lower().endswith(".zip"):
                binary = self._seekable(member.open(), copy=depth > 0)
                found += self._unzip(binary, f"{member.name}/", depth + 1)
            else:
                found.append(member)
        return found

    def _unzip(self, binary: IO[bytes], prefix: str, depth: int) -> list[_Member]:
        self._zips += 1
        if depth > limits.ZIP_DEPTH:
            self._refuse(f"has zips nested more than {limits.ZIP_DEPTH} deep")
        if self._zips > limits.ZIPS:
            self._refuse(f"holds more than {limits.ZIPS} zips")
        if depth == 1:
            self._bytes_left += limits.UNPACKED_RATIO * binary.seek(0, io.SEEK_END)
        archive = self._stack.enter_context(zipfile.ZipFile(binary))
        infos = sorted(archive.infolist(), key=lambda info: info.filename)
        if any(info.flag_bits & 1 for info in infos):
            self._refuse("has a password")
        members = [
            _Member(prefix + i.filename, i.file_size, partial(archive.open, i)) for i in infos
        ]
        return self._expand(members, depth)

    def _seekable(self, binary: IO[bytes], *, copy: bool = False) -> IO[bytes]:
        """A pipe cannot seek, and a zip's member only by unpacking itself anew."""
        self._stack.enter_context(binary)
        if binary.seekable() and not copy:
            return binary
        spool = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(binary, spool)
        return spool

    def _refuse(self, fault: str) -> NoReturn:
        raise InvalidInput(self._path.name, f"{fault}. If you trust it, unpack it and import that.")


def _open(file: Path) -> IO[bytes]:
    return file.open("rb")


def _to_read(members: list[_Member]) -> list[_Member]:
    """Of an app's export only the conversations, and otherwise all."""
    return [each for each in members if _EXPORTED.fullmatch(PurePath(each.name).name)] or members
