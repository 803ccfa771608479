"""A worker's use of the folder. No reply waits for the disk, and no fault of the disk fails one."""

import asyncio
import io
import logging
import sqlite3
import threading
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from protolens.runtime.images import MAX_BYTES, Source
from protolens.schemas.errors import NoRoomError, NotFoundError, UserError
from protolens.schemas.feedback import Feedback, FeedbackReply, KeptReply
from protolens.schemas.reply import Reply
from protolens.service import metrics
from protolens.service.keeping.folder import KeptFolder

logger = logging.getLogger("protolens")

# Photos that wait for a slow disk may hold so much memory, each with its reply.
_MOST_WAITING, _REPLY_BYTES = MAX_BYTES + MAX_BYTES // 4, 2**16
# Feedback can overtake its photo, which another worker may still be writing.
_PAUSES = (0, 0.1, 0.4, 1.5)


class Keeper:
    def __init__(self, folder: KeptFolder) -> None:
        self._folder, self._disk = folder, ThreadPoolExecutor(1, "keeping")
        self._waiting, self._counting = 0, threading.Lock()
        self._trouble: str | None = None
        for outcome in ("kept", "dropped"):
            metrics.KEPT.labels(outcome)

    def keep(self, source: Source, reply: Reply, request_id: str, index: int | None) -> None:
        """It copies the image, whose request may end before it is written."""
        file = io.BytesIO(source) if isinstance(source, bytes) else source
        size = file.seek(0, io.SEEK_END) + _REPLY_BYTES
        with self._counting:
            if self._waiting + size > _MOST_WAITING:
                self._count("They come faster than the disk takes them.")
                return
            file.seek(0)
            data = file.read()
            self._waiting += size
        kept = KeptReply(request_id=request_id, index=index, time=datetime.now(UTC), reply=reply)
        self._disk.submit(self._write, data, kept, size)

    async def label(self, feedback: Feedback, classes: Collection[str]) -> FeedbackReply:
        for pause in _PAUSES:
            await asyncio.sleep(pause)
            # Behind this worker's own photos.
            attempt = self._disk.submit(self._folder.label, feedback, classes)
            try:
                if recorded := await asyncio.wrap_future(attempt):
                    return recorded
            except (OSError, sqlite3.Error) as error:
                logger.error("A label cannot be recorded: %s", error)
                raise NoRoomError("The server cannot write to its folder of photos.") from error
        raise NotFoundError(
            "No photo of that request is kept: it needed no review, or has made room for newer "
            "ones. Send it again with keep=true."
        )

    def close(self) -> None:
        self._disk.shutdown()

    def _write(self, data: bytes, kept: KeptReply, size: int) -> None:
        try:
            fits = self._folder.add(data, kept)
            self._count(None if fits else "There is no room within --keep-gb.")
        except (OSError, sqlite3.Error, UserError) as error:
            self._count(getattr(error, "strerror", None) or str(error))
        finally:
            with self._counting:
                self._waiting -= size

    def _count(self, trouble: str | None) -> None:
        """A lasting trouble is logged once."""
        metrics.KEPT.labels("dropped" if trouble else "kept").inc()
        if trouble and trouble != self._trouble:
            logger.warning("Photos are not being kept. %s", trouble)
        self._trouble = trouble
