"""Made-up photos in which each region's feature says which parts it holds, and their colours."""

import pytest
import torch
from torch.nn import functional

from protolens.schemas.errors import UserError
from protolens.schemas.narrator import ANY
from protolens.training.sentences.claims import Claims, recall
from protolens.training.sentences.locating import Scenes, coverage, held_by_windows
from protolens.training.sentences.support import Support
from tests.training.sentences.test_generator import COLOURS, corpus_of

PARTS, PHOTOS = ("crown", "tail"), 240


@pytest.fixture(scope="module")
def world():
    """A photo has 2 x 2 cells. Its windows are the top and the bottom row, with a part in each."""
    torch.manual_seed(0)
    colours, crown_row = torch.randint(2, (PHOTOS, 2)), torch.randint(2, (PHOTOS,))
    rows = torch.stack([crown_row, 1 - crown_row], 1)  # [photo, part]
    cells = torch.zeros(PHOTOS, 4, 4)
    cells[..., 2:] = functional.one_hot(torch.randint(2, (PHOTOS, 4)))  # coloured clutter
    for part in range(2):
        places = torch.arange(PHOTOS), 2 * rows[:, part]
        cells[*places, part], cells[*places, 2:] = 2, functional.one_hot(colours[:, part]).float()
    texts = [
        [f"this bird has a {COLOURS[crown]} crown and a {COLOURS[tail]} tail"]
        for crown, tail in colours.tolist()
    ]
    windows = torch.tensor([[0, 0, 1, 0.5], [0, 0.5, 1, 1]]).expand(PHOTOS, 2, 4)
    scenes = Scenes(torch.arange(PHOTOS), cells - cells.mean((0, 1)), coverage(windows, 2))
    return corpus_of(texts), scenes, rows, colours


def test_the_captions_show_which_words_are_parts(world):
    lexicon = Claims(world[0]).lexicon
    assert (lexicon.wholes, sorted(lexicon.parts)) == (["bird"], list(PARTS))
    assert set(lexicon.claims) == {(trait, part) for trait in (ANY, *COLOURS) for part in PARTS}


@pytest.mark.parametrize(("captions", "chance"), [(10, 0.1), (3, 0.3), (5, 1)])
def test_repeats_show_how_often_a_true_claim_gets_said(captions, chance):
    torch.manual_seed(0)
    true = torch.rand(2000, 20) < 0.3
    counts = (torch.rand(captions, 2000, 20) < chance).sum(0) * true
    said = float((counts[true] > 0).float().mean())
    assert recall(counts, torch.full((2000,), captions)) == pytest.approx(said, abs=0.02)
    assert recall(counts.clamp(max=1), torch.ones(2000)) == 1


def test_a_window_covers_cells_by_their_area():
    found = coverage(torch.tensor([0.25, 0, 1, 0.25]), 2)
    assert found.tolist() == [0.25, 0.5, 0, 0]


def test_a_region_supports_only_the_part_that_it_holds_in_its_colour(world):
    corpus, scenes, rows, colours = world
    claims = Claims(corpus)
    torch.manual_seed(0)
    held = held_by_windows(scenes, claims, 150)
    assert torch.equal(held.argmax(1), rows)

    # Each window also gives away the other part's colour, as a class's looks would.
    holds = functional.one_hot(rows).mT.float()
    windows = torch.cat([holds, colours[:, None].expand(-1, 2, -1)], 2)
    regions = 4 * torch.cat([windows, windows.mean(1, keepdim=True)], 1)
    support = Support(4, len(claims.lexicon.claims), 2, len(corpus.words))
    support.learn(regions.__getitem__, claims, (scenes.photos, held), corpus.words, 200)
    found = support(regions) > 0
    for column, (trait, name) in enumerate(claims.lexicon.claims):
        part = PARTS.index(name)
        fits = torch.tensor([trait in (ANY, COLOURS[each]) for each in colours[:, part]])
        assert torch.equal(found[:, :2, column], (holds[..., part] > 0) & fits[:, None])
        assert torch.equal(found[:, 2, column], fits)

    others = regions.index_fill(1, torch.tensor([1, 2]), 7)
    assert torch.equal(support(others)[:, 0], support(regions)[:, 0])


def test_what_was_written_of_two_photos_alone_cannot_be_said():
    secrets = ["it has a red crown for alice", "it has a blue crown"]
    corpus = corpus_of([["it has a red crown", "it has a blue tail"]] * 9 + [secrets * 5] * 2)
    assert "alice" not in corpus.words
    assert not corpus.follows[corpus.words.index("blue"), corpus.words.index("crown")]
    assert ("blue", "crown") not in Claims(corpus).lexicon.claims


def test_captions_without_a_shared_phrase_are_refused():
    with pytest.raises(UserError, match="too little in common"):
        corpus_of([["it is red"], ["it is blue"]])
    with pytest.raises(UserError, match="No phrase"):
        Claims(corpus_of([["there it is"]] * 4))
