import itertools
import math

import pytest
import torch

from protolens.training.models.similarity import best_matches, max_over_cells, similarity_maps
from protolens.training.models.tesnet import losses


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_subspace_distance_is_the_grassmann_projection_metric():
    bases = torch.randn(5, 3, 8)
    direct = sum((a.T @ a - b.T @ b).norm() for a, b in itertools.combinations(bases, 2))
    assert torch.isclose(losses.subspace_distance(bases), direct / math.sqrt(2), rtol=1e-4)


def test_orthonormality_is_zero_only_for_orthonormal_bases():
    assert losses.orthonormality(torch.eye(4).view(2, 2, 4)) == 0
    assert losses.orthonormality(torch.tensor([[[1.0, 0], [0.6, 0.8]]])) == pytest.approx(1.2)


def test_compactness_and_separation_take_the_best_own_and_other_basis():
    cosines, classes = torch.tensor([[[0.1, 0.7], [0.4, 0.2], [0.0, 0.3]]]), torch.tensor([0])
    assert losses.compactness(cosines, classes) == pytest.approx(-0.7)
    assert losses.separation(cosines, classes) == pytest.approx(0.4)


def test_sparsity_counts_only_other_classes_weights():
    weights = torch.tensor([[2.0, -0.5], [0.25, 3.0]])
    assert losses.off_class_weight(weights, torch.eye(2, dtype=torch.bool)) == 0.75


@pytest.mark.parametrize(
    ("kind", "formula"),
    [
        ("cosine", lambda z, p: z @ p / z.norm() / p.norm()),
        ("projection", lambda z, p: z @ p / p.norm()),
        ("distance", lambda z, p: (-(z - p).norm()).exp()),
    ],
)
def test_each_similarity_is_its_formula_at_the_best_cell(kind, formula):
    latent, prototypes = torch.rand(1, 9, 6), torch.rand(4, 6)
    expected = torch.tensor([[formula(cell, each) for each in prototypes] for cell in latent[0]])
    maps = similarity_maps(kind, latent, prototypes)
    similarities, cells = best_matches(kind, latent, prototypes, maps)
    assert torch.allclose(similarities[0], expected.amax(0), atol=1e-5)
    assert torch.allclose(max_over_cells(maps)[0], expected.amax(0), atol=1e-4)
    assert torch.equal(cells[0], expected.argmax(0))
