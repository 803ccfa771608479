"""Reading each photo once, for all that is known of it without a backbone."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from protolens.data.found import LeftOut, Listed
from protolens.runtime.depth import usual_levels
from protolens.runtime.images import Encoded, read_file
from protolens.runtime.parallel import in_order
from protolens.runtime.signatures import THUMBNAIL, signatures
from protolens.schemas.errors import UserError
from protolens.schemas.sidecar import Levels

UNREADABLE = "unreadable."


@dataclass(frozen=True, kw_only=True)
class Scanned(Listed):
    hash: str
    signatures: np.ndarray
    extremes: Levels | None  # of a deep image


def scan(root: Path, photos: list[Listed]) -> tuple[list[Scanned], list[LeftOut]]:
    def read(photo: Listed) -> Scanned | LeftOut:
        try:
            data = read_file(root / photo.path)
            thumbnail, extremes = Encoded(data, THUMBNAIL).thumbnail()
        except UserError as error:
            return LeftOut(photo.path, UNREADABLE, str(error))
        digest = hashlib.sha256(data).hexdigest()
        return Scanned(
            **vars(photo), hash=digest, signatures=signatures(thumbnail), extremes=extremes
        )

    results = list(in_order(read, photos, "Checking photos"))
    return (
        [each for each in results if isinstance(each, Scanned)],
        [each for each in results if isinstance(each, LeftOut)],
    )


def common_levels(photos: list[Scanned]) -> Levels | None:
    """One range for all deep images, so that a dark frame stays darker than a bright one."""
    deep = {each.path: each.extremes for each in photos if each.extremes}
    if not deep:
        return None
    least, most = min(low for low, _ in deep.values()), max(high for _, high in deep.values())
    usual = usual_levels(least, most, whole_numbers=False)
    small = next((path for path, (_, high) in deep.items() if high % 1 and high <= 1), None)
    if small and most > 255 and most % 1 == 0:
        raise UserError(
            f"The deep images have no common range: {small} holds fractions up to 1, and others "
            f"whole numbers up to {most:g}. Save them all in one way."
        )
    # 8-bit pictures cannot follow a narrower range, and a wide one gains little from it.
    is_narrow = 0 < most - least < (usual[1] - usual[0]) / 2
    return (least, most) if is_narrow and len(deep) == len(photos) else usual
