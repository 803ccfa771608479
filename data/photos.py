"""Reading the photos of a manifest."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from protolens.runtime.images import Photo, decode, read_file
from protolens.schemas.errors import UserError
from protolens.schemas.run import Entry
from protolens.schemas.sidecar import Levels


@dataclass(frozen=True)
class Photos:
    root: Path
    levels: Levels | None = None

    def read(self, entry: Entry) -> bytes:
        path = self.root / entry.path
        if not path.is_file():
            raise UserError(f"{path} is missing. If the photos have moved, give --data.")
        data = read_file(path)
        if hashlib.sha256(data).hexdigest() != entry.hash:
            raise UserError(f"{path} has changed since training began. Restore it, or train again.")
        return data

    def decode(self, entry: Entry, size: int) -> Photo:
        return decode(self.read(entry), size, self.levels)
