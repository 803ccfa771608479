"""Photos to measure on: a seeded sample of DATA, without those that the run was trained on."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from torch import Tensor

from protolens.audit.subject import Subject, as_image
from protolens.data.listing import Listed, Listing, some_of
from protolens.runtime.images import Photo, read_file
from protolens.schemas.errors import UserError


@dataclass(frozen=True)
class Case:
    name: str  # the path within DATA
    file: Path
    truth: int
    photo: Photo

    @property
    def image(self) -> Tensor:
        return as_image(self.photo.pixels)


class Sampler:
    def __init__(
        self,
        subject: Subject,
        listing: Listing,
        seed: int = 0,
        annotated: Callable[[Path], bool] | None = None,
    ) -> None:
        """It draws from the test split, or else from what else was held out."""
        self._subject, self._root, self.notes = subject, listing.root, list(listing.notes)
        labels = subject.record.labels
        splits = {photo.split for photo in listing.photos}
        split = next(each for each in ("test", "val", "train") if each in splits)
        self.split = "held-out" if split == "train" else split
        photos = [each for each in listing.photos if each.split == split]
        if unknown := sorted({each.label for each in photos} - set(labels)):
            self.notes.append(f"Left out, since the run lacks these classes: {some_of(unknown)}.")
        if not (photos := [each for each in photos if each.label not in unknown]):
            raise UserError(
                f"No class here is one of the run's: here is {unknown[0]!r}, "
                f"and the run has {labels[0]!r}."
            )
        marked = [each for each in photos if not annotated or annotated(self._root / each.path)]
        if not marked:
            raise UserError(
                f"No photo of the {self.split} split has masks or keypoints, for example "
                f"{photos[0].path}. A mask of it would be MASKS/PART/"
                f"{Path(photos[0].path).with_suffix('.png')}, and a table would list that path."
            )
        if len(marked) < len(photos):
            self.notes.append(f"Left out for lack of annotation: {len(photos) - len(marked)}.")
        self._photos = sorted(
            marked, key=lambda each: hashlib.sha256(f"{seed} {each.path}".encode()).digest()
        )
        held_out = {each.hash for split in ("val", "test") for each in subject.record.photos(split)}
        self._seen = {each.hash for each in subject.record.manifest} - held_out

    def at_random(self, count: int) -> list[Case]:
        if not (cases := list(islice(self._read(self._photos), count))):
            raise UserError(
                "No photo is left to measure on: each is unreadable, or the run was trained on it."
            )
        return cases

    def by_class(self, classes: int, each: int) -> list[Case]:
        groups = defaultdict(list)
        for photo in self._photos:
            groups[photo.label].append(photo)
        read = (list(islice(self._read(group), each)) for group in groups.values())
        return [case for group in islice(filter(None, read), classes) for case in group]

    def _read(self, photos: Iterable[Listed]) -> Iterator[Case]:
        used = set()
        for listed in photos:
            file, labels = self._root / listed.path, self._subject.record.labels
            try:
                data = read_file(file)
                if (key := hashlib.sha256(data).hexdigest()) in self._seen or key in used:
                    continue
                photo = self._subject.decode(data)
            except UserError as error:
                if (note := f"Skipped {listed.path}. {error}") not in self.notes:
                    self.notes.append(note)
                continue
            used.add(key)
            yield Case(listed.path, file, labels.index(listed.label), photo)
