"""Correcting a trained model: names for its prototypes, and bans of the bad ones."""
