"""The global explanation of a run, as one HTML file that needs no other."""

import base64
import hashlib
import shlex
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from protolens.audit.report.gallery import Album, Cut
from protolens.audit.report.held_out import examine
from protolens.audit.report.mislabelled import Suspect, likely_mislabelled
from protolens.audit.report.model_data import ModelData
from protolens.audit.report.nearest import nearest_patches
from protolens.audit.report.traffic import follow
from protolens.audit.report.views import large_photo, make_cards, make_case
from protolens.data.photos import Photos
from protolens.runtime.explain.places import SEEN_ALONE, SEEN_WHOLE
from protolens.runtime.explain.wording import counted, percent
from protolens.schemas.run import Entry
from protolens.training.loop.device import exact_kernels
from protolens.training.revision.marks import find_marks
from protolens.training.revision.naming import LONGEST_NAME
from protolens.training.runs import Run

_TEMPLATES = Path(__file__).with_name("templates")
# They become one script, in this order.
_SCRIPTS = ("parts.js", "revise.js", "cards.js", "trees.js", "classes.js", "routes.js")
_MOST_MARKS = 12
_SUSPECTS_LISTED, _SUSPECTS_SHOWN, _SUSPECT_SIDE = 2000, 24, 280


@exact_kernels()
def build_report(
    run: Run, photos: Photos, title: str, revise: Sequence[str] = ("RUN", "--out", "RUN2")
) -> str:
    """`revise` has the arguments with which the report's `protolens revise` command starts."""
    record, store, album = run.record, run.store(photos), Album()
    entries = record.photos("train") + record.photos("val")
    store.fill(entries)
    suspects = likely_mislabelled(entries, store)
    held_out = examine(run, store)
    cards, traffics = make_cards(record, nearest_patches(run, store)), follow(run, store, entries)
    data = ModelData(record, album, store).describe(cards, traffics, held_out.figures)
    command = shlex.join(["protolens", "revise", *revise])
    # Members are banned in one by one, before they are joined.
    data["revise"] = {"start": command, "bans": record.recipe.members == 1, "longest": LONGEST_NAME}

    environment = _environment(album)
    body = environment.get_template("body.html").render(
        title=title,
        record=record,
        held_out=held_out,
        cases=[make_case(mistake, cards) for mistake in held_out.mistakes],
        marks=sorted(find_marks(run, store), key=lambda mark: not mark.prototypes)[:_MOST_MARKS],
        suspects=suspects[:_SUSPECTS_LISTED],
        suspects_shown=_beside_examples(suspects, entries),
        trees=[each.tree for each in traffics],
        revise=data["revise"],
        seen=SEEN_ALONE if record.regions else SEEN_WHOLE,
        class_figures={each.label: each for each in held_out.figures.classes},
    )
    # Only now is it known which pictures there are, and so how large each may be.
    data["pictures"] = album.cut(photos, record.manifest)
    script = "\n".join((_TEMPLATES / name).read_text("utf-8") for name in _SCRIPTS)
    return environment.get_template("report.html").render(
        title=title,
        body=Markup(body),
        data=data,
        style=Markup((_TEMPLATES / "report.css").read_text("utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _environment(album: Album) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "percent": "{:.1%}".format,
        "chance": percent,
        "fixed": "{:.2f}".format,
        "quoted": shlex.quote,
        "counted": counted,
        "named": _named,
        "sections": lambda all_: [(k, [*g]) for k, g in groupby(all_, lambda e: e.row.section)],
    }
    environment.globals |= {"number_of": partial(album.add, large=True), "large_photo": large_photo}
    return environment


def _named(text: str) -> Markup:
    """`Black_footed_Albatross` may break after an underscore, and a path after a slash."""
    breakable = str(escape(text)).replace("_", "_<wbr>").replace("/", "/<wbr>")
    return Markup(f"<bdi>{breakable}</bdi>")


def _beside_examples(
    suspects: list[Suspect], entries: list[Entry]
) -> list[tuple[Suspect, Cut, Cut]]:
    """The clearest, each with its photo and one of the class that it looks like."""
    doubted = {each.entry.hash for each in suspects}
    # The last of a class stays, so the undisputed ones come last.
    ordered = sorted(entries, key=lambda entry: entry.hash not in doubted)
    examples = {entry.label: Cut(entry.hash, side=_SUSPECT_SIDE) for entry in ordered}
    return [
        (each, Cut(each.entry.hash, side=_SUSPECT_SIDE), examples[each.likelier])
        for each in suspects[:_SUSPECTS_SHOWN]
    ]
