"""Fitting: the optimisation loop, its batches, its devices and its validation."""
