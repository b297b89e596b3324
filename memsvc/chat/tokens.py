"""An offline estimate of Claude's token counts, which errs on the high side."""

import math

from pydantic_core import to_json

IMAGE_TOKENS = 4_784
PDF_PAGE_TOKENS = 3_000


def estimate_text(text: str) -> int:
    return math.ceil((len(text) + len(text.encode(errors="replace"))) * 0.27)


def estimate_json(value: object) -> int:
    return estimate_text(to_json(value).decode())


def estimate_image(data: str | None) -> int:
    """`data` is base64, or None for an image that is given by URL or file id."""
    return IMAGE_TOKENS


def estimate_pdf(data: str | None) -> int:
    """`data` is base64, or None for a document that is given by URL or file id."""
    return PDF_PAGE_TOKENS
