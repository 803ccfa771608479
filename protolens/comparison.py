"""Whether a new bundle is better than an old one."""

from pathlib import Path

from protolens.evaluation import AnyModel, exam_for, runtime_of
from protolens.runs import Place
from protolens.runtime.comparison import compare_models
from protolens.schemas.comparison import Comparison


def compare(old: AnyModel, new: AnyModel, data: Place, *, must_improve: bool = False) -> Comparison:
    """Test two models, or bundles, on the photos that `evaluate` would score for both.

    The result has `passed` unless the new one is clearly worse, overall or on a class. With
    `must_improve` it must also be clearly better overall.
    """
    before, after = runtime_of(old), runtime_of(new)
    return compare_models(before, after, exam_for([before, after], Path(data)), must_improve)
