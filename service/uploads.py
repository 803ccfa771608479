"""Reading a request's body within its limits of size and time."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import IO

from starlette.requests import ClientDisconnect, Request

from protolens.runtime.images import MAX_BYTES
from protolens.schemas.errors import (
    CompressedBodyError,
    OverloadedError,
    SlowUploadError,
    TooLargeError,
    UserError,
)
from protolens.service.multipart import ImageParts
from protolens.service.spool import Spool

MAX_BATCH_BYTES = 512 * 2**20
# Each has buffers in the HTTP server, besides its spool.
MAX_UPLOADS = 256
_MULTIPART_OVERHEAD = 2**16
_arriving: set[Request] = set()


@asynccontextmanager
async def one_image(request: Request) -> AsyncIterator[IO[bytes]]:
    """The raw body, or the multipart field `image`."""
    if _is_multipart(request):
        async with _image_parts(request, MAX_BYTES) as images:
            if len(images) > 1:
                raise UserError("This route takes one image. Send several to /predict/batch.")
            yield images[0]
    else:
        async with spooled(request, MAX_BYTES) as body:
            yield body.whole()


@asynccontextmanager
async def many_images(request: Request) -> AsyncIterator[list[IO[bytes]]]:
    if not _is_multipart(request):
        raise UserError("Send multipart/form-data with one `image` part for each image.")
    async with _image_parts(request, MAX_BATCH_BYTES) as images:
        yield images


@asynccontextmanager
async def spooled(request: Request, limit: int) -> AsyncIterator[Spool]:
    with Spool() as body:
        await receive(request, body.write, limit)
        yield body


async def receive(
    request: Request, write: Callable[[bytes], None], limit: int, overhead: int = 0
) -> None:
    """Pass the body to `write`, piece by piece."""

    def check(length: int) -> None:
        if length > limit + overhead:
            raise TooLargeError(f"The body is over the limit of {limit // 2**20} MiB.")

    check(int(request.headers.get("content-length", 0)))
    if request.headers.get("content-encoding", "").lower() in ("gzip", "deflate", "br", "zstd"):
        raise CompressedBodyError("Send the body uncompressed, without a Content-Encoding.")
    if len(_arriving) >= MAX_UPLOADS:
        raise OverloadedError("Too many uploads are in progress. Try again in a second.")
    patience = request.app.state.workload.settings.upload_timeout
    length, more = 0, True
    _arriving.add(request)
    try:
        while more:
            async with asyncio.timeout(patience):
                message = await request.receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            more = message.get("more_body", False)
            check(length := length + len(message["body"]))
            # Taken out, so that a slow upload does not hold its last piece while it waits.
            write(message.pop("body"))
    except TimeoutError:
        raise SlowUploadError(f"The upload stalled for {patience:g} seconds.") from None
    finally:
        _arriving.remove(request)


def _is_multipart(request: Request) -> bool:
    content_type = request.headers.get("content-type", "").lower()
    return content_type.startswith("multipart/form-data") and "boundary=" in content_type


@asynccontextmanager
async def _image_parts(request: Request, limit: int) -> AsyncIterator[list[IO[bytes]]]:
    with Spool() as spool:
        parts = ImageParts(request.headers["content-type"], spool)
        await receive(request, parts.write, limit, _MULTIPART_OVERHEAD)
        yield parts.files()
