"""A table's places on the photo: each rectangle once, with the numbers of its rows."""

from collections.abc import Callable, Sequence

from PIL import Image

from protolens.runtime.render.canvas import Canvas, Rectangle
from protolens.runtime.render.fonts import width_of
from protolens.schemas.reasoning import Box
from protolens.schemas.reply import ImageSize
from protolens.schemas.wording import Place

_TAG_HEIGHT = 30


def scaled_box(box: Box, size: ImageSize, picture: Image.Image) -> Rectangle:
    across, down = picture.width / size.width, picture.height / size.height
    return box[0] * across, box[1] * down, box[2] * across, box[3] * down


def part_of(photo: Image.Image, box: Box, size: ImageSize) -> Image.Image:
    x0, y0, x1, y1 = scaled_box(box, size, photo)
    return photo.crop((int(x0), int(y0), max(round(x1), int(x0) + 1), max(round(y1), int(y0) + 1)))


def draw_places(
    canvas: Canvas, shown: Image.Image, at: tuple[int, int], places: list[Place], size: ImageSize
) -> None:
    def on_canvas(box: Rectangle) -> Rectangle:
        return at[0] + box[0], at[1] + box[1], at[0] + box[2], at[1] + box[3]

    canvas.image.paste(shown, at)
    places = [place for place in places if not place.folded]
    for place in sorted(places, key=lambda each: each.emphasis in ("strong", "turn")):
        canvas.frame(on_canvas(scaled_box(place.box, size, shown)), place.emphasis)
    boxes = [scaled_box(place.box, size, shown) for place in places]
    tags = tag_boxes(places, boxes, shown.width, _TAG_HEIGHT, _tag_width)
    for place, tag in zip(places, tags, strict=True):
        canvas.tag(on_canvas(tag), place.label, place.emphasis)


def tag_boxes(
    places: Sequence[Place],
    boxes: Sequence[Rectangle],
    right: float,
    height: float,
    measure: Callable[[str], float],
) -> list[Rectangle]:
    """Each tag stands above its box's corner, or as far along the edge as it takes to be clear.

    That of the whole photo takes the opposite corner, where it cannot pass for a region's.
    """
    tags: list[Rectangle] = []
    for place, box in zip(places, boxes, strict=True):
        width = measure(place.label)
        start = max(min(box[2] if place.whole else box[0], right - width), 0)
        x, y = start, max(box[3] - height if place.whole else box[1] - height, 0)
        while any(x < c and a < x + width and abs(y - b) < 0.99 * height for a, b, c, _ in tags):
            x += height / 4
            if x + width > right:
                x, y = start, y + height
        tags.append((x, y, x + width, y + height))
    return tags


def _tag_width(label: str) -> float:
    return width_of(label, 18, True) + 18
