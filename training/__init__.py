"""From labelled photos to a run."""

import os

# torch's threads spin while they wait, which makes training five times slower on shared cores.
os.environ.setdefault("GOMP_SPINCOUNT", "5000")
