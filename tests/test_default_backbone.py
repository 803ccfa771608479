"""Both kinds from photos to replies, as users get them. The first run downloads the backbone."""

import numpy as np
import pytest

import protolens
from benchmarks.defects import draw_part, top_match, touches
from protolens.training.recipes import load_recipe, to_toml

LABELS = ("good", "hole", "scratch")


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """Few photos, of parts that differ only by a defect under 1% of the picture."""
    folder = tmp_path_factory.mktemp("parts")
    for seed in range(14 * len(LABELS)):
        (folder / (label := LABELS[seed % len(LABELS)])).mkdir(exist_ok=True)
        draw_part(label, seed)[0].save(folder / label / f"{seed}.png")
    return folder


def test_it_learns_small_defects_and_its_reasons_can_be_checked(parts, kind, tmp_path):
    # The default recipe, but for shorter epochs.
    recipe = load_recipe("fast", kind, batch_size=64, least_epoch=256)
    (tmp_path / "recipe.toml").write_text(to_toml(recipe))
    run = protolens.train(parts, recipe=tmp_path / "recipe.toml", out=tmp_path / "run")
    model = protolens.load(protolens.export(run, out=tmp_path / "bundle", no_int8=True))

    right, on_defect, changes = [], [], []
    for seed in range(1000, 1024):
        picture, defect = draw_part(label := LABELS[seed % len(LABELS)], seed)
        # At the model's own size, so that no rounding to pixels moves a cut-out.
        scale = model.runtime.size / picture.width
        picture = picture.resize((model.runtime.size,) * 2)
        reply = model.predict(picture)
        right.append(reply.label == label)
        if top := top_match(reply):
            [alone] = model.match(picture.crop(top.seen), prototype=top.prototype.id)
            changes.append(abs(alone.similarity - top.similarity))
        if top and reply.label == label != "good":
            on_defect.append(touches(top, [scale * each for each in defect]))
    # Chance is a third. With so few photos the tree makes some mistakes.
    assert np.mean(right) >= {"tesnet": 0.85, "prototree": 0.7}[kind]
    assert np.mean(on_defect) >= 0.85
    assert max(changes) <= 0.05
