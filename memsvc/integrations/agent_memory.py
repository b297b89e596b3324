"""What the LangChain and pydantic-ai adapters share. Their messages travel in OpenAI chat form."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from memsvc.client import Client, Context, ContextOptions, Erased
from memsvc.client.encoding import encode
from memsvc.client.replies import Json

HASH_KEY = "memsvc"
"""The metadata key under which a stored reply of the framework's carries its prompt's hash."""
CACHE_POINT = {"type": "cache_point"}
"""A part of a user message: Claude should cache the prompt up to here."""

# A cache marker looks back 20 blocks, and a message in a tool loop is often two.
_LOOKBACK_MESSAGES = 10
# Opens what a context puts after the user's words.
_FIRST_BLOCK = "<current_date>"
# Of a longer history, only the end fits in one request.
_MOST_MESSAGES = 4_000
_MOST_BYTES = 16_000_000

Native = TypeVar("Native")


def with_id(body: Json, origin: object) -> Json:
    """The same message from the same origin has the same id, so it is stored once."""
    return body | {"id": hashlib.sha256(encode([origin, body])).hexdigest()[:32]}


def text_of(message: Json) -> str:
    return "".join(part.get("text", "") for part in _parts(message))


class Prompt(Generic[Native]):
    """A context, ready to be turned back into the framework's messages.

    Within a tool loop a provider wants its thinking back, but only behind the prompt that produced
    it. OpenAI chat form has no place for thinking. So each reply carries a hash of its prompt, and
    the framework's own object is sent in its place for as long as that hash still holds.
    """

    def __init__(self, context: Context, system: str, by_hash: dict[str, Native]) -> None:
        self.context = context
        self._hash = hashlib.sha256(encode(context.request.get("tools")))
        self.messages: list[tuple[Json, Native | None]] = []
        """Each with the framework's own object, for a reply whose hash holds."""
        systems = []
        for message in context.request["messages"]:
            if message["role"] in ("system", "developer"):
                systems.append(text_of(message))
            else:
                own = by_hash.get(self.hash_with(message)) if message.get("tool_calls") else None
                self.messages.append((message, own))
            self._hash.update(encode(message))
        self.facts = "\n\n".join(systems).removeprefix(system).strip()
        """What memsvc adds to the system prompt."""
        self.in_tool_loop = bool(self.messages) and self.messages[-1][0]["role"] == "tool"

    def hash_with(self, reply: Json) -> str:
        digest = self._hash.copy()
        calls = reply.get("tool_calls", ())
        digest.update(encode([(call["id"], call["function"]["arguments"]) for call in calls]))
        return _session_hash(self.context.user, self.context.session) + digest.hexdigest()[:32]

    def add_cache_points(self) -> None:
        """Marks the end of the user's newest words, since what follows them changes every turn."""
        asked = [at for at, (body, _) in enumerate(self.messages) if body["role"] == "user"]
        after_long_loop = len(asked) > 1 and asked[-1] - asked[-2] >= _LOOKBACK_MESSAGES
        marked = asked[-2:] if after_long_loop else asked[-1:]
        # Earlier turns are split too, so that their blocks stay as they were cached.
        for at in asked:
            body = self.messages[at][0]
            words, memory = _split_off_memory(_parts(body))
            point = [CACHE_POINT] if words and at in marked else []
            self.messages[at] = body | {"content": [*words, *point, *memory]}, None


def _session_hash(user: str, session: str) -> str:
    """Opens a prompt's hash, and so shows in which session its reply is stored."""
    return hashlib.sha256(encode([user, session])).hexdigest()[:8]


def _parts(message: Json) -> list[Json]:
    content = message.get("content") or ""
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def _split_off_memory(parts: list[Json]) -> tuple[list[Json], list[Json]]:
    for at, part in reversed(list(enumerate(parts))):
        words, found, memory = f"\n\n{part.get('text')}".rpartition(f"\n\n{_FIRST_BLOCK}")
        if found:
            own = [part | {"text": words[2:]}] if words else []
            return [*parts[:at], *own], [part | {"text": _FIRST_BLOCK + memory}, *parts[at + 1 :]]
    return parts, []


@dataclass(frozen=True)
class AgentMemory(Generic[Native]):
    """One session, for a framework whose messages are of the type `Native`."""

    client: Client
    user: str
    session: str
    options: ContextOptions
    to_openai: Callable[[Native], list[Json]]
    """Gives each an id from `with_id`, and leaves system prompts out."""
    prompt_hash_of: Callable[[Native], str | None]

    def prepare(
        self, history: Sequence[Native], system: str, tools: list[Json], *, cache: bool
    ) -> Prompt[Native]:
        """Store what is new in `history`, and assemble the prompt."""
        # A cache marker must go between the words and the memory, which changes every turn.
        options = self.options | {"words_first": cache}

        def assemble(bodies: list[Json]) -> Context:
            return self.client.context(
                self.user,
                self.session,
                bodies,
                format="openai",
                system=system or None,
                tools=tools,
                history="append",
                **options,
            )

        bodies = self._since_last_reply(history)
        try:
            context = assemble(bodies)
        except Erased:
            # Behind erased turns, words that are said again pass for erased too. Without those
            # turns, the server goes by the newest one's ids.
            replies = (at for at, body in enumerate(bodies) if body["role"] == "assistant")
            context = assemble(bodies[max(replies, default=-1) + 1 :])
        prompt = Prompt(context, system, dict(self._replies_of_turn(history)))
        if cache:
            prompt.add_cache_points()
        return prompt

    def add_reply(self, prompt: Prompt[Native], reply: Native, usage: Json | None) -> str:
        """Store the model's reply, and give the hash that it should carry."""
        bodies = self.to_openai(reply)
        context_id = prompt.context.context_id
        self.client.add(
            self.user, self.session, bodies, format="openai", context_id=context_id, usage=usage
        )
        return prompt.hash_with(bodies[0])

    def finish(self, history: Sequence[Native]) -> None:
        """Store what followed the last reply, such as the result of a tool that ended the run."""
        if history and not self.prompt_hash_of(history[-1]):
            bodies = self._since_last_reply(history)
            self.client.add(self.user, self.session, bodies, format="openai", history="append")

    def _since_last_reply(self, history: Sequence[Native]) -> list[Json]:
        """The server finds what is new. It needs nothing before a reply that it was given here."""
        bodies: list[Json] = []
        own, size = _session_hash(self.user, self.session), 0
        for message in reversed(history):
            converted = self.to_openai(message)
            bodies[:0], size = converted, size + len(encode(converted))
            is_full = len(bodies) >= _MOST_MESSAGES or size >= _MOST_BYTES
            is_stored = (self.prompt_hash_of(message) or "").startswith(own)
            if is_stored or (is_full and bodies[0]["role"] == "assistant"):
                break
        return bodies

    def _replies_of_turn(self, history: Sequence[Native]) -> Iterator[tuple[str, Native]]:
        """The stored replies since the user last spoke, each with its hash."""
        for message in reversed(history):
            if prompt_hash := self.prompt_hash_of(message):
                yield prompt_hash, message
            elif any(body["role"] == "user" for body in self.to_openai(message)):
                return


def openai_usage(input_tokens: int, output_tokens: int) -> dict[str, Any] | None:
    """A model that reports no usage must not pass for one that counted nothing."""
    usage = {"prompt_tokens": input_tokens, "completion_tokens": output_tokens}
    return usage if input_tokens else None
