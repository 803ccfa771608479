"""Telling masks from photos. A mask is named after its photo, and has far fewer colours."""

import posixpath
from collections import Counter, defaultdict
from pathlib import Path

from PIL import Image

from protolens.data.found import LeftOut
from protolens.data.names import IMAGE_WORDS, MASK_WORDS, words
from protolens.runtime.images import open_upright, read_file
from protolens.runtime.parallel import in_order
from protolens.schemas.errors import UserError

_SAMPLE = 128
# This many colours cover this share of a mask. The rest are its soft edges.
_MAIN_COLOURS, _COVERED = 16, 0.85
_LOSSY = (".jpg", ".jpeg")

Name = tuple[str, ...]


def find_masks(root: Path, images: list[str]) -> list[LeftOut]:
    """Only files that their names pair with another are opened."""
    pairs = _pairs(images)
    verdicts = in_order(lambda pair: _is_mask_of(root, *pair), pairs, "Looking for masks")
    masks = {
        mask: LeftOut(mask, "a mask of", photo)
        for (mask, photo), is_mask in zip(pairs, verdicts, strict=True)
        if is_mask
    }
    # What remains of a folder of masks must not become a class.
    counts, found = (Counter(map(posixpath.dirname, paths)) for paths in (images, masks))
    for path in images:
        folder = posixpath.dirname(path)
        if 2 * found[folder] > counts[folder] and _is_for_masks(folder):
            masks.setdefault(path, LeftOut(path, "in a folder of masks"))
    return list(masks.values())


def _is_for_masks(folder: str) -> bool:
    return not MASK_WORDS.isdisjoint(words(folder))


def _name(path: str) -> Name:
    """The stem's words, without those that say whether this is the photo or its mask."""
    stem = words(posixpath.splitext(posixpath.basename(path))[0])
    end = next((at for at, word in enumerate(stem) if at and word in MASK_WORDS), len(stem))
    return tuple(word for word in stem[:end] if word not in MASK_WORDS and word not in IMAGE_WORDS)


def _pairs(images: list[str]) -> list[tuple[str, str]]:
    """Each file that may be a mask, with its photo: one beside it, or else the likeliest."""
    names = {path: _name(path) for path in images}
    beside: dict[tuple[str, Name], list[str]] = defaultdict(list)
    elsewhere: dict[tuple[str, Name], str] = {}
    for path, name in names.items():
        folder = posixpath.dirname(path)
        beside[folder, name].append(path)
        if not _is_for_masks(folder):
            for place in _places(folder):
                elsewhere.setdefault((place, name), path)
    pairs = []
    for path, name in names.items():
        folder = posixpath.dirname(path)
        others = beside[folder, name][:3]
        # 1_lesion.png beside 1.jpg
        if name[1:] and name[-1].isalpha() and not path.lower().endswith(_LOSSY):
            others = others + beside.get((folder, name[:-1]), [])[:1]
        if _is_for_masks(folder):
            keys = ((place, name) for place in _places(folder))
            others = others + [elsewhere[key] for key in keys if key in elsewhere][:1]
        pairs += [(path, other) for other in reversed(others) if other != path]
    return pairs


def _places(folder: str) -> list[str]:
    """What a mask's folder may share with its photo's: the class, the parent, or nothing."""
    return [posixpath.basename(folder), f"{posixpath.dirname(folder)}/", ""]


def _is_mask_of(root: Path, mask: str, photo: str) -> bool:
    try:
        counts = _colour_counts(root / mask)
        is_flat = sum(counts[:_MAIN_COLOURS]) >= _COVERED * _SAMPLE**2
        return is_flat and 2 * len(counts) <= len(_colour_counts(root / photo))
    except UserError:
        return False


def _colour_counts(path: Path) -> list[int]:
    picture = open_upright(read_file(path), _SAMPLE)
    sample = picture.resize((_SAMPLE, _SAMPLE), Image.Resampling.NEAREST)
    return sorted((count for count, _ in sample.getcolors(_SAMPLE**2) or []), reverse=True)
