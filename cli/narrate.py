"""Add a sentence generator to a run, from captions of its training photos."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from protolens.cli import arguments
from protolens.cli.output import note, printable

_EXAMPLES = 5


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_run(parser)
    help_ = "a CSV, gzipped or not, with the columns image and caption: a row for each caption"
    parser.add_argument("--captions", type=Path, required=True, metavar="FILE", help=help_)
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    arguments.add_out(parser, "RUN2")


def run(args: Namespace) -> None:
    from protolens.runtime.storage import check_free
    from protolens.training.loop.device import process_group
    from protolens.training.runs import CURVES, RECORD, Run
    from protolens.training.sentences.captions import read_captions
    from protolens.training.sentences.pipeline import narrate, sentences_for, views_of

    check_free(args.out, RECORD, args.overwrite)
    trained = Run.open(args.run)
    captions, photos = read_captions(args.captions, trained.record), trained.photos(args.data)
    note(*captions.notes)
    held_out = trained.record.photos("val")
    examples = held_out[:: max(len(held_out) // _EXAMPLES, 1)][:_EXAMPLES]
    with process_group():
        views = views_of(trained, photos, examples)
        narrated = narrate(trained, photos, captions, args.seed)
    narrated.save(args.out, args.overwrite, args.run / CURVES)
    print("Generated for validation photos. A sentence can be wrong, so compare them:")
    for entry, sentence in zip(examples, sentences_for(narrated, views), strict=True):
        print(printable(f"{entry.path}: {sentence}"))
    if suggested := sum(bool(each.suggested_name) for each in narrated.record.prototypes):
        print(f"The model also wrote a suggested name for {suggested} prototypes.")
    note(f"Wrote {args.out}. Next: protolens export {args.out} --out BUNDLE")
