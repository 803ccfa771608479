"""The one wording of a reply's reasons."""

import re
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from protolens.runtime.explain import Explainer
from protolens.runtime.explain.kinds import word
from protolens.schemas.reasoning import Reasoning
from protolens.schemas.reply import ModelRef, Options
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
        "The way to it needs a yes to question 1. The answer was no, in a close call: "
        "similarity 0.7699, under the 0.7700 needed."
    )
    assert asked(0.77, 0.77).wording.explanation.rows[0].detail.endswith("exactly on the line")
