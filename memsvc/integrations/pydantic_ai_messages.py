"""pydantic-ai's messages into OpenAI chat form, and back."""

from collections import defaultdict
from collections.abc import Sequence

from pydantic import TypeAdapter
from pydantic_ai.messages import (
    BinaryContent,
    CachePoint,
    ImageUrl,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    RetryFeedbackPart,
    RetryPromptPart,
    TextContent,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserContent,
    UserPromptPart,
)

from memsvc.client.replies import Json
from memsvc.integrations.agent_memory import CACHE_POINT, HASH_KEY, Prompt, text_of, with_id

_CONTENT: TypeAdapter[UserContent] = TypeAdapter(UserContent)
_STORED = (UserPromptPart, ToolReturnPart, RetryPromptPart, RetryFeedbackPart)


def prompt_hash_of(message: ModelMessage) -> str | None:
    return (message.metadata or {}).get(HASH_KEY)


def to_openai(message: ModelMessage) -> list[Json]:
    if isinstance(message, ModelResponse):
        return [with_id(_from_response(message), message.timestamp)]
    parts = [part for part in message.parts if isinstance(part, _STORED)]
    return [with_id(_from_part(part), part.timestamp) for part in parts]


def _from_response(response: ModelResponse) -> Json:
    calls = [
        {
            "id": call.tool_call_id,
            "type": "function",
            "function": {"name": call.tool_name, "arguments": call.args_as_json_str()},
        }
        for call in response.tool_calls
    ]
    body = {"role": "assistant", "content": response.text or ""}
    return body | {"tool_calls": calls} if calls else body


def _from_part(part: UserPromptPart | ToolReturnPart | RetryPromptPart | RetryFeedbackPart) -> Json:
    match part:
        case UserPromptPart(content=str(text)):
            return {"role": "user", "content": text}
        case UserPromptPart(content=items):
            kept = [_from_content(each) for each in items if not isinstance(each, CachePoint)]
            return {"role": "user", "content": kept}
        case ToolReturnPart():
            text = part.model_response_str()
            return {"role": "tool", "tool_call_id": part.tool_call_id, "content": text}
        case RetryPromptPart(tool_name=str()):
            text = part.model_response()
            return {"role": "tool", "tool_call_id": part.tool_call_id, "content": text}
        case _:
            return {"role": "user", "content": part.model_response()}


def _from_content(item: UserContent) -> Json:
    match item:
        case str(text) | TextContent(content=text):
            return {"type": "text", "text": text}
        case ImageUrl(url=url) | BinaryContent(is_image=True, data_uri=url):
            return {"type": "image_url", "image_url": {"url": url}}
        case BinaryContent():
            file = {"filename": item.identifier, "file_data": item.data_uri}
            return {"type": "file", "file": file}
    # OpenAI has no such part (a video by its URL, say). memsvc keeps unknown ones as they are.
    return {"type": "pydantic_ai", "content": _CONTENT.dump_python(item, mode="json")}


def _to_content(part: Json) -> UserContent:
    match part:
        case {"type": "text", "text": str(text)}:
            return text
        case {"image_url": {"url": str(url)}} | {"file": {"file_data": str(url)}}:
            return BinaryContent.from_data_uri(url) if url.startswith("data:") else ImageUrl(url)
        case {"type": "pydantic_ai", "content": content}:
            return _CONTENT.validate_python(content)
    return f"[{part['type']}]"


def _to_response(body: Json) -> ModelResponse:
    parts: list[ModelResponsePart] = [TextPart(text)] if (text := text_of(body)) else []
    for call in body.get("tool_calls", ()):
        function = call["function"]
        parts.append(ToolCallPart(function["name"], function["arguments"], call["id"]))
    return ModelResponse(parts)


def to_messages(
    prompt: Prompt[ModelMessage], history: Sequence[ModelMessage], cache_point: CachePoint
) -> list[ModelMessage]:
    """The prompt as messages, with the parts of `history` that are no conversation put back."""
    own = _own_parts(history)
    # A result that memsvc left whole is the run's own, with its files and its outcome.
    results: dict[tuple[str, str], ModelRequestPart] = {
        (part.tool_call_id, _from_part(part)["content"]): part
        for message in history
        for part in message.parts
        if isinstance(part, ToolReturnPart | RetryPromptPart)
    }
    tool_names: dict[str, str] = {}
    requests: list[list[ModelRequestPart]] = [[]]
    responses: list[ModelMessage] = []
    for body, own_reply in prompt.messages:
        if body["role"] == "assistant":
            calls = {call["id"]: call["function"]["name"] for call in body.get("tool_calls", ())}
            tool_names |= calls
            requests[-1] += own.pop(tuple(calls), ()) if calls else ()
            responses.append(own_reply or _to_response(body))
            requests.append([])
        elif body["role"] == "tool":
            call_id, text = body["tool_call_id"], text_of(body)
            result = results.get((call_id, text))
            requests[-1].append(result or ToolReturnPart(tool_names[call_id], text, call_id))
        else:
            content = body["content"]
            if isinstance(content, list):
                content = [cache_point if p is CACHE_POINT else _to_content(p) for p in content]
            requests[-1].append(UserPromptPart(content))
    requests[-1] += own.pop(None, ())
    requests[0][:0] = [part for parts in own.values() for part in parts]

    messages: list[ModelMessage] = []
    for parts, response in zip(requests, [*responses, None], strict=True):
        messages += [ModelRequest(parts)] if parts else []
        messages += [response] if response else []
    return messages


def _own_parts(
    history: Sequence[ModelMessage],
) -> dict[tuple[str, ...] | None, list[ModelRequestPart]]:
    """What memsvc does not store, by the ids of the calls that it came before.

    None holds what no reply has followed yet, and () what opens the prompt.
    """
    own: dict[tuple[str, ...] | None, list[ModelRequestPart]] = defaultdict(list)
    for message in history:
        if isinstance(message, ModelResponse):
            own[tuple(call.tool_call_id for call in message.tool_calls)] += own.pop(None, ())
            continue
        for part in message.parts:
            if not isinstance(part, _STORED):
                own[() if part.part_kind == "system-prompt" else None].append(part)
    return own
