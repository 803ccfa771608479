"""What the names of folders, files and columns mean: the tables of synonyms."""

import re
import unicodedata
from functools import lru_cache

from protolens.schemas.sidecar import Split

SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "trainval", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "tests", "testing", "eval", "evaluation"), "test"),
}
# These are as likely to name a class, as `valid` does beside `invalid`.
_ALSO_CLASSES = frozenset(("train", "training", "valid", "dev", "eval", "evaluation"))
IMAGE_WORDS = frozenset(("image", "images", "img", "imgs", "jpegimages"))
MASK_WORDS = frozenset(
    ("mask", "masks", "seg", "segs", "segmentation", "segmentations", "gt", "groundtruth", "truth")
) | {"label", "labels", "annotation", "annotations", "trimap", "trimaps"}
_FILLERS = IMAGE_WORDS | {"set", "sets", "data", "dataset", "split", "photos", "files", "v"}
_UNLABELLED = frozenset(("unlabeled", "unlabelled", "unsorted", "pred", "predict", "predictions"))
_WORD = re.compile(r"[^\W\d_]+|\d+")
_INNER_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_JOINED_FILLER = re.compile(rf"\b({'|'.join(SPLITS)})(?=(set|data|dataset|images)\b)")


def composed(name: str) -> str:
    """macOS stores accents apart from their letters; both spellings must be one name."""
    return unicodedata.normalize("NFC", name)


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """`seg_TrainSet2` has the words seg, train, set and 2."""
    spaced = " ".join(
        _WORD.findall(_INNER_CAPITAL.sub(" ", unicodedata.normalize("NFKC", name)))
    ).casefold()
    return tuple(_JOINED_FILLER.sub(r"\1 ", spaced).split())


@lru_cache(maxsize=4096)
def split_in(name: str) -> tuple[Split | None, tuple[str, ...]]:
    """The split that a name mentions, and its other words that mean something."""
    splits = {SPLITS[word] for word in words(name) if word in SPLITS}
    rest = (word for word in words(name) if word not in SPLITS and word not in _FILLERS)
    split = "train" if splits == {"train", "val"} else splits.pop() if len(splits) == 1 else None
    return split, tuple(word for word in rest if not word.isdigit())


def plain_split(name: str) -> Split | None:
    """`Test_set` names a split and nothing else. `test_tube` does not."""
    split, rest = split_in(name)
    return None if rest else split


def may_be_class(name: str) -> bool:
    return name.casefold() in _ALSO_CLASSES


def is_wrapper(name: str) -> bool:
    """Such as `Dataset` or `images`."""
    return bool(words(name)) and set(words(name)) <= IMAGE_WORDS | {"data", "dataset"}


def is_no_class(name: str) -> bool:
    """Such as `images_part_2` or `unlabeled`."""
    meant = {word for word in words(name) if not word.isdigit()}
    return bool(meant & (IMAGE_WORDS | _UNLABELLED)) and meant <= _FILLERS | _UNLABELLED | {"part"}


def are_numbered(names: set[str]) -> bool:
    """Whether names differ only in numbers or single letters, as batches and dates do."""
    kept = ([word for word in words(name) if word[1:] and not word.isdigit()] for name in names)
    return len(set(map(tuple, kept))) == 1
