"""Reading a request's body within its limits. Large ones wait on disk, not in memory."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from runtime.images import MAX_BYTES
from schemas.errors import SlowUploadError, TooLargeError, UserError

MAX_BATCH = 64
MAX_BATCH_BYTES = 512 * 2**20
_IN_MEMORY = 2**20
_MULTIPART_OVERHEAD = 2**16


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
    with SpooledTemporaryFile(_IN_MEMORY) as body:
        async for chunk in _chunks(request, limit, 0):
            body.write(chunk)
        body.seek(0)
        yield body


def too_many_images() -> TooLargeError:
    return TooLargeError(f"A request may hold at most {MAX_BATCH} images.")


def _is_multipart(request: Request) -> bool:
    content_type = request.headers.get("content-type", "").lower()
    return content_type.startswith("multipart/form-data") and "boundary=" in content_type


@asynccontextmanager
async def _image_parts(request: Request, limit: int) -> AsyncIterator[list[IO[bytes]]]:
    chunks = _chunks(request, limit, _MULTIPART_OVERHEAD)
    parser = MultiPartParser(request.headers, chunks, max_files=MAX_BATCH, max_fields=MAX_BATCH)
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
            raise UserError("Send the image as a file in the field `image`: -F image=@photo.jpg")
        yield files
    finally:
        await form.close()


async def _chunks(request: Request, limit: int, overhead: int) -> AsyncGenerator[bytes, None]:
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
