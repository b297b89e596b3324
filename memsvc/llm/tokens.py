"""An offline estimate of Claude's token counts, which errs on the high side.

Each character, pair and triple of characters has a cost, and a text costs their sum.
`scripts/fit_tokens.py` fits the costs; docs/tokens.md says how close they come.
"""

import base64
import io
import math
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

from memsvc.text.normalising import normalise

COSTS_FILE = Path(__file__).with_name("token_costs.npz")
COST_UNIT = 1 / 24
"""Costs are stored as bytes, in this share of a token."""
CHARACTERS = 0x20001
"""The first two planes of Unicode have a cost for each character. The rest share the last."""
HASH_BITS = 16
MARGIN = 1.1

# Claude 4.7 and later: a token for each patch of an image, which is first scaled to fit.
_PATCH_PIXELS = 28
_LONGEST_EDGE_PIXELS = 2_576
_LARGEST_IMAGE_TOKENS = 4_784
_BLOCK_TOKENS = 8
# A PDF is read as its text and a picture of each page.
_PAGE_PICTURE_TOKENS = 1_600
_DENSE_PAGE_TOKENS = 3_000
_PAGES_READ = 3
_UNSEEN_PAGES = 2
_PAGE_BYTES_PER_TOKEN = 4
_UNPACKING_RATIO = 20

_STRIDE = 1 << 16
_MIX = np.uint32(0x9E3779B1)
_SHIFT = np.uint32(32 - HASH_BITS)

_MOST_RECENT = 50_000
_recent: dict[int, int] = {}
"""By the text's hash, so that no erased text stays in memory."""


def estimate_text(text: str) -> int:
    """Each context repeats most texts of the last one, so recent estimates are kept."""
    key = hash(text) + len(text)  # Texts of different lengths may have the same bytes in memory.
    if (tokens := _recent.get(key)) is None:
        if len(_recent) >= _MOST_RECENT:
            _recent.clear()
        tokens = _recent[key] = _estimate_text(text) if text else 0
    return tokens


def _estimate_text(text: str) -> int:
    # The tokenizer composes accents and their letters first.
    text = normalise("NFC", text)
    singles, runs = _costs()
    units = 0
    for start in range(0, len(text), _STRIDE):
        characters, hashes = features(text[start : start + _STRIDE])
        units += int(singles.take(characters, mode="clip").sum() + runs.take(hashes).sum())
    return math.ceil(max(units, 0) * COST_UNIT * MARGIN) + 1


def estimate_json(value: object) -> int:
    return estimate_text(to_json(value).decode())


def image_size(data: str | None) -> tuple[int, int] | None:
    """`data` is base64. None if the image cannot be seen or read."""
    from PIL import Image

    try:
        with Image.open(_decode(data), formats=["JPEG", "PNG", "GIF", "WEBP"]) as image:
            return image.size
    except (OSError, ValueError, Image.DecompressionBombError):
        return None


def estimate_image(data: str | None) -> int:
    """An image of unknown size counts as the largest there is."""
    if (size := image_size(data)) is None:
        return _LARGEST_IMAGE_TOKENS + _BLOCK_TOKENS
    width, height = size
    patch_pixels = _PATCH_PIXELS * max(1, max(width, height) / _LONGEST_EDGE_PIXELS)
    patches = math.ceil(width / patch_pixels) * math.ceil(height / patch_pixels)
    return min(patches, _LARGEST_IMAGE_TOKENS) + _BLOCK_TOKENS


def estimate_pdf(data: str | None) -> int:
    """`data` is base64. Pages that cannot be read count as dense, and an unreadable file as two."""
    import pypdf

    # A small file can unpack to gigabytes, so each of pypdf's limits follows the file's size.
    size = len(data or "")
    limits: dict[str, Any] = {
        name: size * _UNPACKING_RATIO
        for name in vars(pypdf.Configuration())
        if name.endswith(("_output_length", "_work_maximum_length", "_page_entries"))
    }
    count, text_tokens = _UNSEEN_PAGES, _DENSE_PAGE_TOKENS
    # A damaged file can make pypdf raise almost anything.
    with (
        suppress(Exception),
        pypdf.apply_configuration(page_tree_maximum_entries=size // 8, **limits),
    ):
        pages = pypdf.PdfReader(_decode(data)).pages
        count = len(pages) or count
        # Extracting text is slow, so the size of a few pages' drawing commands stands for it.
        spread = {count * (2 * i + 1) // (2 * _PAGES_READ) for i in range(_PAGES_READ)}
        contents = (pages[number].get_contents() for number in spread)
        longest = max((len(each.get_data()) for each in contents if each is not None), default=0)
        text_tokens = min(longest // _PAGE_BYTES_PER_TOKEN, text_tokens)
    return count * (_PAGE_PICTURE_TOKENS + text_tokens) + _BLOCK_TOKENS


def features(text: str) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """The code points of `text`, and the hashes of its pairs and triples."""
    characters = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    pairs = (characters[:-1] * _MIX ^ characters[1:]) * _MIX
    triples = (pairs[:-1] ^ characters[2:]) * _MIX
    return characters, np.concatenate((pairs, triples)) >> _SHIFT


@cache
def _costs() -> tuple[NDArray[np.int8], NDArray[np.int8]]:
    with np.load(COSTS_FILE) as costs:
        return costs["singles"], costs["runs"]


def _decode(data: str | None) -> io.BytesIO:
    return io.BytesIO(base64.b64decode(data or ""))
