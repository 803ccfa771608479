"""Photos from several places as one data set, and as an addition to an earlier run's."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from protolens.data.found import Listed, Listing
from protolens.data.manifest import Manifest, build_manifest
from protolens.data.splitting import held_out
from protolens.schemas.errors import UserError
from protolens.schemas.run import Entry, RunRecord
from protolens.schemas.sidecar import Split


def joined(listings: Sequence[Listing]) -> Listing:
    """Paths start from the folder that holds them all. A file that is listed twice counts once."""
    if len(listings) == 1:
        return listings[0]
    root = Path(os.path.commonpath([each.root.resolve() for each in listings]))
    photos, left_out = {}, []
    for listing in listings:
        start = listing.root.resolve().relative_to(root)
        for photo in listing.photos:
            path = Path(os.path.normpath(start / photo.path)).as_posix()
            photos[path] = replace(photo, path=path)
        left_out += [replace(e, file=(start / e.file).as_posix()) for e in listing.left_out]
    layout = " and ".join(dict.fromkeys(each.layout for each in listings if each.layout))
    remarks = [remark for each in listings for remark in each.remarks]
    return Listing(root, layout, list(photos.values()), left_out, remarks)


def extended(earlier: RunRecord, listings: Sequence[Listing], group: str | None) -> Manifest:
    """The earlier run's photos stay in their splits, and the new ones are divided as usual."""
    root, before = (
        Path(earlier.data),
        {each.hash: each for each in earlier.manifest if not each.copy_of},
    )
    # Their splits are restored below, by content, so that a photo may have moved.
    kept = [Listed(e.path, e.label, "train") for e in before.values() if (root / e.path).is_file()]
    listing = joined([Listing(root, "", kept), *listings] if kept else listings)
    manifest = build_manifest(listing, group)
    old = [each for each in manifest.entries if each.hash in before and not each.copy_of]
    if 2 * len(old) < len(before):
        raise UserError(
            f"Only {len(old):,} of the earlier run's {len(before):,} photos are in {root} or in "
            "DATA. If they have moved, give their new place as one more DATA."
        )
    # A new photo goes where its earlier relatives are.
    sides: dict[int | None, Split] = {
        each.group: before[each.hash].split for each in old if each.group is not None
    }
    given = {each.path: each.split for each in listing.photos}
    new = [each for each in manifest.entries if each.hash not in before and not each.copy_of]
    free = [each for each in new if given[each.path] == "train" and each.group not in sides]
    has_val = any(given[each.path] == "val" for each in new)
    drawn = held_out(free) if free and not has_val else set()

    def placed(entry: Entry) -> Entry:
        if (was := before.get(entry.hash)) is None:
            split = "val" if entry.path in drawn else sides.get(entry.group, given[entry.path])
            return entry.model_copy(update={"split": split})
        stated = entry.group if entry.group is not None or was.group is None else -1 - was.group
        return entry.model_copy(update={"split": was.split, "group": stated})

    notes = [
        *manifest.notes,
        f"Photos of the earlier run: {len(old):,}. New ones: {len(new):,}.",
    ]
    if lost := len(before) - len(old):
        notes.append(f"Photos of the earlier run that are gone or left out: {lost:,}.")
    entries = list(map(placed, manifest.entries))
    return replace(manifest, entries=entries, notes=notes, levels=earlier.levels, has_own_val=True)
