"""The attribution methods' names, which the command can list without loading torch."""

from typing import Final

METHOD_NAMES: Final = (
    *("prototype", "random"),
    *("occlusion", "lime", "shap", "cxplain", "meaningful-perturbation", "ssr", "sdr", "fido"),
    *("fgvis", "anchors"),
    *("saliency", "deconvnet", "guided-backprop", "smoothgrad"),
    *("lrp", "deeplift", "cam"),
)
