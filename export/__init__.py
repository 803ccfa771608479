"""From a run to a verified bundle. Only `export.precision` can be used without torch."""

import protolens.runtime  # noqa: F401  It switches usage reports off before other libraries load.
