"""The folder of kept photos. All workers share it, and take turns through its index."""

import hashlib
import io
import os
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from protolens.runtime.headers import open_checked
from protolens.runtime.storage import whole_file
from protolens.schemas.errors import UserError
from protolens.schemas.feedback import Feedback, FeedbackReply, KeptReply
from protolens.service.keeping.labels import LABELS, checked_label, read_rows, write_label

_INDEX = ".index.sqlite"
_TABLES = """
    CREATE TABLE IF NOT EXISTS photos (path TEXT UNIQUE, size INTEGER, labelled INTEGER);
    CREATE INDEX IF NOT EXISTS oldest ON photos (labelled);
    CREATE TABLE IF NOT EXISTS requests (id TEXT, place INTEGER, path TEXT);
    CREATE INDEX IF NOT EXISTS by_id ON requests (id);
    CREATE INDEX IF NOT EXISTS by_path ON requests (path);
    CREATE TABLE IF NOT EXISTS state (used INTEGER, labels TEXT);
    INSERT INTO state SELECT 0, '' WHERE NOT EXISTS (SELECT * FROM state)
"""
# A photo that is sent again and again is remembered under its latest requests only.
_REQUESTS_PER_PHOTO = 20
# What a photo takes beyond its files' bytes: their last blocks, and its rows of the index.
_OVERHEAD = 12 * 2**10
_SUFFIXES = {"JPEG": "jpg", "MPO": "jpg"}


class KeptFolder:
    def __init__(self, root: Path, most_bytes: int) -> None:
        self._root, self._most_bytes = root, most_bytes
        try:
            names = set(os.listdir(root)) - {"lost+found"} if root.exists() else set()
            if names and _INDEX not in names:
                raise UserError(f"{root} holds other files. Give --keep a folder of its own.")
            with self._turn():
                pass
        except (OSError, sqlite3.Error) as error:
            raise UserError(f"Photos cannot be kept in {root}: {error}.") from error

    def add(self, data: bytes, kept: KeptReply) -> bool:
        """The oldest photos without a label make room. False if even that is not enough."""
        kind = str(open_checked(io.BytesIO(data)).format)
        path = f"images/{hashlib.sha256(data).hexdigest()[:20]}.{_SUFFIXES.get(kind, kind.lower())}"
        files = dict(zip(self._files(path), (data, kept.model_dump_json().encode()), strict=True))
        size = sum(map(len, files.values())) + _OVERHEAD
        with self._turn() as index:
            if not (self._root / path).exists():
                self._remove(index, path)
                if not self._make_room(index, size):
                    return False
                _write_all(files)
                index.execute("INSERT INTO photos VALUES (?, ?, 0)", (path, size))
                index.execute("UPDATE state SET used = used + ?", (size,))
            index.execute(
                "INSERT INTO requests VALUES (?, ?, ?)", (kept.request_id, kept.index, path)
            )
            older = (
                "SELECT rowid FROM requests WHERE path = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?"
            )
            index.execute(
                f"DELETE FROM requests WHERE rowid IN ({older})", (path, _REQUESTS_PER_PHOTO)
            )
        return True

    def label(self, feedback: Feedback, classes: Collection[str]) -> FeedbackReply | None:
        """None if no photo of that request is here. A later label replaces an earlier one."""
        with self._turn() as index:
            rows = read_rows(self._root / LABELS)
            label = checked_label(feedback, {*classes, *(row["label"] for row in rows)} - {""})
            path = _photo_of(index, feedback)
            if path is None or not (self._root / path).exists():
                return None
            write_label(self._root / LABELS, rows, path, label)
        return FeedbackReply(file=path, label=label)

    @contextmanager
    def _turn(self) -> Iterator[sqlite3.Connection]:
        """It starts afresh if the folder has been moved away meanwhile."""
        self._root.mkdir(parents=True, exist_ok=True)
        with (
            closing(
                sqlite3.connect(self._root / _INDEX, timeout=20, isolation_level=None)
            ) as index,
            index,
        ):
            index.execute("BEGIN IMMEDIATE")
            for statement in _TABLES.split(";"):
                index.execute(statement)
            yield index

    def _make_room(self, index: sqlite3.Connection, size: int) -> bool:
        excess = index.execute("SELECT used FROM state").fetchone()[0] + size - self._most_bytes
        if excess <= 0:
            return True
        self._follow_labels(index)
        going = []
        for path, own in index.execute(
            "SELECT path, size FROM photos WHERE labelled = 0 ORDER BY rowid"
        ):
            going.append(path)
            if (excess := excess - own) <= 0:
                break
        else:
            return False
        for path in going:
            self._remove(index, path)
        return True

    def _follow_labels(self, index: sqlite3.Connection) -> None:
        """The table is read again only when it has changed."""
        table = self._root / LABELS
        status = table.stat() if table.exists() else None
        stamp = f"{status.st_mtime_ns} {status.st_size} {status.st_ino}" if status else ""
        if stamp != index.execute("SELECT labels FROM state").fetchone()[0]:
            paths = [(row["path"],) for row in read_rows(table) if row["label"]]
            index.execute("UPDATE photos SET labelled = 0 WHERE labelled = 1")
            index.executemany("UPDATE photos SET labelled = 1 WHERE path = ?", paths)
            index.execute("UPDATE state SET labels = ?", (stamp,))

    def _remove(self, index: sqlite3.Connection, path: str) -> None:
        for (size,) in index.execute(
            "DELETE FROM photos WHERE path = ? RETURNING size", (path,)
        ).fetchall():
            index.execute("UPDATE state SET used = used - ?", (size,))
        index.execute("DELETE FROM requests WHERE path = ?", (path,))
        for file in self._files(path):
            file.unlink(missing_ok=True)

    def _files(self, path: str) -> tuple[Path, Path]:
        return self._root / path, self._root / "replies" / f"{Path(path).stem}.json"


def _write_all(files: dict[Path, bytes]) -> None:
    try:
        for file, content in files.items():
            with whole_file(file) as draft:
                draft.write_bytes(content)
    except Exception:
        for file in files:
            file.unlink(missing_ok=True)
        raise


def _photo_of(index: sqlite3.Connection, feedback: Feedback) -> str | None:
    query = "SELECT place, path FROM requests WHERE id = ?"
    found = index.execute(query, (feedback.request_id,)).fetchall()
    if feedback.index is None and any(place is not None for place, _ in found):
        raise UserError('That request had several images. Say which with "index", counted from 0.')
    paths = {path for place, path in found if (place or 0) == (feedback.index or 0)}
    if len(paths) > 1:
        raise UserError("Several photos were sent under that id. Give each request its own.")
    return next(iter(paths), None)
