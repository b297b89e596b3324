"""What memsvc needs to know about a provider's form of messages."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from memsvc.llm.messages import Block, Json, Media, Message, Opaque, Role


class ProviderFormat(ABC):
    """The attributes are the provider's rules. `context/prompt/` makes each request obey them."""

    history_field = "messages"
    """The field of a request that holds the conversation."""
    has_items = False
    """Each call, result and piece of thinking is listed apart, under the provider's own `id`."""

    longest_tool_name = 64
    longest_call_id = 64
    plain_call_ids = False
    """A call's id may hold only letters, digits, `_` and `-`."""
    keeps_own_call_ids = False
    """An id that came in this format goes back however long it is."""
    parses_arguments = False
    """A call's arguments come as a string, which must still be a JSON object."""

    joins_user_messages = True
    """Neighbouring user messages are sent as one, as the chat templates of many models demand."""
    strict_turns = False
    """A user turn must follow each reply, and precede each system message."""
    pauses_turns = False
    """A reply may stop amid the provider's own tools, and is then sent back to go on."""
    signs_thinking = False
    """Thinking is accepted only while all that precedes it is unchanged."""

    cache_markers = 0
    """How many blocks of a request may have `cache_control`."""
    server_edits = False
    """The provider can clear and compact a context itself, and change tools in mid-conversation."""
    counts_tokens = False
    """`MEMSVC_COUNT_MODEL` can count a request in this format."""

    @abstractmethod
    def read(self, body: Json) -> Message:
        """Raises InvalidInput for a malformed message. Unknown blocks and fields are fine."""

    def takes(self, block: Media | Opaque, role: Role) -> bool:
        """Whether a message of that role may hold the block. If not, text stands in for it."""
        return isinstance(block, Opaque) or role in ("user", "tool")

    @abstractmethod
    def write_block(self, block: Block) -> Json:
        """One part of a message's content."""

    @abstractmethod
    def write_request(self, system: list[Json], messages: Sequence[Message]) -> Json:
        """Arguments for the SDK. `system` is text blocks, and `messages` obey the rules above."""

    @abstractmethod
    def read_tool(self, tool: Json) -> Json | None:
        """A function's `name`, `description`, `strict` and `parameters`. None for other tools."""

    @abstractmethod
    def write_tool(self, function: Json, parameters: Json) -> Json: ...
