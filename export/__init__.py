"""From a run to a verified bundle. Only `export.precision` can be used without torch."""
