"""Reading a request's body within its limits. Large ones wait on disk, not in memory."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from protolens.runtime.images import MAX_BYTES
from protolens.schemas.errors import OverloadedError, SlowUploadError, TooLargeError, UserError

MAX_BATCH = 64
MAX_BATCH_BYTES = 512 * 2**20
MAX_HELD_BYTES = 2 * 2**30
# A file waits on disk above the first size or, while few are held, the second.
_IN_MEMORY, _PHONE_PHOTO, _FEW = 2**20, 8 * 2**20, 16
_MULTIPART_OVERHEAD = 2**16
# Bytes received so far of each request in progress.
_bodies = Counter[object]()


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
            yield body


@asynccontextmanager
async def many_images(request: Request) -> AsyncIterator[list[IO[bytes]]]:
    if not _is_multipart(request):
        raise UserError("Send multipart/form-data with one `image` part for each image.")
    async with _image_parts(request, MAX_BATCH_BYTES) as images:
        yield images


@asynccontextmanager
async def spooled(request: Request, limit: int) -> AsyncIterator[IO[bytes]]:
    with _held(request, limit, 0) as chunks, SpooledTemporaryFile(_memory_for(request)) as body:
        async for chunk in chunks:
            body.write(chunk)
        body.seek(0)
        yield body


def too_many_images() -> TooLargeError:
    return TooLargeError(f"A request may hold at most {MAX_BATCH} images.")


def _memory_for(request: Request) -> int:
    declared = int(request.headers.get("content-length", 0))
    return (
        declared if _IN_MEMORY < declared <= _PHONE_PHOTO and len(_bodies) <= _FEW else _IN_MEMORY
    )


def _is_multipart(request: Request) -> bool:
    content_type = request.headers.get("content-type", "").lower()
    return content_type.startswith("multipart/form-data") and "boundary=" in content_type


@asynccontextmanager
async def _image_parts(request: Request, limit: int) -> AsyncIterator[list[IO[bytes]]]:
    with _held(request, limit, _MULTIPART_OVERHEAD) as chunks:
        parser = MultiPartParser(request.headers, chunks, max_files=MAX_BATCH, max_fields=MAX_BATCH)
        parser.spool_max_size = _memory_for(request)
        try:
            form = await parser.parse()
        except (MultiPartException, FormParserError) as error:
            if "Too many files" in str(error):
                raise too_many_images() from error
            raise UserError(f"The multipart body cannot be read: {error}") from error
        try:
            parts = form.getlist("image")
            files: list[IO[bytes]] = [part.file for part in parts if isinstance(part, UploadFile)]
            if not files or len(files) < len(parts):
                raise UserError(
                    "Send the image as a file in the field `image`: -F image=@photo.jpg"
                )
            yield files
        finally:
            await form.close()


@contextmanager
def _held(request: Request, limit: int, overhead: int) -> Iterator[AsyncGenerator[bytes]]:
    """The body's chunks, which count toward the worker's total until the block ends."""
    key = object()
    _bodies[key] = 0

    async def counted() -> AsyncGenerator[bytes]:
        async for chunk in _chunks(request, limit, overhead):
            _bodies[key] += len(chunk)
            if _bodies.total() > MAX_HELD_BYTES:
                raise OverloadedError("The server holds too many uploads. Try again in a second.")
            yield chunk

    try:
        yield counted()
    finally:
        del _bodies[key]


async def _chunks(request: Request, limit: int, overhead: int) -> AsyncGenerator[bytes]:
    def check(length: int) -> None:
        if length > limit + overhead:
            raise TooLargeError(f"The body is over the limit of {limit // 2**20} MiB.")

    check(int(request.headers.get("content-length", 0)))
    patience = request.app.state.workload.settings.upload_timeout
    stream, length = request.stream(), 0
    while True:
        try:
            async with asyncio.timeout(patience):
                chunk = await anext(stream, None)
        except TimeoutError:
            raise SlowUploadError(f"The upload stalled for {patience:g} seconds.") from None
        if chunk is None:
            return
        length += len(chunk)
        check(length)
        yield chunk
