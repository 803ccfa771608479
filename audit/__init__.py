"""The model report, attribution methods, concept probes and explanation metrics."""

import protolens.runtime  # noqa: F401  It switches usage reports off before other libraries load.
