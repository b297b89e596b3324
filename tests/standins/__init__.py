"""Stand-ins for the providers' APIs, which the real SDKs talk to over loopback.

They enforce the rules that the providers document, and have never been compared with a live API.

    with Provider() as provider:
        provider.script("Hello.", [thinking("Hm."), tool_use("look_up", id=7)], Failure(529))
        provider.anthropic().messages.create(model=MODEL, max_tokens=100, messages=[...])
        provider.requests  # every body received
"""

from tests.standins.replies import Failure, Rejected, Reply, Stall, text, thinking, tool_use
from tests.standins.server import MODEL, Provider

__all__ = [
    "MODEL",
    "Failure",
    "Provider",
    "Rejected",
    "Reply",
    "Stall",
    "text",
    "thinking",
    "tool_use",
]
