"""The BentoML service. It never imports torch."""

import protolens.runtime  # noqa: F401  It switches usage reports off before BentoML loads.
