"""Mending two faults that early AVIF encoders left in pictures with alpha, and libavif refuses.

They wrote an `ipma` box, which ties items to their properties, for each item instead of one for
all. And they did not tie the alpha item to a size, an `ispe` property.
"""

import struct
from itertools import islice

Box = tuple[bytes, bytes]  # its kind and its content
# A real header has a few dozen boxes, and ties for a few hundred tiles.
_MOST_BOXES, _LONGEST_TIES = 1000, 2**16


def mended(data: bytes) -> bytes:
    """A corrected `meta` box is added at the end, so that no offset into the file changes."""
    top = _boxes(data)
    meta = dict(top)[b"meta"]
    inner = [
        (kind, _mended_properties(content) if kind == b"iprp" else content)
        for kind, content in _boxes(meta[4:])
    ]
    place = data.index(meta) - 4
    return (
        data[:place] + b"free" + data[place + 4 :] + _joined([(b"meta", meta[:4] + _joined(inner))])
    )


def _mended_properties(content: bytes) -> bytes:
    boxes = _boxes(content)
    properties = dict(boxes)[b"ipco"]
    sizes = [at for at, (kind, _) in enumerate(_boxes(properties), 1) if kind == b"ispe"]
    listed = b"".join(each[8:] for kind, each in boxes if kind == b"ipma" and not any(each[:4]))
    stream, ties = iter(listed[:_LONGEST_TIES]), {}
    while item := bytes(islice(stream, 2)):
        tied = bytes(islice(stream, next(stream, 0)))
        ties[item] = tied if any(each & 0x7F in sizes for each in tied) else bytes(sizes[:1]) + tied
    entries = b"".join(item + bytes([len(tied)]) + tied for item, tied in sorted(ties.items()))
    return _joined([(b"ipco", properties), (b"ipma", struct.pack(">II", 0, len(ties)) + entries)])


def _boxes(data: bytes) -> list[Box]:
    boxes: list[Box] = []
    start = 0
    while start + 8 <= len(data) and len(boxes) < _MOST_BOXES:
        length, kind = struct.unpack_from(">I4s", data, start)
        end = start + length if length >= 8 else len(data)
        boxes.append((kind, data[start + 8 : end]))
        start = end
    return boxes


def _joined(boxes: list[Box]) -> bytes:
    return b"".join(
        struct.pack(">I4s", 8 + len(content), kind) + content for kind, content in boxes
    )
