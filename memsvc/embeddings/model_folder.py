"""The folder of an exported model. All of a machine user's stores share it."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypeVar

from filelock import FileLock

from memsvc.errors import Unavailable
from memsvc.schema import Model

T = TypeVar("T")
ModelKind = Literal["encoder", "reranker"]

MANIFEST_FILE = "manifest.json"
GRAPH_FILE = "model.onnx"
TOKENIZER_FILE = "tokenizer.json"
PIECES_FILE = "pieces.npy"
SOURCE_FOLDER = "source"
RETRY_SECONDS = 30
# Raise it when the export changes, so that older ones are not used.
_EXPORT_VERSION = 4


class Manifest(Model):
    fingerprint: int
    """Of the weights and prompts. Equal fingerprints give comparable vectors on any runtime."""
    runtime: Literal["onnx-int8", "onnx-float32", "sentence-transformers"]
    dimensions: int
    query_prompt: str
    document_prompt: str

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        return cls.model_validate_json((folder / MANIFEST_FILE).read_bytes())


def read_export(
    model_dir: Path, kind: ModelKind, name: str, device: str, read: Callable[[Path], T]
) -> T:
    """`read(folder)`. If the folder is missing or damaged, one process exports it; others wait."""
    folder = model_dir / _folder_name(kind, name, device)
    # ONNX Runtime and tokenizers raise plain exceptions for a damaged file.
    with suppress(Exception):
        return read(folder)
    model_dir.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        with suppress(Exception):
            return read(folder)
        _export(folder, kind, name, device)
        return read(folder)


def child_environment() -> dict[str, str]:
    """A child finds the same memsvc as this process, wherever it was started from."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}


def _folder_name(kind: ModelKind, name: str, device: str) -> str:
    # A model in a local folder may be replaced under the same name.
    files = sorted(path for path in Path(name).rglob("*") if path.is_file())
    versions = [(str(path.absolute()), path.stat().st_mtime_ns) for path in files]
    key = repr((_EXPORT_VERSION, kind, name, device == "cpu", versions))
    label = re.sub(r"[^\w.-]", "_", Path(name).name)
    return f"{label}-{hashlib.sha256(key.encode()).hexdigest()[:12]}"


def _export(folder: Path, kind: ModelKind, name: str, device: str) -> None:
    """In a child, because a process never gets back the memory that torch takes."""
    for abandoned in folder.parent.glob(f"{folder.name}.draft-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    draft = Path(f"{folder}.draft-{os.getpid()}")
    draft.mkdir()
    command = [
        sys.executable,
        "-Pm",
        "memsvc.embeddings.onnx_export",
        kind,
        name,
        device,
        str(draft),
    ]
    # Standard output may be a command's JSON, or MCP's channel.
    child = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=2, env=child_environment())
    if child.returncode:
        shutil.rmtree(draft)
        raise Unavailable(
            f"The model {name!r} could not be exported to {folder}; standard error says why.",
            RETRY_SECONDS,
        )
    # A power cut must not leave a folder that looks complete.
    for path in filter(Path.is_file, draft.rglob("*")):
        with path.open("rb") as file:
            os.fsync(file.fileno())
    shutil.rmtree(folder, ignore_errors=True)
    draft.rename(folder)
