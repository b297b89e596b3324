"""The gateway's own errors, in the shape that the providers' SDKs read."""

import json

from fastapi import Request
from fastapi.responses import JSONResponse
from starlette.types import Send

from memsvc.api.problems import respond_to_error
from memsvc.errors import MemsvcError
from memsvc.gateway.providers.base import Provider
from memsvc.llm.messages import Json

_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
}


async def send_error(request: Request, send: Send, provider: Provider, error: Exception) -> None:
    problem = await respond_to_error(request, error)
    details = json.loads(bytes(problem.body))
    status = 400 if problem.status_code == 422 else problem.status_code
    field = details["errors"][0]["field"] if "errors" in details else None
    body = provider.error_body(_describe(status, details["detail"]), field)
    headers = {k: v for k, v in problem.headers.items() if not k.startswith("content-")}
    await JSONResponse(body, status, headers)(request.scope, request.receive, send)


def error_event(error: MemsvcError) -> bytes:
    """Every SDK raises when it meets this in a stream."""
    data = {"type": "error", "error": _describe(error.status, str(error))}
    return f"event: error\ndata: {json.dumps(data)}\n\n".encode()


def _describe(status: int, message: str) -> Json:
    kind = _TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return {"type": kind, "message": f"memsvc: {message}"}
