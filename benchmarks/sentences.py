"""The sentences of a bundle on the test photos of CUB: their fit, and where their phrases point.

    python -m benchmarks.sentences RUN BUNDLE --captions FILE --parts FILE --features FILE.npz

BUNDLE is the export of RUN. The backbone's features are kept in FILE.npz, so another generator for
the same classifier is measured in a minute or two. It needs Java, and
`pip install --no-deps pycocoevalcap`.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from PIL import Image

from benchmarks.sentences_parts import Keypoints
from benchmarks.sentences_scores import Scorer, reason
from protolens.cli import arguments
from protolens.cli.output import percent, print_table
from protolens.data.photos import Photos
from protolens.runtime.bundle import GRAPH
from protolens.runtime.engines import REGION_CUT, Outputs
from protolens.runtime.model import Model
from protolens.runtime.parallel import in_order
from protolens.runtime.phrases import PhraseFinder
from protolens.schemas.reply import Options, Reply
from protolens.schemas.run import Entry
from protolens.training.runs import Run

_SENTENCE = Options(sentence=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    arguments.add_run(parser)
    parser.add_argument("bundle", type=Path, metavar="BUNDLE")
    for name in ("--captions", "--parts", "--features"):
        parser.add_argument(name, type=Path, required=True, metavar="FILE")
    args = parser.parse_args()
    run, model = Run.open(args.run), Model(args.bundle, "onnxruntime")
    if not (run.record.narrator and (lexicon := run.record.narrator.lexicon)):
        parser.error("RUN needs regions and a generator")
    photos, test = run.photos(args.data), [e for e in run.record.manifest if e.split == "test"]
    if not args.features.exists():
        keep_features(model, photos, test, args.features)

    replies, seconds = [], []
    for entry, outputs in zip(test, decided(args.bundle, args.features, test), strict=True):
        with Image.open(photos.root / entry.path) as picture:
            start = time.thread_time()
            replies.append(model.explainer.explain(outputs, *picture.size, _SENTENCE))
            seconds.append(time.thread_time() - start)

    scorer, reasons = Scorer(args.captions, test), [reason(r.sentence or "") for r in replies]
    cider, meteor = scorer.by_coco(reasons)
    similarity, rank = scorer.of_classes(reasons, [each.label for each in replies])
    finder = PhraseFinder(lexicon.parts, lexicon.wholes)
    figures = {
        "accuracy": _share([r.label == e.label for r, e in zip(replies, test, strict=True)]),
        "CIDEr": f"{cider:.1f}",
        "METEOR": f"{meteor:.1f}",
        "class similarity": f"{similarity:.1f}",
        "class rank": f"{rank:.1f}",
        "distinct sentences, without the label": str(len(set(reasons))),
        "fits its own photo better": percent(scorer.own_photo(reasons)),
        "claims that a caption makes too": percent(scorer.borne_out(reasons, finder)),
        "photos without a phrase": _share([not each for each in reasons]),
        **dict(pointing(replies, test, Keypoints(args.parts))),
        "median time to explain and word": f"{1000 * np.median(seconds):.1f} ms",
    }
    print_table(("measure", f"{len(test)} test photos"), list(figures.items()))


def keep_features(model: Model, photos: Photos, entries: list[Entry], file: Path) -> None:
    def encode(entry: Entry) -> tuple[np.ndarray, np.ndarray]:
        outputs = model.infer(photos.decode(entry, model.size), _SENTENCE)
        return outputs["features"], outputs["regions"]

    features, regions = map(np.stack, zip(*in_order(encode, entries, "Encoding"), strict=True))
    np.savez(file, paths=[each.path for each in entries], features=features, regions=regions)


def decided(bundle: Path, file: Path, entries: list[Entry]) -> Iterator[Outputs]:
    """Each photo's outputs, from the part of the bundle's graph that follows the backbone."""
    graph, (encoded,) = onnx.shape_inference.infer_shapes(onnx.load(bundle / GRAPH)), REGION_CUT[1]
    names = [each.name for each in graph.graph.output if each.name != "regions"]
    head = onnx.utils.Extractor(graph).extract_model([encoded], names).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, kept = onnxruntime.InferenceSession(head, options), dict(np.load(file))
    places = {path: at for at, path in enumerate(kept["paths"].tolist())}
    for at in (places[each.path] for each in entries):
        found = session.run(names, {encoded: kept["features"][at].astype(np.float32)})
        outputs = {name: values[0] for name, values in zip(names, found, strict=True)}
        yield outputs | {"regions": kept["regions"][at]}


def pointing(
    replies: list[Reply], entries: list[Entry], keypoints: Keypoints
) -> Iterator[tuple[str, str]]:
    whole, in_windows, unchecked = [], [], []
    for at, (reply, entry) in enumerate(zip(replies, entries, strict=True)):
        for phrase in reply.phrases or []:
            whole.append(phrase.box == (0, 0, reply.image.width, reply.image.height))
            if not whole[-1]:
                in_windows.append(keypoints.held(entry.path, phrase.text, phrase.box))
                # The photo before it, which is nearly always of the same class.
                other = entries[at - 1].path, phrase.text, replies[at - 1].looked_at[0]
                unchecked.append(keypoints.held(*other))
    yield "phrases in a sentence", f"{len(whole) / len(replies):.1f}"
    yield "phrases whose box is the whole photo", _share(whole)
    yield "other phrases of a part: the box holds its keypoint", _share(in_windows)
    yield "the same phrases, in another photo's first box", _share(unchecked)


def _share(answers: list[bool] | list[bool | None]) -> str:
    known = [each for each in answers if each is not None]
    return f"{percent(float(np.mean(known)))} of {len(known)}"


if __name__ == "__main__":
    main()
