"""From labelled photos to a run. Only `training.data` can be used without torch."""

import runtime  # noqa: F401  It switches usage reports off before other libraries load.
