"""How true sentences are on new drawings, where every part is known.

    python -m benchmarks.sentences_drawn BUNDLE... [--inputs RUN --captions FILE]

Each BUNDLE has a generator for the set that `protolens draw` writes. With --inputs, generators that
see less are trained for RUN and scored too, in torch.
"""

import argparse
import hashlib
import re
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from protolens.cli.output import percent, print_table
from protolens.data.drawn.scene import draw_scene
from protolens.data.drawn.species import SPECIES, TELLING_PARTS
from protolens.data.photos import Photos
from protolens.runtime.model import Model
from protolens.runtime.parallel import in_order
from protolens.schemas.reply import Options
from protolens.schemas.run import Entry
from protolens.training.runs import Run
from protolens.training.sentences.captions import read_captions
from protolens.training.sentences.corpus import Corpus
from protolens.training.sentences.pipeline import (
    sentences_for,
    settings_for,
    views_of,
    with_generator,
)
from protolens.training.sentences.stages import Stages

# The share of pictures that hide one part: as in the drawn set, and the hard case.
_HIDDEN_SHARES = {"as drawn": 0.15, "one part hidden": 1.0}
_LOOKS = sorted({word for each in SPECIES for look in each[1:] for word in look.split()})
_ATTRIBUTE = re.compile(rf"\b(?:(?:{'|'.join(_LOOKS)}) )*(?:{'|'.join(TELLING_PARTS)})\b")
_INPUTS = {
    "class and pooled feature (the paper)": {"sees_patches": False, "sees_words": False},
    "and matched patches": {"sees_words": False},
    "and word detectors, without patches": {"sees_patches": False},
}


@dataclass(frozen=True)
class Drawing:
    entry: Entry
    group: str
    usual: set[str]
    visible: set[str]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundles", type=Path, nargs="+", metavar="BUNDLE")
    parser.add_argument("--inputs", type=Path, metavar="RUN")
    parser.add_argument("--captions", type=Path, metavar="FILE")
    parser.add_argument("--count", type=int, default=180, help="drawings in each group")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if (args.inputs is None) != (args.captions is None):
        parser.error("--inputs and --captions go together")
    with tempfile.TemporaryDirectory() as folder:
        photos = Photos(Path(folder))
        drawings = list(draw(photos.root, args.count, args.seed))
        entries = [each.entry for each in drawings]
        sentences = {"the true class's usual traits": [", ".join(each.usual) for each in drawings]}
        if args.inputs:
            sentences |= with_fewer_inputs(Run.open(args.inputs), args.captions, photos, entries)
        for bundle in args.bundles:
            sentences[f"{bundle.name}, as served"] = served(Model(bundle), photos, entries)
    print(f"{args.count} drawings in each group:")
    header = [f"{group}: {share}" for group in _HIDDEN_SHARES for share in ("true", "named")]
    rows = [(name, *map(percent, shares(drawings, each))) for name, each in sentences.items()]
    print_table(("", *header), rows)


def draw(folder: Path, count: int, seed: int) -> Iterator[Drawing]:
    for group, hidden_share in _HIDDEN_SHARES.items():
        for number in range(count):
            name, index = f"{group} {seed} {number}.jpg", number % len(SPECIES)
            scene, species = (
                draw_scene(index, zlib.crc32(name.encode()), hidden_share),
                SPECIES[index],
            )
            scene.picture.save(folder / name, quality=90)
            digest = hashlib.sha256((folder / name).read_bytes()).hexdigest()
            usual = {part: f"{getattr(species, part)} {part}" for part in TELLING_PARTS}
            visible = {usual[part] for part in usual if part != scene.hidden}
            entry = Entry(path=name, hash=digest, label=species.name, split="test")
            yield Drawing(entry, group, set(usual.values()), visible)


def shares(drawings: Sequence[Drawing], sentences: Sequence[str]) -> Iterator[float]:
    """For each group: of attributes named, those in the image; of those in it, the ones named.

    An attribute counts only if its form, its colour and its part are all right.
    """
    for group in _HIDDEN_SHARES:
        pairs = [
            (set(_ATTRIBUTE.findall(sentence)), drawing.visible)
            for drawing, sentence in zip(drawings, sentences, strict=True)
            if drawing.group == group
        ]
        right = sum(len(named & visible) for named, visible in pairs)
        yield right / max(sum(len(named) for named, _ in pairs), 1)
        yield right / sum(len(visible) for _, visible in pairs)


def served(model: Model, photos: Photos, entries: list[Entry]) -> list[str]:
    options = Options(sentence=True)
    replies = in_order(lambda entry: model.predict(photos.read(entry), options), entries, "Serving")
    return [reply.sentence or "" for reply in replies]


def with_fewer_inputs(
    run: Run, captions: Path, photos: Photos, entries: list[Entry]
) -> dict[str, list[str]]:
    corpus = Corpus(read_captions(captions, run.record), run.record.labels)
    stages = Stages(corpus, views_of(run, run.photos(), corpus.entries), len(run.record.labels))
    views, settings, sentences = views_of(run, photos, entries), settings_for(corpus), {}
    classifier = stages.classifier(settings)
    for name, changes in _INPUTS.items():
        generator = stages.relevant_generator(settings.model_copy(update=changes))
        stages.reinforce(generator, classifier)
        sentences[name] = sentences_for(with_generator(run, generator, corpus), views)
    return sentences


if __name__ == "__main__":
    main()
