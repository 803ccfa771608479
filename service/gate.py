"""Around every request: its id, the API key, its metrics and its log line."""

import hmac
import logging
import re
import secrets
import time

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from protolens.schemas.errors import UnauthorizedError
from protolens.schemas.feedback import REQUEST_ID
from protolens.service import metrics
from protolens.service.failures import refuse
from protolens.service.settings import Settings

logger = logging.getLogger("protolens.access")

_REQUEST_ID = re.compile(REQUEST_ID)


def is_public(path: str) -> bool:
    return path in ("/", "/metrics") or path.startswith(("/static/", "/v2/health/"))


class Gate:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 500
        settings: Settings = scope["app"].state.workload.settings
        headers = Headers(scope=scope)
        request_id = headers.get("x-request-id", "")
        if not _REQUEST_ID.fullmatch(request_id):
            request_id = secrets.token_hex(8)
        scope["route"], scope["request_id"] = None, request_id

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                added = (
                    (b"x-request-id", request_id.encode()),
                    (b"x-content-type-options", b"nosniff"),
                )
                message["headers"] = [*message["headers"], *added]
            await send(message)

        app = self._app
        if not is_public(scope["path"]) and not _has_key(headers, settings):
            error = UnauthorizedError("Send the API key as `Authorization: Bearer KEY`.")
            app = await refuse(Request(scope), error)
        try:
            await app(scope, receive, send_with_id)
        finally:
            seconds = time.perf_counter() - started
            route = getattr(scope["route"], "path_format", "other")
            model = scope.get("model", "")
            metrics.REQUESTS.labels(route, model, status).inc()
            metrics.LATENCY.labels(route, model, status).observe(seconds)
            if settings.access_log and route != "/metrics":
                fields = {"request_id": request_id, "method": scope["method"], "route": route}
                outcome = {"model": model, "status": status, "ms": round(1000 * seconds, 1)}
                logger.info("request", extra=fields | outcome)


def _has_key(headers: Headers, settings: Settings) -> bool:
    if settings.api_key is None:
        return True
    scheme, _, token = headers.get("authorization", "").partition(" ")
    given = token if scheme.lower() == "bearer" else headers.get("x-api-key", "")
    return hmac.compare_digest(
        given.encode("latin-1"), settings.api_key.get_secret_value().encode()
    )
