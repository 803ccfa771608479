"""OpenVINO, imported without the usage report that its model converter sends.

Protolens does not use the converter, so it is loaded only when someone else asks for it.
"""

import sys
from importlib import import_module
from typing import Any

_CONVERTER = "openvino.tools.ovc"


def _load_on_use(name: str) -> Any:
    if name != "convert_model":
        raise AttributeError(f"module 'openvino' has no attribute {name!r}")
    return import_module(_CONVERTER).convert_model


sys.modules.setdefault(_CONVERTER, None)  # type: ignore[arg-type]
try:
    import openvino
finally:
    if sys.modules[_CONVERTER] is None:
        del sys.modules[_CONVERTER]
vars(openvino).setdefault("__getattr__", _load_on_use)
