"""Generating Visual Explanations (Hendricks et al., 2016): a sentence for an image and a class."""
