"""What training would use, found without torch."""

from pathlib import Path

from protolens.data.listing import list_photos
from protolens.data.manifest import build_manifest
from protolens.data.summary import summary_of
from protolens.runs import Place
from protolens.schemas.inspection import Inspection


def inspect(data: Place, group: str | None = None) -> Inspection:
    """How `data` is read: the classes, the splits, the groups and every file left out.

    `group` is a regular expression. Photos in whose paths it finds the same text are related.
    """
    return summary_of(build_manifest(list_photos(Path(data)), group))
