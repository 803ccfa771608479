"""TCAV: does moving the backbone's cells towards a concept raise a class's score?

A concept's direction separates its examples from the other examples. Random sets of the same
size, drawn from all those examples together, show what a direction gets by chance.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from torch import Tensor

from protolens.audit.methods.helpers import load_images, training_photos
from protolens.audit.prototype_scores import Flags
from protolens.audit.subject import Subject, Target, as_image
from protolens.data.listing import find_images
from protolens.runtime.calibration import Floats
from protolens.runtime.images import read_file
from protolens.schemas.audit import ConceptTest, ConceptTests
from protolens.schemas.errors import UserError

RECORD = "tcav.json"
_LEAST_EXAMPLES, _MOST_EXAMPLES = 10, 200
_SIGNIFICANCE = 0.05
# Weaker, and a direction follows its few examples' noise. Stronger, and random sets follow the
# concept, since it is the examples' largest difference.
_RIDGE = 1.0


def find_concepts(folder: Path) -> dict[str, list[Path]]:
    """One concept for each subfolder, or the folder itself if it has none."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give one with a subfolder for each concept.")
    below = [each for each in sorted(folder.iterdir()) if each.is_dir() and each.name[0] != "."]
    return {each.resolve().name: find_examples(each) for each in below or [folder]}


def find_examples(folder: Path) -> list[Path]:
    files = find_images(folder)
    if len(files) < _LEAST_EXAMPLES:
        raise UserError(f"{folder} has {len(files)} images, and a set needs {_LEAST_EXAMPLES}.")
    return files[:: -(-len(files) // _MOST_EXAMPLES)]


def directions(features: Floats, members: Flags) -> Floats:
    """v [R, C] at unit length: the normal of a linear classifier for each set [R, N]."""
    normals = _classifier(features).fit(features, members.T).coef_.reshape(len(members), -1)
    return normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30)


def judge(
    features: Floats,
    member: Flags,
    gradients: dict[str, Floats],
    concept: str,
    tests: int,
    seed: int,
) -> list[ConceptTest]:
    """For examples [N, C] of which `member` show the concept, and each class's gradients [M, C]."""
    generator = np.random.default_rng(seed)
    others = generator.permuted(np.tile(member, (random_sets(tests), 1)), axis=1)
    normals = directions(features, np.vstack([member, others]))
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    held_out = cross_val_predict(_classifier(features), features, member, cv=folds)
    results = []
    for label, own in gradients.items():
        cosines = own @ normals.T / np.linalg.norm(own, axis=1, keepdims=True).clip(1e-30)
        # The share is 0 or 1 for most directions, random ones too, so the test is on the cosine.
        shares, alignments = (cosines > 0).mean(0), cosines.mean(0)
        p_value = min(tests * (np.abs(alignments) >= abs(alignments[0])).mean(), 1)
        results.append(
            ConceptTest(
                label=label,
                concept=concept,
                score=shares[0],
                random_score=shares[1:].mean(),
                alignment=alignments[0],
                p_value=p_value,
                significant=p_value < _SIGNIFICANCE,
                separability=roc_auc_score(member, held_out),
                photos=len(own),
            )
        )
    return results


def random_sets(tests: int) -> int:
    """Enough that a p-value can be small after its correction."""
    return max(1000, 100 * tests)


def run_tcav(
    subject: Subject,
    concepts: dict[str, list[Path]],
    classes: Sequence[Target],
    counterexamples: list[Path],
    photos: int,
    seed: int = 0,
) -> ConceptTests:
    """Without counterexamples, the other concepts serve, or else the run's own photos."""
    total = sum(map(len, concepts.values())) + len(counterexamples) + photos * len(classes)
    with subject.showing_progress("Testing concepts", total):
        features = {name: _read(subject, files) for name, files in concepts.items()}
        rest = _read(subject, counterexamples) if counterexamples else None
        if rest is None and len(concepts) == 1:
            own_photos = load_images(subject, training_photos(subject, 100), subject.view_size)
            rest = _pooled(subject, own_photos)
        gradients = dict(_gradients(subject, target, photos) for target in classes)
    tests, results = len(concepts) * len(gradients), []
    for name, own in features.items():
        others = [each for each in features.values() if each is not own] if rest is None else [rest]
        examples = np.concatenate([own, *others])
        member = np.arange(len(examples)) < len(own)
        results += judge(examples, member, gradients, name, tests, seed)
    results.sort(key=lambda each: (each.label, -each.alignment))
    return ConceptTests(random_sets=random_sets(tests), tests=results)


def _classifier(features: Floats) -> Ridge:
    """Least squares, since it fits thousands of sets at once."""
    return Ridge(_RIDGE * len(features) * float(features.var(0).mean()) + 1e-12)


def _read(subject: Subject, files: list[Path]) -> Floats:
    images = []
    for file in files:
        try:
            images.append(as_image(subject.decode(read_file(file), subject.view_size).pixels))
        except UserError as error:
            raise UserError(f"{file}: {error}") from error
    return _pooled(subject, torch.cat(images))


def _pooled(subject: Subject, images: Tensor) -> Floats:
    """Each example is taken as one region: its mean cell, after a class token that is read."""
    batches = images.split(subject.batch)
    parts = (subject.split(subject.encode(subject.as_views(batch))) for batch in batches)
    means = [torch.cat([token.flatten(1), cells.mean((1, 2))], 1) for token, cells in parts]
    return torch.cat(means).cpu().double().numpy()


def _gradients(subject: Subject, target: Target, count: int) -> tuple[str, Floats]:
    """[M, C]: the score's gradient for one shift of all views' features, on photos of the class."""
    label = subject.record.labels[target.index]
    entries = [each for each in training_photos(subject, count, label) if each.label == label]
    gradients: list[Tensor] = []
    for batch in load_images(subject, entries).split(subject.batch):
        features = subject.features(batch).requires_grad_()
        subject.count("head", len(batch))
        (gradient,) = torch.autograd.grad(subject.read_score(features, target).sum(), features)
        token, cells = subject.split(gradient)
        gradients.append(torch.cat([token.sum(1).flatten(1), cells.sum((1, 2))], 1))
    return label, torch.cat(gradients).cpu().double().numpy()
