"""Figures from a bundle's own replies."""

import io
from collections.abc import Sequence
from pathlib import Path

import httpx
import numpy as np
from PIL import Image

from benchmarks.servers import our_server, started
from protolens.data.listing import find_images
from protolens.runtime.model import Model
from protolens.runtime.parallel import in_order


def accuracy_through_http(bundle: Path, folder: Path) -> float:
    with started(our_server(bundle)) as server, httpx.Client(trust_env=False, timeout=60) as client:
        right = [
            client.post(f"{server.url}/predict", content=path.read_bytes()).json()["label"]
            == path.parent.name
            for path in find_images(folder)
        ]
    return float(np.mean(right))


def unfamiliar_share(model: Model, files: Sequence[bytes]) -> float:
    return float(np.mean([not reply.familiar for reply in in_order(model.predict, files)]))


def frames(noisy: bool, count: int = 40) -> list[bytes]:
    """Plain colours from black to white, or noise from fine to coarse."""
    generator, files = np.random.default_rng(0), []
    for number in range(count):
        side = 256 >> number % 5 if noisy else 1
        pixels = generator.integers(0, 256, (side, side, 3), dtype=np.uint8)
        if not noisy and number < 2:
            pixels[:] = 255 * number
        Image.fromarray(pixels).resize((256, 256)).save(file := io.BytesIO(), "PNG")
        files.append(file.getvalue())
    return files


def evidence_on_creature(model: Model, drawn: Path) -> tuple[float, float]:
    """Shares of the evidence whose box has its centre on the creature, and overlaps it at all.

    A TesNet term counts by its contribution; a tree's present steps count alike.
    """
    rows = []
    for path in find_images(drawn / "images/test"):
        mask_file = drawn / "masks/creature" / path.relative_to(drawn / "images")
        mask = np.asarray(Image.open(mask_file.with_suffix(".png")))
        why = model.predict(path.read_bytes()).explanation
        if why.kind == "concepts":
            weighted = [(each.box, max(each.contribution, 0)) for each in why.evidence]
        else:
            weighted = [(each.box, 1) for each in why.steps if each.present]
        for (x0, y0, x1, y1), weight in weighted:
            rows.append((mask[(y0 + y1) // 2, (x0 + x1) // 2], mask[y0:y1, x0:x1].any(), weight))
    centred, overlapping, weights = np.array(rows, float).T
    return np.average(centred, weights=weights), np.average(overlapping, weights=weights)
