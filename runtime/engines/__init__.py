"""The libraries that run a bundle's graph, behind one interface."""

from collections.abc import Collection
from typing import Any, Protocol

from numpy.typing import NDArray

from protolens.runtime.images import Pixels
from protolens.schemas.sidecar import EngineName, Precision

Outputs = dict[str, NDArray[Any]]

# Where a graph is cut around its backbone: input, then outputs. The rest is always float32.
type Cut = tuple[str, tuple[str, ...]]
WHOLE_PHOTO_CUT: Cut = ("image", ("features", "pooled"))
REGION_CUT: Cut = ("crops", ("encoded",))
# What `crops` is made of: the chosen regions [N, R, ...], and the whole photo [N, ...].
CHOSEN_CROPS, WHOLE_CROP = "chosen_crops", "whole_crop"
# The similarities of the image taken as one region. Asked for it, an engine may give no more.
WHOLE = "whole"
# Too large to copy out for every image, or computed only if the wide look is taken.
LARGE_OUTPUTS = ("features", "latent", "maps", WHOLE)
# Of those, the ones that hold every region's features, whether or not the label used them.
NEED_EVERY_LOOK = frozenset(("features", "latent"))


class Engine(Protocol):
    name: EngineName
    precision: Precision
    # Most images for one call. On a CPU it is 1: batches gain nothing there, and would make a
    # reply depend on its neighbours through the order of rounding.
    batch_size: int

    def run(self, pixels: Pixels, extras: Collection[str] = (), alone: bool = False) -> Outputs:
        """Outputs for `pixels` [N, H, W, 3], with the large ones in `extras`. Thread-safe.

        A call takes one core. `alone` says that nothing else wants the others.
        """
        ...
