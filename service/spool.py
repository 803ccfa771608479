"""Where request bodies wait: in memory while a worker has room for them, otherwise on disk."""

import io
import logging
import tempfile
import threading
from collections.abc import Buffer
from contextlib import suppress
from typing import IO, ClassVar, Self

from protolens.schemas.errors import NoRoomError, OverloadedError

logger = logging.getLogger("protolens")

MAX_HELD_BYTES = 2 * 2**30
# In memory: one body up to a large phone photo, and so much for all of them.
_PHONE_PHOTO, _IN_MEMORY = 8 * 2**20, 32 * 2**20


class Spool:
    """Written first, then read. Its bytes count toward the worker's totals until it is closed."""

    _held: ClassVar[int] = 0
    _in_memory: ClassVar[int] = 0
    _counting = threading.Lock()

    def __init__(self) -> None:
        self.length = 0
        self._file: IO[bytes] = io.BytesIO()
        self._on_disk = False
        self._reading = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._count(-self.length, 0 if self._on_disk else -self.length)
        # Closing flushes, and a full disk has been reported already.
        with self._reading, suppress(OSError):
            self._file.close()

    def write(self, data: bytes | memoryview) -> None:
        self.length += len(data)
        self._count(len(data), 0 if self._on_disk else len(data))
        if Spool._held > MAX_HELD_BYTES:
            raise OverloadedError("The server holds too many uploads. Try again in a second.")
        try:
            if not self._on_disk and (self.length > _PHONE_PHOTO or Spool._in_memory > _IN_MEMORY):
                self._move_to_disk()
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            logger.error("An upload cannot wait in the temporary folder: %s", error)
            raise NoRoomError("The server has no room on its disk for this upload.") from error

    def read(self, start: int, end: int) -> bytes:
        """Thread-safe."""
        with self._reading:
            self._file.seek(start)
            return self._file.read(end - start)

    def whole(self) -> IO[bytes]:
        self._file.seek(0)
        return self._file

    def section(self, start: int, end: int) -> IO[bytes]:
        """A file of its own, which may be read beside the other sections."""
        if (start, end) == (0, self.length):
            return self.whole()
        return io.BufferedReader(_Section(self, start, end))

    def _move_to_disk(self) -> None:
        memory, self._file = self.whole(), tempfile.TemporaryFile()  # noqa: SIM115
        self._on_disk = True
        self._count(0, -self.length)
        self._file.write(memory.read())

    @staticmethod
    def _count(held: int, in_memory: int) -> None:
        with Spool._counting:
            Spool._held += held
            Spool._in_memory += in_memory


class _Section(io.RawIOBase):
    def __init__(self, spool: Spool, start: int, end: int) -> None:
        self._spool, self._start, self._length, self._at = spool, start, end - start, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = max(0, offset + (0, self._at, self._length)[whence])
        return self._at

    def readall(self) -> bytes:
        return self._take(self._length)

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        data = self._take(len(view))
        view[: len(data)] = data
        return len(data)

    def _take(self, count: int) -> bytes:
        start = min(self._at, self._length)
        data = self._spool.read(self._start + start, self._start + min(start + count, self._length))
        self._at += len(data)
        return data
