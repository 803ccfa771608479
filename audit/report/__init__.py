"""The global explanation of a run, as one HTML file that needs no other."""

import base64
import hashlib
import shlex
from pathlib import Path

import jinja2
from markupsafe import Markup

from protolens.audit.report.gallery import BUDGET, Cut, cut_all
from protolens.audit.report.held_out import examine
from protolens.audit.report.mislabelled import likely_mislabelled
from protolens.audit.report.nearest import nearest_patches
from protolens.audit.report.views import large_photo, make_cards, make_case
from protolens.data.photos import Photos
from protolens.runtime.explain.places import SEEN_ALONE, SEEN_WHOLE
from protolens.runtime.explain.wording import describe
from protolens.schemas.reasoning import Tree
from protolens.training.loop.device import exact_kernels
from protolens.training.revision.marks import find_marks
from protolens.training.runs import Run

_TEMPLATES = Path(__file__).with_name("templates")
_MOST_MARKS = 12
_SUSPECTS_LISTED, _SUSPECTS_SHOWN = 2000, 24


@exact_kernels()
def build_report(run: Run, photos: Photos, title: str) -> str:
    record, store = run.record, run.store(photos)
    entries = record.photos("train") + record.photos("val")
    store.fill(entries)
    suspects = likely_mislabelled(entries, store)[:_SUSPECTS_LISTED]
    shown = [(each, Cut(each.entry.hash)) for each in suspects[:_SUSPECTS_SHOWN]]
    held_out = examine(run, store)
    cards = make_cards(record, nearest_patches(run, store))
    cases = [make_case(mistake, cards) for mistake in held_out.mistakes]
    marks = sorted(find_marks(run, store), key=lambda mark: not mark.prototypes)[:_MOST_MARKS]
    cuts = [cut for card in cards.values() for cut in card.cuts()]
    if is_tree := isinstance(record.decision, Tree):
        # A question's patches are shown again on its folded line.
        cuts += [card.thumbnail for card in cards.values()]
    # These few are shown large, and must not shrink with the number of prototypes.
    large = [large_photo(mark.entry) for mark in marks] + [
        cut for case in cases for cut in case.cuts()
    ]
    large += [cut for _, cut in shown]
    pictures = cut_all(cuts, photos, record.manifest)
    pictures |= cut_all(large, photos, record.manifest, BUDGET // 10)

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": "{:.1%}".format,
        "fixed": "{:.2f}".format,
        "quoted": shlex.quote,
    }
    environment.globals |= {
        "pictures": pictures,
        "describe": describe,
        "large_photo": large_photo,
    }
    style, script = ((_TEMPLATES / name).read_text("utf-8") for name in ("report.css", "report.js"))
    return environment.get_template("report.html").render(
        title=title,
        record=record,
        held_out=held_out,
        cards=cards,
        cases=cases,
        marks=marks,
        suspects=suspects,
        suspects_shown=shown,
        is_tree=is_tree,
        seen=SEEN_ALONE if record.regions else SEEN_WHOLE,
        below=record.decision.labels_below() if isinstance(record.decision, Tree) else {},
        class_figures={each.label: each for each in held_out.figures.classes},
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
