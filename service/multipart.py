"""The `image` files of a multipart body, written one after another to a spool."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from protolens.schemas.errors import TooLargeError, UserError
from protolens.service.spool import Spool

MAX_BATCH = 64
# Other fields are ignored, but each costs time.
_MAX_PARTS = 3 * MAX_BATCH


def too_many_images() -> TooLargeError:
    return TooLargeError(f"A request may hold at most {MAX_BATCH} images.")


class ImageParts:
    """Starlette's form parser holds each part in memory, and accepts a body that is cut off."""

    def __init__(self, content_type: str, spool: Spool) -> None:
        self._spool, self._parts, self._ended = spool, 0, False
        self._starts: list[int] = []
        self._header, self._value, self._is_image = b"", b"", False
        with _naming_the_cause():
            self._parser = MultipartParser(
                parse_options_header(content_type)[1].get(b"boundary", b""),
                {
                    "on_part_begin": self._begin_part,
                    "on_header_field": self._add_to_header,
                    "on_header_value": self._add_to_value,
                    "on_header_end": self._end_header,
                    "on_part_data": self._add_data,
                    "on_end": self._end,
                },
            )

    def write(self, chunk: bytes) -> None:
        with _naming_the_cause():
            self._parser.write(chunk)

    def files(self) -> list[IO[bytes]]:
        """Once the whole body is written."""
        del self._parser  # It refers back to this, and the cycle would outlive the request.
        if not self._ended:
            raise UserError("The multipart body is cut off: its closing boundary is missing.")
        if not self._starts:
            raise _not_a_file()
        ends = [*self._starts[1:], self._spool.length]
        return list(map(self._spool.section, self._starts, ends, strict=True))

    def _begin_part(self) -> None:
        self._parts, self._is_image = self._parts + 1, False
        if self._parts > _MAX_PARTS:
            raise TooLargeError(f"A form may have at most {_MAX_PARTS} parts.")

    def _add_to_header(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _add_to_value(self, data: bytes, start: int, end: int) -> None:
        self._value += data[start:end]

    def _end_header(self) -> None:
        header, value, self._header, self._value = self._header, self._value, b"", b""
        if header.lower() != b"content-disposition" or self._is_image:
            return
        options = parse_options_header(value)[1]
        if options.get(b"name") == b"image":
            if b"filename" not in options:
                raise _not_a_file()
            if len(self._starts) == MAX_BATCH:
                raise too_many_images()
            self._is_image = True
            self._starts.append(self._spool.length)

    def _add_data(self, data: bytes, start: int, end: int) -> None:
        if self._is_image:
            self._spool.write(memoryview(data)[start:end])

    def _end(self) -> None:
        self._ended = True


def _not_a_file() -> UserError:
    return UserError("Send the image as a file in the field `image`: -F image=@photo.jpg")


@contextmanager
def _naming_the_cause() -> Iterator[None]:
    try:
        yield
    except FormParserError as error:
        raise UserError(f"The multipart body cannot be read: {error}") from error
