"""Limits on a connection, below the routes: its head, its stalls and its idle time.

uvicorn has no setting for most of them, and BentoML passes it none, so this extends its protocol.
"""

import asyncio
import sys
import time
from http import HTTPStatus
from typing import Any, ClassVar

import uvicorn.config
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from protolens.schemas.errors import HeadTooLargeError, SlowUploadError, UserError
from protolens.service import metrics
from protolens.service.settings import Settings

MAX_CONNECTIONS = 1024
MAX_HEAD_BYTES, MAX_HEADERS = 2**15, 128
# Requests that a client may send ahead of their replies.
_MAX_PIPELINED = 16
_SECONDS_BETWEEN_CHECKS = 1


def limit_connections(settings: Settings) -> None:
    """Before uvicorn loads its configuration."""
    Connection.settings = settings
    if sys.platform != "win32":
        import resource

        # The usual 1,024 open files would run out before the connections and their spools do.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 8192)), hard))
    uvicorn.config.HTTP_PROTOCOLS["auto"] = f"{__name__}:Connection"


class Connection(HttpToolsProtocol):
    settings: ClassVar[Settings]

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.timeout_keep_alive = self.settings.keep_alive
        self._head_since: float | None = None
        self._head_bytes = self._unsent = 0
        self._heard = self._sent = time.monotonic()
        self._timer = self.loop.call_later(_SECONDS_BETWEEN_CHECKS, self._check)
        if len(self.connections) > MAX_CONNECTIONS:
            # The quietest gives way, so that the probes still get through.
            ours = (each for each in self.connections if isinstance(each, Connection))
            quietest = min(ours, key=lambda each: (each._is_answering(), each._heard))
            self.connections.discard(quietest)
            quietest.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: Any) -> None:
        self._heard = time.monotonic()
        in_head = self._head_since
        super().data_received(data)
        # The parser collects a header in silence, so one that never ends is counted here.
        if in_head is not None and self._head_since == in_head:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self._refuse(_head_too_large())

    def on_message_begin(self) -> None:
        self._head_since, self._head_bytes, self._kept_bytes = time.monotonic(), 0, 0
        if len(self.pipeline) > _MAX_PIPELINED:
            self.transport.abort()
            raise ConnectionAbortedError
        super().on_message_begin()

    def on_url(self, url: bytes) -> None:
        self._keep(len(url))
        super().on_url(url)

    def on_header(self, name: bytes, value: bytes) -> None:
        self._keep(len(name) + len(value))
        super().on_header(name, value)

    def on_headers_complete(self) -> None:
        self._head_since = None
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        # What had arrived of a refused body would stay for as long as the connection.
        if self.cycle.response_complete:
            self.cycle.body = bytearray()
        super().on_response_complete()

    def send_400_response(self, msg: str) -> None:
        """uvicorn's answer to whatever stops its parser, in our form."""
        self._refuse(UserError("This is not a valid HTTP request."))

    def _keep(self, length: int) -> None:
        self._kept_bytes += length
        if self._kept_bytes > MAX_HEAD_BYTES or len(self.headers) >= MAX_HEADERS:
            self._refuse(error := _head_too_large())
            raise error

    def _is_answering(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _check(self) -> None:
        self._timer = self.loop.call_later(_SECONDS_BETWEEN_CHECKS, self._check)
        now, patience = time.monotonic(), self.settings.upload_timeout
        unsent = self.transport.get_write_buffer_size()
        if unsent == 0 or unsent != self._unsent:
            self._unsent, self._sent = unsent, now
        if now - self._sent > patience:
            self.transport.abort()  # The client has stopped reading.
        elif self._is_answering():
            self._heard = now
        elif self._head_since is not None and now - self._head_since > patience:
            self._refuse(SlowUploadError(f"The headers took over {patience:g} seconds."))
        elif now - self._heard > self.settings.keep_alive + _SECONDS_BETWEEN_CHECKS:
            # uvicorn times neither the wait for a first request nor the rest of a refused body.
            self.transport.close()

    def _refuse(self, error: UserError) -> None:
        if self.transport.is_closing():
            return
        metrics.REFUSALS.labels(error.code).inc()
        body = error.reply().model_dump_json().encode()
        head = (
            f"HTTP/1.1 {error.status} {HTTPStatus(error.status).phrase}\r\nconnection: close\r\n"
            f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
        )
        self.transport.write(head.encode() + body)
        self.transport.close()


def _head_too_large() -> HeadTooLargeError:
    return HeadTooLargeError(
        f"The URL and headers are over the limit of {MAX_HEAD_BYTES // 1024} KiB, "
        f"or of {MAX_HEADERS} headers."
    )
