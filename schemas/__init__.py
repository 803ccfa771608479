"""Pydantic models of everything that Protolens stores or sends."""
