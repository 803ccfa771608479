"""The model report, attribution methods, concept probes and explanation metrics."""
