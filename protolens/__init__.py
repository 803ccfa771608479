"""Image classifiers that explain themselves. See docs/python.md."""

from importlib import import_module
from pkgutil import extend_path
from types import ModuleType
from typing import TYPE_CHECKING, Any

# In a clone this folder hides the installed package, which alone holds the subpackages.
__path__ = extend_path(__path__, __name__)

import protolens.runtime  # noqa: F401  It switches usage reports off before other libraries load.
from protolens import runs
from protolens.runs import Bundle, Run, open_run, train

if TYPE_CHECKING:
    from protolens.comparison import compare
    from protolens.evaluation import evaluate
    from protolens.inspection import inspect
    from protolens.models import Model, load
    from protolens.replies import Reply
    from protolens.runs import export
    from protolens.schemas.errors import (
        DamagedImageError,
        EmptyImageError,
        NotAnImageError,
        NotFoundError,
        TooLargeError,
        UserError,
    )

__all__ = [
    "Bundle",
    "DamagedImageError",
    "EmptyImageError",
    "Model",
    "NotAnImageError",
    "NotFoundError",
    "Reply",
    "Run",
    "TooLargeError",
    "UserError",
    "compare",
    "evaluate",
    "export",
    "inspect",
    "load",
    "open_run",
    "train",
]

# These need NumPy or pydantic, so each one's module is imported on first use.
_LAZY = {
    "compare": "comparison",
    "evaluate": "evaluation",
    "inspect": "inspection",
    "Model": "models",
    "load": "models",
    "Reply": "replies",
    **{name: "schemas.errors" for name in __all__ if name.endswith("Error")},
}


class _ExportPackage(ModuleType):
    """`protolens.export` names both a package and a verb, so the package can be called."""

    __call__ = staticmethod(runs.export)


import_module("protolens.export").__class__ = _ExportPackage

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'protolens' has no attribute {name!r}")
        return getattr(import_module(f"protolens.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return __all__
