"""A column of the picture. Its parts are stacked first, since the sheet's height follows them."""

from collections.abc import Callable
from typing import NamedTuple

from protolens.runtime.render.canvas import INK, Canvas
from protolens.runtime.render.fonts import wrapped

# Draws a part, given its top.
Painter = Callable[[Canvas, int], object]


class Text(NamedTuple):
    words: str
    size: int = 20
    colour: str = INK
    bold: bool = False


class Column:
    def __init__(self, left: int, width: int) -> None:
        self.left, self.width, self.right, self.height = left, width, left + width, 0
        self._parts: list[tuple[int, Painter]] = []

    def add(self, height: int, *painters: Painter) -> None:
        self._parts += [(self.height, each) for each in painters]
        self.height += height

    def write(self, *texts: Text) -> None:
        for words, size, colour, bold in texts:
            for line in wrapped(words, size, self.width, bold):
                self._line(Text(line, size, colour, bold))

    def panel(self, colour: str, *texts: Text) -> None:
        inner = Column(self.left + 20, self.width - 40)
        inner.add(12)
        inner.write(*texts)
        inner.add(12)

        def fill(canvas: Canvas, top: int) -> None:
            canvas.rounded((self.left, top, self.right, top + inner.height), 10, colour)

        self.add(inner.height + 16, fill, inner.paint)

    def beside(self, width: int, height: int, painter: Painter, *texts: Text) -> None:
        """Something of that size, with the texts to the right of it."""
        inner = Column(self.left + width + 14, self.width - width - 14)
        inner.write(*texts)
        lower = max(height - inner.height, 0) // 2
        self.add(
            max(height, inner.height) + 8,
            painter,
            lambda canvas, top: inner.paint(canvas, top + lower),
        )

    def paint(self, canvas: Canvas, top: int) -> None:
        for offset, painter in self._parts:
            painter(canvas, top + offset)

    def _line(self, text: Text) -> None:
        words, size, colour, bold = text
        self.add(
            round(1.42 * size),
            lambda canvas, top: canvas.text(self.left, top + size, words, size, colour, bold=bold),
        )
