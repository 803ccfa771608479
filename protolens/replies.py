"""The reply of `POST /predict`, which can also draw itself."""

from typing import Self

from protolens.images import OnDisk
from protolens.runtime.bundle import Bundle
from protolens.runtime.images import open_upright
from protolens.schemas import reply


class Reply(reply.Reply):
    """`model_dump()` gives the JSON of the service. In a notebook it shows as its picture."""

    _source: tuple[bytes | OnDisk, Bundle] | None = None

    @classmethod
    def of(cls, plain: reply.Reply, image: bytes | OnDisk, bundle: Bundle) -> Self:
        drawable = cls.model_construct(**dict(plain))
        drawable._source = image, bundle
        return drawable

    def png(self) -> bytes:
        """The explanation as a picture, as from `POST /render`."""
        from protolens.runtime.render import PHOTO_SIDE, render

        if self._source is None:
            raise ValueError("Only a reply that `predict` gave has its image.")
        image, bundle = self._source
        photo = open_upright(bytes(image), PHOTO_SIDE, bundle.sidecar.preprocessing.levels)
        return render(self, photo, bundle)

    def _repr_png_(self) -> bytes | None:
        return None if self._source is None else self.png()

    def __eq__(self, other: object) -> bool:
        """Wherever the images came from."""
        return isinstance(other, reply.Reply) and dict(self) == dict(other)
