import hashlib
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from protolens.data.listing import list_photos
from protolens.data.manifest import Manifest, build_manifest
from protolens.data.relatives import with_relatives
from protolens.data.splitting import folds, held_out
from protolens.inspection import inspect
from protolens.schemas.errors import UserError
from protolens.schemas.run import Entry, photos_in
from tests.data.support import put, write_table


def entry(number, label, split="train", group=None):
    digest = hashlib.sha256(str(number).encode()).hexdigest()
    return Entry(path=str(number), hash=digest, label=str(label), split=split, group=group)


def divided(keys, sides):
    """How many keys are on more than one side."""
    seen = defaultdict(set)
    for key, side in zip(keys, sides, strict=True):
        seen[key].add(side)
    return sum(len(each) > 1 for each in seen.values())


def test_validation_comes_from_every_class_and_never_from_test(drawn):
    chosen = photos_in(build_manifest(list_photos(drawn / "images")).entries, "val")
    assert set(Counter(each.label for each in chosen).values()) == {3}
    assert all(each.path.startswith("train/") for each in chosen)


def test_a_column_or_a_pattern_names_the_groups(tmp_path):
    rows = put(tmp_path, *(f"{{label}}/shot{at}_{{n}}.jpg" for at in range(3)), count=5)
    table = write_table(tmp_path / ".t.csv", "path,label,group", [(*at, at[0][-6:]) for at in rows])
    for data, pattern in ((table, None), (tmp_path, r"_(\d+)\."), (tmp_path, r"\d\d")):
        entries = build_manifest(list_photos(data), pattern).entries
        assert Counter(each.split for each in entries) == {"train": 24, "val": 6}
        assert divided((each.path[-6:] for each in entries), (each.split for each in entries)) == 0
    for pattern, cause in (("(", "regular"), ("part", "matches no"), ("cat|dog", "No group")):
        with pytest.raises(UserError, match=cause):
            inspect(tmp_path, pattern)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 20)), min_size=1, max_size=120))
def test_no_split_divides_a_group_or_takes_a_whole_class(photos):
    entries = [entry(at, label, group=group) for at, (label, group) in enumerate(photos)]
    groups, val, fold = [each.group for each in entries], held_out(entries), folds(entries)
    assert divided(groups, (each.path in val for each in entries)) == 0
    assert divided(groups, (fold[each.path] for each in entries)) == 0
    assert {each.label for each in entries if each.path not in val} == {e.label for e in entries}
    assert len(set(fold.values())) == min(len(set(groups)), 5)
    assert (val, fold) == (held_out(entries[::-1]), folds(entries[::-1]))


def exposures(parts, each=4):
    """Features in which the class and the lamp are far stronger than the part."""
    random = np.random.default_rng(0)
    part = np.arange(parts).repeat(each)
    shape = (4, 64)
    lamp = np.einsum(
        "nk,kcd->ncd", random.normal(size=(len(part), 2)), random.normal(size=(2, *shape))
    )
    own = random.normal(size=(parts, *shape))[part] + random.normal(0, 0.7, (len(part), *shape))
    return part, 3 * random.normal(size=(2, *shape))[part % 2] + 2 * lamp + own


def regrouped(entries, features, **facts):
    return with_relatives(Manifest(Path(), ["0", "1"], entries, [], **facts), features).entries


def test_exposures_of_a_part_are_found_and_cross_validated_together():
    part, features = exposures(60)
    entries = regrouped([entry(at, each % 2) for at, each in enumerate(part)], features)
    assert divided(part, (each.split for each in entries)) == 0
    assert divided(part, (each.fold for each in entries)) == 0
    assert set(Counter((each.fold, each.label) for each in entries).values()) == {24}
    assert 40 <= len(photos_in(entries, "val")) <= 56


def test_a_large_set_of_unrelated_photos_keeps_its_tenth_and_has_no_folds():
    part, features = exposures(2000, each=1)
    entries = regrouped([entry(at, at % 2) for at in part], features)
    assert (len(photos_in(entries, "val")), {each.fold for each in entries}) == (200, {None})
    assert sum(each.group is not None for each in entries) < 100


@pytest.mark.parametrize("movement", [0, 1])
def test_a_fixed_camera_does_not_become_one_group(movement):
    features = 5 + np.linspace(0, movement, 120)[:, None, None] * np.arange(512.0).reshape(4, -1)
    entries = regrouped([entry(at, at % 2) for at in range(120)], features)
    assert max(Counter(each.group or each.path for each in entries).values()) <= 20
    assert {each.label for each in photos_in(entries, "val")} == {"0", "1"}


def test_a_user_s_validation_stays_but_is_not_trusted_if_full_of_relatives():
    part, features = exposures(200)
    entries = [entry(at, n % 2, "train" if at % 4 else "val") for at, n in enumerate(part)]
    after = regrouped(entries, features, has_own_val=True)
    assert [each.split for each in after] == [each.split for each in entries]
    assert {each.fold for each in after} == set(range(5))
    stated = regrouped(entries, features, has_own_val=True, has_own_groups=True)
    assert {(each.group, each.fold) for each in stated} == {(None, None)}
