"""Finding an installed font that has every character of a text."""

import io
import os
import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from pathlib import Path

from fontTools.ttLib import TTFont
from PIL import ImageFont

from protolens.runtime.explain.wording import Names
from protolens.schemas.reply import PrototypeRef

# Tried first, in this order. Then comes any other installed font.
_REGULAR = ("notosans-regular", "dejavusans", "liberationsans-regular", "segoeui", "arial")
_BOLD = ("notosans-bold", "dejavusans-bold", "liberationsans-bold", "segoeuib", "arialbd")
_PLAIN_WORDS = ("sans", "regular")

# A font's file, or None for the small Latin font inside Pillow.
Face = Path | None


def legible(name: str, fallback: str) -> str:
    """`name` on one line if some font can draw all of it, and else `fallback`."""
    line = " ".join(name.split())
    return line if line and _faces_for(line, False) else fallback


class LegibleNames(Names):
    """Users' names as they can be drawn. A class's id is its index among the labels."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = labels

    def label(self, label: str) -> str:
        return legible(label, f"class {self._labels.index(label)}")

    def given(self, name: str | None) -> str | None:
        return legible(name or "", "")

    def within(self, sentence: str, prototypes: Iterable[PrototypeRef]) -> str:
        """A sentence of ours, with an id for each name in it that cannot be drawn."""
        ids = {label: self.label(label) for label in self._labels if label in sentence}
        ids |= {e.name: legible(e.name, f"patch {e.id}") for e in prototypes if e.name}
        for name in sorted(ids, key=len, reverse=True):
            if name.strip():
                sentence = sentence.replace(name, ids[name])
        return " ".join(sentence.split())


def runs_of(line: str) -> list[str]:
    """A line of our words around a `legible` name, in parts that each need only one font."""
    if _faces_for(line, False):
        return [line]
    return [part for part in re.split(r"([^ -~]+(?: +[^ -~]+)*)", line) if part]


def width_of(line: str, size: int, bold: bool = False) -> float:
    return sum(font_for(run, size, bold).getlength(run) for run in runs_of(line))


def wrapped(text: str, size: int, room: float, bold: bool = False) -> list[str]:
    """Lines that break after a space or an underscore, and within a word only if they must."""
    lines = [""]
    for word in re.findall(r"[^ _]*[ _]|[^ _]+", text):
        for piece in word if width_of(word.rstrip(), size, bold) > room else [word]:
            if lines[-1] and width_of((lines[-1] + piece).rstrip(), size, bold) > room:
                lines.append("")
            lines[-1] += piece
    return [line.strip() for line in lines if line.strip()]


def font_for(text: str, size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    """For a text that is `legible`."""
    return _load(_faces_for(text, bold)[0], size)


@lru_cache(maxsize=4096)
def _faces_for(text: str, bold: bool) -> tuple[Face, ...]:
    """The best face that covers `text`, or nothing."""
    needed = set(map(ord, text))
    return next(((face,) for face in _by_preference(bold) if needed <= _coverage(face)), ())


@cache
def _by_preference(bold: bool) -> list[Face]:
    preferred = _BOLD * bold + _REGULAR
    installed = sorted(
        _installed(), key=lambda path: (-sum(w in path.stem.lower() for w in _PLAIN_WORDS), path)
    )
    first = [path for name in preferred for path in installed if path.stem.lower() == name]
    return [*first, None, *(path for path in installed if path not in first)]


def _installed() -> list[Path]:
    home = Path(os.path.expanduser("~"))
    shared = (os.environ.get("XDG_DATA_DIRS") or "/usr/local/share:/usr/share").split(":")
    folders = [
        *(Path(folder, "fonts") for folder in shared),
        *(home / name for name in (".local/share/fonts", ".fonts", "Library/Fonts")),
        *map(Path, ("/Library/Fonts", "/System/Library/Fonts")),
        Path(os.environ.get("WINDIR", "C:/Windows"), "Fonts"),
    ]
    return [
        Path(parent, name)
        for folder in folders
        for parent, _, names in os.walk(folder)
        for name in names
        # Last Resort claims every character, and draws each as a box.
        if name.lower().endswith((".ttf", ".otf", ".ttc")) and "lastresort" not in name.lower()
    ]


@lru_cache(maxsize=16)
def _coverage(face: Face) -> frozenset[int]:
    try:
        # A font of bitmaps, as for emoji, fails here: it has only its own sizes.
        font = _load(face, 21)
        with TTFont(face or io.BytesIO(font.font_bytes), fontNumber=0, lazy=True) as tables:
            return frozenset(code for code in tables.getBestCmap() or () if code >= ord(" "))
    except Exception:  # A damaged font file raises many types, and is no reason to fail.
        return frozenset()


@lru_cache(maxsize=64)
def _load(face: Face, size: int) -> ImageFont.FreeTypeFont:
    font = ImageFont.load_default(size) if face is None else ImageFont.truetype(face, size)
    assert isinstance(font, ImageFont.FreeTypeFont)
    return font
