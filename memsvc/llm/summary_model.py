"""Asks the operator's own model for structured output: Claude, or an OpenAI-compatible server.

Only background work may call this. What comes back is the model's word, and must be checked.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import httpx
from prometheus_client import Counter
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import to_json

from memsvc.errors import InvalidInput
from memsvc.llm.messages import Json
from memsvc.llm.reading import read_message
from memsvc.settings import Settings

if TYPE_CHECKING:
    from anthropic import Anthropic

TIMEOUT_SECONDS = 90.0
_OUTPUT_TOKENS, _MOST_OUTPUT_TOKENS = 4_096, 16_384
_CLAUDE_INPUT_TOKENS = 80_000
_SMALL_INPUT_TOKENS = 2_500
"""Local servers often keep a window of 4,096 tokens, and cut what is longer without a word."""

SPENT = Counter("memsvc_summary_tokens", "Tokens billed for summaries.", ["model", "direction"])


class Output(BaseModel):
    """The base of an answer's form, and of each object in it. Every field must be required."""

    model_config = ConfigDict(json_schema_extra={"additionalProperties": False})


T = TypeVar("T", bound=Output)


class Usage(NamedTuple):
    input_tokens: int
    output_tokens: int


class ModelFailed(Exception):
    def __init__(self, reason: str, *, of_service: bool = False, wait_seconds: float = 0) -> None:
        """`reason` is a fixed word. `of_service` means that any other request would fail too."""
        super().__init__(reason)
        self.reason = reason
        self.of_service = of_service
        self.wait_seconds = wait_seconds


class SummaryModel(ABC):
    def __init__(self, name: str, input_tokens: int) -> None:
        self.name = name
        self.input_tokens = input_tokens
        """The most `data` to send in one call."""

    def ask(self, system: str, data: str, form: type[T], attempts: int = 0) -> tuple[T, Usage]:
        """Raises ModelFailed, and never retries. Earlier `attempts` earn more room to answer."""
        room = min(_OUTPUT_TOKENS * (attempts + 1), _MOST_OUTPUT_TOKENS)
        text, cut_off_by, usage = self._complete(system, data, form.model_json_schema(), room)
        SPENT.labels(self.name, "input").inc(usage.input_tokens)
        SPENT.labels(self.name, "output").inc(usage.output_tokens)
        if cut_off_by:
            raise ModelFailed(cut_off_by)
        try:
            # Small models put words or a code fence around the JSON.
            return form.model_validate_json(text[text.find("{") : text.rfind("}") + 1]), usage
        except ValidationError:
            raise ModelFailed("bad_json") from None  # The error would quote the conversation.

    @abstractmethod
    def _complete(
        self, system: str, data: str, schema: Json, max_tokens: int
    ) -> tuple[str, str | None, Usage]:
        """The answer's text, what cut it short if anything did, and its cost."""


class Claude(SummaryModel):
    @cached_property
    def _client(self) -> "Anthropic":
        from anthropic import Anthropic

        # The SDK would sleep through any `retry-after`, so retries are left to the caller.
        return Anthropic(max_retries=0, timeout=TIMEOUT_SECONDS)

    def _complete(
        self, system: str, data: str, schema: Json, max_tokens: int
    ) -> tuple[str, str | None, Usage]:
        import anthropic

        try:
            reply = self._client.messages.create(
                model=self.name,
                max_tokens=max_tokens,
                system=system,
                messages=[{"role": "user", "content": data}],
                output_config={"format": {"type": "json_schema", "schema": schema}},
            )
        except anthropic.APIStatusError as error:
            raise _refused(error.response) from error
        except anthropic.APIConnectionError as error:
            raise _unreachable(isinstance(error, anthropic.APITimeoutError)) from error
        text = "".join(block.text for block in reply.content if block.type == "text")
        cut_off_by = None if reply.stop_reason == "end_turn" else str(reply.stop_reason)
        return text, cut_off_by, Usage(reply.usage.input_tokens, reply.usage.output_tokens)


class CompatibleServer(SummaryModel):
    def __init__(self, name: str, input_tokens: int, url: str, key: str | None) -> None:
        super().__init__(name, input_tokens)
        self._url = f"{url.rstrip('/')}/chat/completions"
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}

    def _complete(
        self, system: str, data: str, schema: Json, max_tokens: int
    ) -> tuple[str, str | None, Usage]:
        system += f"\nAnswer with one JSON object of this schema:\n{to_json(schema).decode()}"
        messages = [{"role": "system", "content": system}, {"role": "user", "content": data}]
        named = {"name": "answer", "strict": True, "schema": schema}
        form = {"type": "json_schema", "json_schema": named}
        response = self._post(messages, response_format=form, max_completion_tokens=max_tokens)
        if response.status_code in (400, 422):  # Not every server knows those two fields.
            response = self._post(messages, max_tokens=max_tokens // 4)
        if not response.is_success:
            raise _refused(response)
        try:
            reply = response.json()
            text, usage = read_message("openai", reply).words, reply.get("usage") or {}
            reason = reply["choices"][0].get("finish_reason")
            counts = (int(usage.get(key) or 0) for key in ("prompt_tokens", "completion_tokens"))
            return text, reason if reason in ("length", "content_filter") else None, Usage(*counts)
        except (ValueError, TypeError, LookupError, AttributeError, InvalidInput):
            raise ModelFailed("bad_response", of_service=True) from None

    def _post(self, messages: list[dict[str, str]], **parameters: object) -> httpx.Response:
        body = {"model": self.name, "messages": messages, **parameters}
        try:
            return httpx.post(self._url, json=body, headers=self._headers, timeout=TIMEOUT_SECONDS)
        except httpx.RequestError as error:
            raise _unreachable(isinstance(error, httpx.TimeoutException)) from error


def open_summary_model(settings: Settings) -> SummaryModel | None:
    name, tokens, key = settings.summary_model, settings.summary_input_tokens, settings.summary_key
    if name and (url := settings.summary_url):
        secret = key.get_secret_value() if key else None
        return CompatibleServer(name, tokens or _SMALL_INPUT_TOKENS, str(url), secret)
    return Claude(name, tokens or _CLAUDE_INPUT_TOKENS) if name else None


def _refused(response: Any) -> ModelFailed:
    status, wait = response.status_code, response.headers.get("retry-after", "")
    wait_seconds = int(wait) if wait.isdecimal() else 0
    of_service = status not in (400, 413, 422)
    return ModelFailed(f"http_{status}", of_service=of_service, wait_seconds=wait_seconds)


def _unreachable(timed_out: bool) -> ModelFailed:
    return ModelFailed("timeout" if timed_out else "connection", of_service=True)
