"""The one wording of a reply's reasons."""

import re
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from protolens.cli.reasons import print_reply
from protolens.runtime.explain import Explainer
from protolens.runtime.explain.kinds import word
from protolens.runtime.explain.steps import summary
from protolens.schemas.reasoning import Reasoning
from protolens.schemas.reply import ForestContrast, ForestExplanation, ModelRef, Options, Vote
from protolens.schemas.sidecar import Calibration

similarities = st.floats(-1, 1, width=32).map(lambda value: round(value, 9))


def reply_of(kind, decision, values, contrast, **outputs):
    patch = {"label": "wren", "source": "", "cell": 0, "box": (0, 0, 1, 1)}
    model = Reasoning(
        kind=kind,
        labels=["wren", "jay"],
        similarity="cosine",
        grid={"side": 1, "window": 1},
        prototypes=[{"id": index, **patch} for index in range(len(values))],
        decision=decision,
    )
    ref = ModelRef(name="birds", kind=kind, version="")
    explainer = Explainer(model, Calibration(scale=1, familiar_above=0), ref, pictures=False)
    outputs |= {"similarities": values, "cells": [0] * len(values), "familiarity": 1}
    arrays = {name: np.array(each) for name, each in outputs.items()}
    return explainer.explain(arrays, 1, 1, Options(contrast=contrast, wording=True))


def summed(values):
    """Each class adds up half of the similarities."""
    halves = np.arange(len(values)).reshape(2, -1)
    terms = [[{"prototype": each, "weight": 1} for each in half.tolist()] for half in halves]
    scores = np.array(values)[halves].sum(1)
    loser, decision = ["jay", "wren"][scores.argmax()], {"kind": "concepts", "terms": terms}
    return reply_of("tesnet", decision, values, loser, scores=scores, label=scores.argmax())


def asked(similarity, threshold):
    """One question: a yes is a wren."""
    node = {"id": 0, "prototype": 0, "threshold": threshold, "present": 1, "absent": 2}
    leaves = [{"id": 1, "label": "wren"}, {"id": 2, "label": "jay"}]
    tree, no = {"kind": "tree", "nodes": [node], "leaves": leaves}, int(similarity <= threshold)
    outputs = {"label": no, "leaf": 1 + no, "path": [1 - 2 * no]}
    return reply_of("prototree", tree, [similarity], ["jay", "wren"][no], **outputs)


def numbers_in(text):
    return [Decimal(each) for each in re.findall(r"-?\d+\.\d+", text)]


@given(st.lists(similarities, min_size=24, max_size=24), st.sampled_from([3, None]))
def test_the_numbers_shown_add_up_and_the_bars_follow_each_other(values, most):
    reply = summed(values)
    wording = word(reply, most=most)
    for table, why in (wording.explanation, reply.explanation), (wording.contrast, reply.contrast):
        *terms, score = table.rows + table.totals
        assert sum(Decimal(row.value) for row in terms) == Decimal(score.value)
        assert float(score.value) == pytest.approx(why.score, abs=0.00501)
        for row, match in zip(table.rows, why.evidence[:most], strict=True):
            assert float(row.value) == pytest.approx(match.contribution, abs=0.00501)
        bars = [row.bar for row in terms if row.bar]
        assert [bar.start for bar in bars] == [score.bar.start, *(bar.end for bar in bars[:-1])]
        assert all(0 <= bar.end <= 1 for bar in bars)


def test_a_loser_s_score_is_told_apart_from_the_winner_s():
    narrow = "It scored 0.7701, which is 0.0002 less than the 0.7703 that won."
    assert summed([0.7703, 0.7701]).wording.why_not == narrow
    assert summed([0.5, 0.5]).wording.why_not == "It was a tie, at a score of 0.50."


