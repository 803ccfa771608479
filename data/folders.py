"""Labels and splits from the names of folders."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from protolens.data.found import LeftOut, Listed, Listing, some_of
from protolens.data.names import (
    are_numbered,
    composed,
    is_no_class,
    is_wrapper,
    may_be_class,
    plain_split,
    split_in,
    words,
)
from protolens.schemas.errors import UserError
from protolens.schemas.sidecar import Split


@dataclass
class _Folder:
    """Only folders that hold an image at some depth are in the tree."""

    path: str = ""
    images: list[str] = field(default_factory=list)
    below: dict[str, _Folder] = field(default_factory=dict)

    def everything(self) -> Iterator[str]:
        yield from self.images
        for each in self.below.values():
            yield from each.everything()

    def may_hold_classes(self) -> bool:
        return len(self.below) > 1 or any(each.below for each in self.below.values())

    def holds_splits(self) -> bool:
        """Whether a split with class folders lies at any depth."""
        splits = _splits_among(self.below)
        return any(
            each.below and (name in splits or each.holds_splits())
            for name, each in self.below.items()
        )


def list_folders(root: Path, images: list[str]) -> Listing:
    top = _Folder()
    for path in images:
        folder = top
        for name in path.split("/")[:-1]:
            folder = folder.below.setdefault(name, _Folder(f"{folder.path}{name}/"))
        folder.images.append(path)
    reader = _Reader(root)
    reader.read(top)
    return reader.listing()


def _splits_among(folders: dict[str, _Folder]) -> dict[str, Split]:
    """`seg_train` is a split beside `seg_test`. Alone, `bullet_train` is a class."""
    named = {name: (split, rest) for name in folders for split, rest in [split_in(name)] if split}
    kinds = Counter(rest for _, rest in set(named.values()))
    return {name: split for name, (split, rest) in named.items() if not rest or kinds[rest] > 1}


class _Reader:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._photos: list[Listed] = []
        self._left_out: list[LeftOut] = []
        self._places: dict[str, Split] = {}
        self._nested = 0

    def read(self, folder: _Folder) -> None:
        splits = _splits_among(folder.below)
        others = {name: each for name, each in folder.below.items() if name not in splits}
        self._leave(folder.images, "in no class folder")
        if any(folder.below[name].below for name in splits):
            self._read_splits(folder, splits, others)
        elif inner := self._inner_set(folder):
            for each in folder.below.values():
                if each is not inner:
                    self._leave(each.everything(), "outside", inner.path)
            self.read(inner)
        else:
            # Beside other classes, `train` is a class. A split without classes has no labels.
            if others and len(splits) == 1 and may_be_class(*splits):
                others = folder.below
            elif "train" in splits.values() and others:
                raise UserError(
                    f"In {self._root / folder.path}, {some_of(list(splits))} look like splits, but "
                    "have no class folders. Add those or a table of labels, or rename them."
                )
            for name in folder.below.keys() - others.keys():
                self._leave(folder.below[name].everything(), "in a split without class folders")
            self._read_classes(folder.path, others, "train")

    def listing(self) -> Listing:
        spelt = {words(each.label): each.label for each in self._photos if each.split == "train"}
        trained = {each.label for each in self._photos if each.split == "train"}
        photos = [
            each
            if each.label in trained
            else Listed(each.path, spelt.get(words(each.label), each.label), each.split)
            for each in self._photos
        ]
        places = [f"{path or './'} as {split}" for path, split in self._places.items()]
        nested = f"{self._nested:,} photos lie in subfolders; each has its top folder's class."
        layout = f"class folders in {some_of(places)}"
        return Listing(self._root, layout, photos, self._left_out, [nested] * bool(self._nested))

    def _inner_set(self, folder: _Folder) -> _Folder | None:
        """An archive often wraps the data in one more folder, perhaps beside a few pictures."""
        sets = [each for each in folder.below.values() if each.holds_splits()]
        if len(sets) > 1:
            raise UserError(
                f"{self._root} holds several data sets, each with its own splits: "
                f"{some_of([each.path for each in sets])}. Give one of them as DATA."
            )
        nested = [name for name, each in folder.below.items() if each.may_hold_classes()]
        if sets or len(nested) != 1:
            return sets[0] if sets else None
        others = folder.below.keys() - nested
        is_alone = all(is_no_class(name) or plain_split(name) == "test" for name in others)
        return folder.below[nested[0]] if is_alone or is_wrapper(nested[0]) else None

    def _read_splits(
        self, folder: _Folder, splits: dict[str, Split], others: dict[str, _Folder]
    ) -> None:
        inside = [folder.below[name].below for name in splits]
        classes = {name for names in inside if len(names) > 1 for name in names}
        if "train" not in splits.values() and others:
            self.read(_Folder(folder.path, below=others))
        else:
            for each in others.values():
                self._leave(each.everything(), "beside the splits, and in none of them")
        for name, split in splits.items():
            inner = folder.below[name]
            self._leave(inner.images, "in no class folder")
            while len(inner.below) == 1 and not classes & inner.below.keys():
                if not (only := next(iter(inner.below.values()))).below:
                    break
                inner = only
                self._leave(inner.images, "in no class folder")
            self._read_classes(inner.path, inner.below, split)

    def _read_classes(self, place: str, folders: dict[str, _Folder], split: Split) -> None:
        self._check_level(place, folders)
        for name, each in folders.items():
            repeats = [other for other in each.below if other in folders and folders[other].images]
            is_class_like = may_be_class(name) and (len(folders) > 1 or plain_split(name) != split)
            if len(repeats) > 1 and not each.images:
                self._leave(each.everything(), "in a second set of class folders,", each.path)
            elif is_no_class(name) or (plain_split(name) and not is_class_like):
                self._leave(each.everything(), "in a folder that names no class:", each.path)
            else:
                self._read_class(each, composed(name), place, split)

    def _read_class(self, folder: _Folder, label: str, place: str, split: Split) -> None:
        parts = [(folder.images, split, place)]
        for name, each in folder.below.items():
            images = list(each.everything())
            if split == "train" and (own := plain_split(name)):
                parts.append((images, own, f"{place}*/{name}/"))
            else:
                parts.append((images, split, place))
                self._nested += len(images)
        for images, split, place in parts:
            self._photos += [Listed(path, label, split) for path in images]
            if images:
                self._places[place] = split

    def _check_level(self, place: str, folders: dict[str, _Folder]) -> None:
        """Folders that all have the same subfolders may be batches, with the classes inside."""
        if len(folders) < 2 or any(each.images for each in folders.values()):
            return
        shared = set.intersection(*(set(each.below) for each in folders.values()))
        shared = {name for name in shared if not plain_split(name)}
        if len(shared) < 2 or are_numbered(shared):
            return
        if len(shared) > len(folders) or are_numbered(set(folders)):
            raise UserError(
                f"In {self._root / place}, the classes may be {some_of(list(folders))}, or the "
                f"folders that each of them holds: {some_of(sorted(shared))}. Give one of the "
                "former as DATA, or name each photo's class in a table."
            )

    def _leave(self, paths: Iterator[str] | list[str], cause: str, detail: str = "") -> None:
        self._left_out += [LeftOut(path, cause, detail) for path in paths]
