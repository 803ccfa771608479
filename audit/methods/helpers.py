"""Small networks that some methods train on the run's photos, kept in the user's cache."""

import contextlib
import hashlib
import os
import time
from collections.abc import Callable
from weakref import WeakKeyDictionary

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from protolens.audit.methods.base import seeded
from protolens.audit.subject import Subject, as_image
from protolens.runtime.images import DECODER_VERSION
from protolens.runtime.parallel import in_order
from protolens.runtime.storage import whole_file
from protolens.schemas.run import Entry
from protolens.training.features import cache

# Part of the key: raise it when a helper would be trained differently.
_VERSION = 3
_loaded: WeakKeyDictionary[Subject, dict[str, nn.Module]] = WeakKeyDictionary()


def cached[Helper: nn.Module](
    subject: Subject,
    purpose: str,
    create: Callable[[], Helper],
    train: Callable[[Helper], None],
    of_model: bool = True,
) -> Helper:
    """The frozen helper for these photos and, if it learns `of_model`, these very weights."""
    loaded = _loaded.setdefault(subject, {})
    if purpose not in loaded:
        file = cache.cache_folder("audit") / f"{_key(subject, purpose, of_model)}.safetensors"
        with seeded(0, subject.device):
            helper = create().to(subject.device)
            try:
                helper.load_state_dict(safetensors.torch.load(file.read_bytes()))
                with contextlib.suppress(OSError):
                    os.utime(file)
            except OSError, SafetensorError, RuntimeError:
                train(helper)
                with whole_file(file) as draft:
                    draft.write_bytes(safetensors.torch.save(helper.state_dict()))
                cache.trim(file.parent, keep_since=time.time() - 3600)
        loaded[purpose] = helper.requires_grad_(False).eval()
    return loaded[purpose]  # type: ignore[return-value]


def training_photos(subject: Subject, count: int, label: str | None = None) -> list[Entry]:
    """A fixed sample of the training split, with the photos of `label` first."""
    entries = subject.record.photos("train")
    return sorted(entries, key=lambda entry: (entry.label != label, entry.hash))[:count]


def load_images(subject: Subject, entries: list[Entry], size: int | None = None) -> Tensor:
    photos = subject.run.photos(subject.data)
    decoded = in_order(lambda entry: photos.decode(entry, size or subject.size), entries)
    return torch.cat([as_image(photo.pixels) for photo in decoded]).to(subject.device)


def _key(subject: Subject, purpose: str, of_model: bool) -> str:
    digest = hashlib.sha256(f"{_VERSION} {DECODER_VERSION} {purpose}".encode())
    digest.update(str(subject.record.levels).encode())
    for entry in subject.record.photos("train"):
        digest.update(entry.hash.encode())
    if of_model:
        digest.update(
            f"{subject.size} {subject.half} {subject.record.recipe.model_dump_json()}".encode()
        )
        for tensor in subject.network.state_dict().values():
            digest.update(tensor.cpu().contiguous().numpy().tobytes())
    return digest.hexdigest()[:20]
