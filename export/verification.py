"""`protolens verify`: measuring a finished bundle's precisions on this host."""

import hashlib
import random
from dataclasses import replace

from protolens.data.listing import Listed, Listing
from protolens.export.precision import MOST_IMAGES, Sample, measure, run_all
from protolens.runtime.bundle import Bundle, fingerprint
from protolens.runtime.engines.choice import open_engine
from protolens.runtime.images import Pixels, decode, read_file
from protolens.runtime.parallel import in_order
from protolens.schemas.errors import UserError

# With fewer, one changed label is already more than the 2% that a precision may change.
_LEAST_IMAGES = 50


def verify(bundle: Bundle, listing: Listing) -> Bundle:
    """Replace the measurements of the precisions that this host can run, and keep the others."""
    sample = _sample(bundle, listing)
    reference = run_all(open_engine(bundle, ("onnxruntime", "float32"), 1), sample.pixels)
    latest = {
        each.precision: each
        for each in (*bundle.sidecar.accuracy, *measure(bundle, sample, reference))
    }
    bundle = replace(
        bundle, sidecar=bundle.sidecar.model_copy(update={"accuracy": [*latest.values()]})
    )
    bundle.write_sidecar()
    return bundle


def _sample(bundle: Bundle, listing: Listing) -> Sample:
    """Photos that the model has not seen, then its training photos; never the test split."""
    seen, classes = bundle.seen(), {label: at for at, label in enumerate(bundle.sidecar.labels)}

    def identify(photo: Listed) -> str | None:
        try:
            return fingerprint(hashlib.sha256(read_file(listing.root / photo.path)).hexdigest())
        except UserError:
            return None

    def load(key: str) -> Pixels | None:
        try:
            data = read_file(listing.root / photos[key].path)
            return decode(data, bundle.sidecar.preprocessing.size).pixels
        except UserError:
            return None

    usable = [each for each in listing.photos if each.split != "test" and each.label in classes]
    photos = {
        key: each for key, each in zip(in_order(identify, usable), usable, strict=True) if key
    }
    keys = random.Random(0).sample(sorted(photos), len(photos))
    keys = sorted(keys, key=seen.__contains__)[:MOST_IMAGES]
    loaded = {
        key: pixels
        for key, pixels in zip(keys, in_order(load, keys), strict=True)
        if pixels is not None
    }
    if len(loaded) < _LEAST_IMAGES:
        raise UserError(
            f"Measuring needs {_LEAST_IMAGES} readable photos of the model's classes outside the "
            f"test split, and {listing.root} has {len(loaded)}."
        )
    truth = [classes[photos[key].label] for key in loaded if key not in seen]
    return Sample(list(loaded.values()), truth)
