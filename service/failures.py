"""Every failure as `{"error": {"code", "message"}}`, or in the Open Inference Protocol's form."""

from http import HTTPStatus
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from protolens.schemas.errors import ErrorDetail, ErrorReply, UserError, describe
from protolens.schemas.open_inference import InferenceError
from protolens.service import metrics
from protolens.service.calls import json_response

_CLIENT_LEFT = 499
_HEADERS = {
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
    401: {"WWW-Authenticate": "Bearer"},
}

DOCUMENTED: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorReply, "description": "The cause, with a stable code."}
}


async def refuse(request: Request, error: UserError) -> Response:
    metrics.REFUSALS.labels(error.code).inc()
    response = _answer(request, error.reply().error, error.status)
    response.headers.update(_HEADERS.get(error.status, {}))
    return response


def add_handlers(app: FastAPI) -> None:
    app.exception_handler(UserError)(refuse)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        return await refuse(request, UserError(describe(error.errors())))

    @app.exception_handler(HTTPException)
    async def no_route(request: Request, error: HTTPException) -> Response:
        response = _error(request, error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(ClientDisconnect)
    async def client_left(_: Request, __: ClientDisconnect) -> Response:
        return Response(status_code=_CLIENT_LEFT)

    @app.exception_handler(Exception)
    async def fault(request: Request, _: Exception) -> Response:
        return _error(request, 500, "The server failed. Its log has the cause.")


def _error(request: Request, status: int, message: str) -> Response:
    detail = ErrorDetail(code=HTTPStatus(status).name.lower(), message=message)
    return _answer(request, detail, status)


def _answer(request: Request, detail: ErrorDetail, status: int) -> Response:
    if request.scope["path"].partition("/")[2].partition("/")[0] == "v2":
        return json_response(InferenceError(error=detail.message, code=detail.code), status)
    return json_response(ErrorReply(error=detail), status)
