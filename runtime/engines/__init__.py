"""The libraries that run a bundle's graph, behind one interface."""

from collections.abc import Collection
from typing import Any, Protocol

from numpy.typing import NDArray

from protolens.runtime.images import Pixels
from protolens.schemas.sidecar import EngineName, Precision

Outputs = dict[str, NDArray[Any]]

# The backbone's results. All that follows them is float32 at every precision.
BACKBONE_OUTPUTS = ("features", "pooled")
# Too large to copy out for every image.
LARGE_OUTPUTS = ("features", "latent", "maps")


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
