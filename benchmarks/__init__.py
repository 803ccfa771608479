"""Measurements behind the figures in the docs. Run each as `python -m benchmarks.NAME`."""

import protolens.runtime  # noqa: F401  It switches usage reports off, for child processes too.
