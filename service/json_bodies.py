"""JSON with images in it, read in bounded memory and short steps.

A JSON parser builds many times the body's size in objects, and holds up all other requests while
it does. So long strings go to a spool as they arrive, and only the small rest is parsed.
"""

import binascii
import json
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from pydantic import BaseModel, ValidationError

from protolens.schemas.errors import UserError, describe
from protolens.service.spool import Spool

MAX_OUTLINE = 2**16
_LONG_STRING, _STEP = 512, 2**18
_LONGEST_ESCAPE = len(r"\u0000")
_DATA_URL = re.compile(rb"data:[^,]{0,200},")
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")


class JsonBody:
    """`expected` shows a good body, for the messages."""

    def __init__(self, spool: Spool, expected: str) -> None:
        self._spool, self._expected = spool, expected
        # The body, with a name that no client can guess in place of each long string.
        self._outline = bytearray()
        self._spooled: dict[str, tuple[int, int]] = {}
        self._string: bytes | None = None  # what is not yet spooled of the open string
        self._start = spool.length  # where that string begins in the spool
        self._backslash = b""  # the first half of an escape, which waits for its second

    def write(self, chunk: bytes) -> None:
        chunk = self._backslash + chunk
        masked = _without_escaped_backslashes(chunk).replace(b'\\"', b"__")
        end = len(chunk) - masked.endswith(b"\\")
        self._backslash, at = chunk[end:], 0
        while (quote := masked.find(b'"', at, end)) >= 0:
            self._add(chunk[at:quote])
            self._pass_quote()
            at = quote + 1
        self._add(chunk[at:end])

    def parse[Body: BaseModel](self, schema: type[Body]) -> Body:
        """Pass the strings that hold images to `image`."""
        try:
            return schema.model_validate_json(self._outline + self._backslash)
        except ValidationError as error:
            raise self.refusal(describe(error.errors(include_input=False))) from None

    def refusal(self, cause: str) -> UserError:
        return UserError(f"The body must be like {self._expected}. {cause}")

    def is_long(self, string: str) -> bool:
        return string in self._spooled

    @contextmanager
    def image(self, string: str) -> Iterator[IO[bytes]]:
        """The file that a string holds in base64. Blocks, so it belongs in a job."""
        with Spool() as file:
            try:
                for data in _from_base64(self.text(string)):
                    file.write(data)
            except ValueError:
                raise UserError("The image must be in base64, and this text is not.") from None
            yield file.whole()

    def text(self, string: str) -> Iterator[bytes]:
        """What the client wrote there, in pieces, with its escapes undone."""
        if string not in self._spooled:
            yield string.encode()
            return
        at, end = self._spooled[string]
        while at < end:
            piece = self._spool.read(at, min(at + _STEP, end))
            if b"\\" in piece:
                cut = _without_escaped_backslashes(piece).rfind(b"\\", -_LONGEST_ESCAPE)
                piece = piece[:cut] if cut > 0 and at + len(piece) < end else piece
                yield json.loads(f'"{piece.decode("ascii")}"').encode()
            else:
                yield piece
            at += len(piece)

    def _add(self, data: bytes) -> None:
        if self._string is None:
            self._add_to_outline(data)
        elif self._spool.length > self._start or len(self._string) + len(data) > _LONG_STRING:
            self._spool.write(self._string + data)
            self._string = b""
        else:
            self._string += data

    def _pass_quote(self) -> None:
        if self._string is None:
            self._string, self._start = b"", self._spool.length
            self._add_to_outline(b'"')
            return
        if self._spool.length > self._start:
            name = secrets.token_hex(16)
            self._spooled[name], self._string = (self._start, self._spool.length), name.encode()
        self._add_to_outline(self._string + b'"')
        self._string = None

    def _add_to_outline(self, data: bytes) -> None:
        if len(self._outline) + len(data) > MAX_OUTLINE:
            raise self.refusal(
                f"Apart from its images it may hold {MAX_OUTLINE // 1024} KiB, so send each as a "
                "file in base64, and not as a list of pixels."
            )
        self._outline += data


def _without_escaped_backslashes(text: bytes) -> bytes:
    """Of the same length. Each backslash that is left begins an escape."""
    return text.replace(b"\\\\", b"__")


def _from_base64(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """As programs write it: in lines, in either alphabet, without padding, or as a data URL."""
    rest = b""
    for index, piece in enumerate(pieces):
        if index == 0 and (prefix := _DATA_URL.match(piece)):
            piece = piece[prefix.end() :]
        text = rest + piece.translate(_FROM_URL_SAFE, b"\r\n\t =")
        whole = len(text) // 4 * 4
        yield binascii.a2b_base64(text[:whole], strict_mode=True)
        rest = text[whole:]
    yield binascii.a2b_base64(rest + b"=" * (-len(rest) % 4), strict_mode=True)
