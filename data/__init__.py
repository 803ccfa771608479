"""Finding, checking and splitting labelled photos, without torch."""
