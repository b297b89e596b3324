"""Errors as RFC 9457 problem details."""

from collections.abc import Mapping
from http import HTTPStatus

import structlog
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from memsvc.errors import InvalidInput, MemsvcError, TryAgain, Unauthenticated, Unavailable
from memsvc.store.engines import OUTAGES

log = structlog.get_logger()

MEDIA_TYPE = "application/problem+json"
_MOST_FIELDS = 20


class FieldError(BaseModel):
    field: str
    detail: str


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[FieldError] | None = None


async def respond_to_error(_: Request, error: Exception) -> Response:
    if isinstance(error, OUTAGES):
        log.warning("database unavailable", exc_info=error)
        error = Unavailable("The database is unreachable, busy or out of space.", 2)
    match error:
        case RequestValidationError():
            return _invalid(
                [
                    FieldError(
                        field=".".join(map(str, each["loc"][1:] or each["loc"]))[:200],
                        detail=each["msg"],
                    )
                    for each in error.errors()[:_MOST_FIELDS]
                ]
            )
        case InvalidInput():
            return _invalid([FieldError(field=error.field or "body", detail=error.detail)])
        case TryAgain():
            return _problem(
                error.status, str(error), {"Retry-After": f"{error.retry_after_seconds}"}
            )
        case Unauthenticated():
            return _problem(error.status, str(error), {"WWW-Authenticate": "Bearer"})
        case MemsvcError():
            return _problem(error.status, str(error))
        case HTTPException():
            return _problem(error.status_code, error.detail, error.headers)
    log.error("request failed", exc_info=error)
    return _problem(500, "Something went wrong. The log has more, under this X-Request-Id.")


def _invalid(errors: list[FieldError]) -> Response:
    detail = "; ".join(f"{each.field}: {each.detail}" for each in errors)
    return _problem(422, detail, errors=errors)


def _problem(
    status: int,
    detail: str,
    headers: Mapping[str, str] | None = None,
    errors: list[FieldError] | None = None,
) -> Response:
    problem = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, errors=errors)
    return Response(problem.model_dump_json(exclude_none=True), status, headers, MEDIA_TYPE)
