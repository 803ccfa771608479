"""`protolens verify`: measuring a finished bundle's precisions on this host."""

from dataclasses import replace

from protolens.data.copies import find_copies
from protolens.data.listing import Listing
from protolens.data.scanning import Scanned, scan
from protolens.export.cut_outs import CUT_OUT_IMAGES
from protolens.export.precision import MOST_IMAGES, Sample, float32_engine, measure, run_all
from protolens.runtime.bundle import Bundle
from protolens.runtime.images import Pixels, decode, open_upright, read_file
from protolens.runtime.parallel import in_order
from protolens.runtime.seen import earlier_uses
from protolens.schemas.errors import UserError
from protolens.schemas.sidecar import Measurement

# With fewer, one changed label is already more than the 2% that a precision may change.
_LEAST_IMAGES = 50
_ACCURACY_FIELDS = ("accuracy", "split", "count", "interval")


def verify(bundle: Bundle, listing: Listing) -> Bundle:
    """Check again the precisions that this host can run. A recorded accuracy is never replaced."""
    sample = _sample(bundle, listing)
    exact = float32_engine(bundle.graph("float32"))
    reference = run_all(exact, sample.pixels, bundle.sidecar)
    folds = [each for each in bundle.sidecar.accuracy if each.split == "cross-validation"]
    latest = {each.precision: each for each in bundle.sidecar.accuracy if each not in folds}
    for each, _ in measure(bundle, sample, exact, reference):
        latest[each.precision] = _merged(latest.get(each.precision), each)
    sidecar = bundle.sidecar.model_copy(update={"accuracy": [*folds, *latest.values()]})
    bundle = replace(bundle, sidecar=sidecar.keeping_its_promise())
    bundle.write_sidecar()
    return bundle


def _merged(recorded: Measurement | None, measured: Measurement) -> Measurement:
    if recorded is None or recorded.accuracy is None:
        return measured.model_copy(update={"split": "given"})
    return measured.model_copy(update={name: getattr(recorded, name) for name in _ACCURACY_FIELDS})


def _sample(bundle: Bundle, listing: Listing) -> Sample:
    """New photos, then those of calibration, then those of training; never the test split."""
    classes = {label: at for at, label in enumerate(bundle.sidecar.labels)}
    usable = [each for each in listing.photos if each.split != "test" and each.label in classes]
    photos = find_copies(listing.root, scan(listing.root, usable)[0]).kept
    if len(photos) < _LEAST_IMAGES:
        raise UserError(
            f"Measuring needs {_LEAST_IMAGES} readable photos of the model's classes outside the "
            f"test split, and {listing.root} has {len(photos)}."
        )
    chosen = sorted(
        zip(earlier_uses(bundle, photos), photos, strict=True),
        key=lambda each: (each[0] or "", each[1].hash[::-1]),
    )[:MOST_IMAGES]
    settings = bundle.sidecar.preprocessing

    def load(photo: Scanned) -> Pixels:
        return decode(read_file(listing.root / photo.path), settings.size, settings.levels).pixels

    pixels = list(in_order(load, [photo for _, photo in chosen]))
    files = (read_file(listing.root / photo.path) for _, photo in chosen[:CUT_OUT_IMAGES])
    pictures = [open_upright(data, settings.size, settings.levels) for data in files]
    truth = [classes[photo.label] for use, photo in chosen if use is None]
    return Sample(pixels, truth, pictures=pictures)
