"""From labelled photos to a run. Only `training.data` can be used without torch."""

import os

import protolens.runtime  # noqa: F401  It switches usage reports off before other libraries load.

# torch's threads spin while they wait, which makes training five times slower on shared cores.
os.environ.setdefault("GOMP_SPINCOUNT", "5000")