@given(similarities, st.sampled_from([0.3, 1e-2, 1e-4, 1e-7]), st.sampled_from([-1, 1]))
def test_a_step_s_numbers_bear_out_its_answer(threshold, gap, side):
    [row] = asked(threshold + side * gap, threshold).wording.explanation.rows
    similarity, needed = numbers_in(row.detail)
    assert (similarity - needed) * side > 0
    assert (row.value, "over" in row.detail) == (("yes", True) if side > 0 else ("no", False))
    assert row.note == ("" if gap == 0.3 else "close call")


def test_a_tree_says_which_answer_another_label_needed():
    assert asked(0.7699, 0.77).wording.why_not == (
        "The way to it needs a yes at step 1. The answer was no, in a close call: "
        "similarity 0.7699, under the 0.7700 needed."
    )
    assert asked(0.77, 0.77).wording.explanation.rows[0].detail.endswith("exactly on the line")


def repeated(*thresholds):
    """The same question each time, to which the photo has a similarity of 0.5."""
    [step] = (reply := asked(0.5, 0.4)).explanation.steps
    reply.explanation.steps = [
        step.model_copy(update={"node": node, "threshold": line, "present": line < 0.5})
        for node, line in enumerate(thresholds)
    ]
    return reply


def test_a_repeated_question_says_how_it_differs():
    reply = repeated(0.7, 0.3, 0.51)
    assert [row.remark for row in word(reply).explanation.rows] == [
        "whole photo",
        "whole photo, a second chance at the question of step 1, now asking for less",
        "whole photo, the question of step 2 again, now asking for more",
    ]
    assert summary("wren", reply.explanation.steps) == (
        "wren, because a part of the image looks like patch 0 of wren, though not closely enough "
        "for a stricter question. The tree asked 3 questions, with 1 close call."
    )


def test_an_old_model_keeps_its_summary_and_is_shown_with_a_plain_one():
    reply = asked(0.7699, 0.77)
    assert reply.summary == "jay, because the image has nothing like patch 0 of wren."
    assert reply.wording.summary.startswith("jay, only by elimination")


def test_a_suggested_name_is_marked_and_gives_way_to_a_person_s():
    reply = asked(0.9, 0.5)
    prototype = reply.explanation.steps[0].prototype
    prototype.suggested_name = "red crown"
    assert word(reply).explanation.rows[0].title == '"red crown" (model-written)'
    assert "red crown" not in summary("wren", reply.explanation.steps)
    prototype.name = "cap"
    assert word(reply).explanation.rows[0].title == "cap"


def voted(*votes):
    """Each tree says no, yes, no. Jay lost at the first step."""
    steps = (reply := repeated(0.7, 0.3, 0.6)).explanation.steps
    trees = [Vote(label=label, vote=vote, leaf=3, steps=steps) for label, vote in votes]
    reply.explanation = ForestExplanation(score=0, trees=trees)
    reply.contrast = ForestContrast(label="jay", score=0, steps=steps[:1] * len(trees))
    return reply


def test_a_forest_s_votes_add_up_and_only_its_deciding_steps_stand_out(capsys):
    reply = voted(("wren", 0.504), ("jay", 0.9), ("wren", 0.504))
    table = (wording := word(reply)).explanation
    assert [row.number for row in table.rows if not row.folded] == ["A1", "A2", "B2", "C1", "C2"]
    assert [row.value for row in table.totals] == ["0.90", "1.00"]
    assert wording.why_not.startswith("1 tree led to it, with 0.90 in all, against the 1.00")
    print_reply("photo.jpg", reply, in_full=True)
    printed = capsys.readouterr().out
    assert "Tree B gives 0.90 to jay, after 3 questions" in printed
    assert re.findall(r"^ +([A-C]\d) ", printed, re.MULTILINE) == ["A1", "A2", "B2", "C1", "C2"]


def test_a_large_forest_s_tag_stays_short():
    [place] = word(voted(*[("wren", 1)] * 30)).explanation.places
    assert place.label.startswith("A1, A2, B1 and 57 more")
