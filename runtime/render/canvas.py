"""A sheet to draw on, with smooth edges and with text in whichever fonts it needs."""

from collections.abc import Sequence
from typing import Literal

from PIL import Image, ImageDraw

from protolens.runtime.render.fonts import font_for, runs_of, width_of
from protolens.schemas.wording import Emphasis

INK, MUTED, RULE, TRACK = "#18212b", "#5a6673", "#dde2e7", "#eef1f4"
ACCENT, MARK, AGAINST = "#0b6e75", "#ffc933", "#b4472c"
CAUTION, CAUTION_INK, TINT, TURN = "#fff3d1", "#6b4a00", "#e9f5f5", "#ff8a70"
_COLOURS: dict[Emphasis, str] = {"strong": MARK, "turn": TURN, "minor": "white", "absent": "white"}

Rectangle = tuple[float, float, float, float]
# Pillow draws shapes with hard edges, so each is drawn this much larger and reduced.
_SMOOTHING = 3


class Canvas:
    def __init__(self, width: int, height: int) -> None:
        self.image = Image.new("RGB", (width, height), "white")
        self.draw = ImageDraw.Draw(self.image)

    def text(
        self,
        x: float,
        baseline: float,
        parts: str | Sequence[str],
        size: int,
        colour: str = INK,
        *,
        bold: bool = False,
        align: Literal["left", "middle", "right"] = "left",
        room: float = float("inf"),
    ) -> float:
        """One line, cut short to fit `room`. Each part has its own font. Returns the right end."""
        runs, width = [], 0.0
        for part in runs_of(parts) if isinstance(parts, str) else parts:
            font = font_for(part, size, bold)
            if cut := font.getlength(part) > room - width:
                while part and font.getlength(part + "...") > room - width:
                    part = part[:-1]
                part += "..."
            runs.append((width, part, font))
            width += font.getlength(part)
            if cut:
                break
        left = x - width * {"left": 0, "middle": 0.5, "right": 1}[align]
        for offset, part, font in runs:
            self.draw.text((left + offset, baseline), part, colour, font, "ls")
        return left + width

    def rounded(self, box: Rectangle, radius: float, fill: str | Image.Image) -> None:
        """Filled with a colour, or with a picture of the box's size."""
        left, top, right, bottom = map(round, box)
        size = max(right - left, 1), max(bottom - top, 1)
        mask = Image.new("L", (size[0] * _SMOOTHING, size[1] * _SMOOTHING))
        outline = (0, 0, mask.width - 1, mask.height - 1)
        ImageDraw.Draw(mask).rounded_rectangle(outline, radius * _SMOOTHING, 255)
        self.image.paste(fill, (left, top, left + size[0], top + size[1]), mask.reduce(_SMOOTHING))

    def tile(self, picture: Image.Image, x: int, y: int, side: int) -> None:
        """The whole picture in a square, in its own proportions."""
        self.rounded((x, y, x + side, y + side), 8, padded(picture, side))

    def badge(self, x: float, y: float, number: str, emphasis: Emphasis) -> None:
        """A row's number in a disc around (x, y)."""
        half = max(17, width_of(number, 18, True) / 2 + 5)
        self.tag((x - half, y - 17, x + half, y + 17), number, emphasis, radius=17)

    def tag(self, box: Rectangle, text: str, emphasis: Emphasis, radius: float = 6) -> None:
        left, top, right, bottom = box
        fill = _COLOURS[emphasis]
        self.rounded(box, radius, INK)
        self.rounded((left + 2, top + 2, right - 2, bottom - 2), radius - 2, fill)
        self.text((left + right) / 2, (top + bottom) / 2 + 7, text, 18, bold=True, align="middle")

    def frame(self, box: Rectangle, emphasis: Emphasis) -> None:
        """Coloured, thin and white, or dashed. The dark edge shows it on any photo."""
        left, top, right, bottom = map(round, box)
        corners = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
        if emphasis != "absent":
            reach, colour = 1 if emphasis == "minor" else 2, _COLOURS[emphasis]
            for grow, ink in ((reach + 1, INK), (reach, colour)):
                grown = (left - grow, top - grow, right + grow, bottom + grow)
                self.draw.rectangle(grown, outline=ink, width=2 * grow)
            return
        self.draw.line(corners, INK, 3)
        for x in range(left, right, 14):
            for y in (top, bottom):
                self.draw.line((x, y, min(x + 8, right), y), "white", 3)
        for y in range(top, bottom, 14):
            for x in (left, right):
                self.draw.line((x, y, x, min(y + 8, bottom)), "white", 3)


def fitted(size: tuple[int, int], width: int, height: int) -> tuple[int, int]:
    """`size` scaled to just fit, and at least one pixel each way."""
    scale = min(width / size[0], height / size[1])
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def padded(picture: Image.Image, side: int) -> Image.Image:
    inner = picture.resize(fitted(picture.size, side, side), Image.Resampling.BICUBIC)
    square = Image.new("RGB", (side, side), TRACK)
    square.paste(inner, ((side - inner.width) // 2, (side - inner.height) // 2))
    return square
