"""The providers' forms of messages. Each is a `ProviderFormat` in a module of its own.

No code outside this table compares the names of formats. It asks the format for its rules.
"""

from typing import TYPE_CHECKING, Literal

from memsvc.llm.formats.anthropic import AnthropicFormat
from memsvc.llm.formats.base import ProviderFormat
from memsvc.llm.formats.openai import ChatFormat
from memsvc.llm.formats.responses import ResponsesFormat

FORMATS: dict[str, ProviderFormat] = {
    "anthropic": AnthropicFormat(),
    "openai": ChatFormat(),
    "openai-responses": ResponsesFormat(),
}

if TYPE_CHECKING:
    Format = str
else:  # The API and the CLI check a format's name against this, and list the choices.
    Format = Literal[*FORMATS]
