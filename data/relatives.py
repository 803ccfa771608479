"""Finding related photos by their features: exposures of one part, bursts, augmented copies.

What a class, a lamp or a camera has in common varies along a few strong directions. Whitening
evens those out, and then only photos of one and the same thing stay alike. Joining unrelated
photos costs little and missing a relative flatters the accuracy, so the thresholds are low.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from protolens.data.groups import Groups
from protolens.data.manifest import Manifest, related_to_training, with_held_out
from protolens.data.splitting import folds
from protolens.runtime.neighbours import nearest
from protolens.schemas.run import Entry

# With fewer validation photos, the 95% interval of an accuracy is over ten points wide.
ENOUGH_TO_VALIDATE = 200
# Least cosines. Content survives mirroring and cropping, and arrangement a change of light.
_THRESHOLDS = (0.38, 0.2)
# A narrow backbone needs higher ones, this many standard deviations above a chance cosine.
_DEVIATIONS = 4.5
# Chance alone links up to a third of a set. Unless more are linked, only clear links count.
_COMMON, _CLEAR = 0.5, 1.5
# Strong links chain, as a video's frames do. Others join small groups that are alike on average.
_STRONG, _LOOSE_GROUP, _ON_AVERAGE = 2, 12, 0.6
# A user's validation split with a larger share of relatives would overstate the accuracy.
_TOLERATED_RELATIVES = 0.1
_NEIGHBOURS, _DIMENSIONS, _BATCH, _CELL = 8, 1024, 1024, 16384


def embeddable(manifest: Manifest) -> list[Entry]:
    """The photos whose features `with_relatives` takes, in order."""
    return [each for each in manifest.entries if each.split != "test" and not each.copy_of]


def with_relatives(manifest: Manifest, features: np.ndarray) -> Manifest:
    """The final groups, split and folds. `features` is [photos, cells, channels], on a coarse grid.

    Either every photo outside the test split gets a fold, or none does.
    """
    entries, notes = embeddable(manifest), list(manifest.notes)
    if features.ndim != 3 or len(features) != len(entries):
        raise ValueError(f"Expected [{len(entries)}, cells, channels], not {features.shape}.")
    groups = Groups(len(entries))
    groups.join_alike([each.group for each in entries])
    if not manifest.has_own_groups:
        _join_relatives(groups, [each.label for each in entries], features)
    grouped = [
        each.model_copy(update={"group": number})
        for each, number in zip(entries, groups.numbers(), strict=True)
    ]
    if not manifest.has_own_groups and (found := groups.members()):
        notes.append(
            f"By their features, {sum(map(len, found)):,} photos seem related, in {len(found):,} "
            "groups. No split that Protolens makes divides a group."
        )
    entries = grouped if manifest.has_own_val else with_held_out(grouped) or grouped
    val = [each for each in entries if each.split == "val"]
    related = related_to_training(entries)
    cause = None
    if len(val) < ENOUGH_TO_VALIDATE:
        cause = f"There are only {len(val)} validation photos"
    elif related > _TOLERATED_RELATIVES * len(val):
        cause = f"{related:,} of {len(val):,} validation photos are related to training photos"
    if cause:
        notes.append(f"{cause}, so the accuracy is cross-validated, on {len(entries):,} photos.")
        places = folds(entries)
        entries = [each.model_copy(update={"fold": places[each.path]}) for each in entries]
    final = {each.path: each for each in entries}
    # The old numbers of the other entries would clash with the new.
    all_entries = [
        final.get(each.path) or each.model_copy(update={"group": _after(each.group, len(final))})
        for each in manifest.entries
    ]
    return replace(manifest, entries=all_entries, notes=notes)


def _after(group: int | None, count: int) -> int | None:
    return None if group is None else group + count


def _join_relatives(groups: Groups, labels: list[str], features: np.ndarray) -> None:
    """The strongest links first. No group outgrows a third of its class, nor half a small one."""
    classes = np.unique(labels, return_inverse=True)[1]
    members = np.split(classes.argsort(stable=True), np.bincount(classes).cumsum()[:-1])
    plain = _views(features)
    thresholds = np.maximum(_THRESHOLDS, [_DEVIATIONS / view.shape[1] ** 0.5 for view in plain])
    views = [_whitened(view, members) for view in plain]
    links = [
        link
        for view, threshold in zip(views, thresholds, strict=True)
        for link in _links(view, members, threshold)
    ]
    if len({one for _, one, other in links if one != other}) < _COMMON * len(labels):
        links = [link for link in links if link[0] >= _CLEAR]
    # A group's row holds the sum over its photos.
    for first, *others in groups.members():
        for view in views:
            view[first] += view[others].sum(0)
    sizes = Counter(labels)
    for strength, *pair in sorted(links, reverse=True):
        one, other = sorted(map(groups.find, pair))
        size, together = sizes[labels[one]], groups.size(one) + groups.size(other)
        if one == other or together > max(min(_LOOSE_GROUP, size // 2), size // 3):
            continue
        cosines = np.array([view[one] @ view[other] for view in views])
        on_average = (cosines / thresholds).max() / (groups.size(one) * groups.size(other))
        if strength >= _STRONG or (together <= _LOOSE_GROUP and on_average >= _ON_AVERAGE):
            groups.join(one, other)
            for view in views:
                view[one] += view[other]


def _views(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each photo's content, its mean cell, and its arrangement, how the cells differ from that."""
    content = features.mean(1, np.float32)
    width = features[0].size
    shorten = np.random.default_rng(0).standard_normal((width, min(width, _DIMENSIONS)), np.float32)
    arrangement = []
    for start in range(0, len(features), _BATCH):
        rows = slice(start, start + _BATCH)
        flat = (features[rows] - content[rows, None]).reshape(-1, width)
        arrangement.append(flat @ shorten if width > _DIMENSIONS else flat)
    return content, np.concat(arrangement)


def _whitened(points: np.ndarray, classes: list[np.ndarray]) -> np.ndarray:
    """Unit vectors. Directions weaker than the average are left weak, since they are noise."""
    for members in classes:
        points[members] -= points[members].mean(0)
    if len(points) < points.shape[1]:
        points = np.linalg.qr(points.T, mode="r").T
    variances, directions = np.linalg.eigh(points.T @ points)
    # In a small set each group is a strong direction of its own, and must not be evened out.
    floor = min(max(300 / len(points), 1), 3) * variances.mean() + 1e-12
    points = points @ (directions / np.sqrt(variances.clip(0) + floor))
    return points / np.linalg.norm(points, axis=1, keepdims=True).clip(1e-12)


def _links(
    points: np.ndarray, classes: list[np.ndarray], threshold: float
) -> Iterator[tuple[float, int, int]]:
    """Pairs in one class, with their cosine as a multiple of the threshold."""
    for members in classes:
        members = members[points[members].any(1)]
        indices, distances = nearest(points[members], points[members], _NEIGHBOURS + 1, _CELL)
        strengths = (1 - distances**2 / 2) / threshold
        for row, place in np.argwhere(strengths >= 1).tolist():
            yield float(strengths[row, place]), int(members[row]), int(members[indices[row, place]])
