"""`serve --keep`: the photos that went to review, and the labels that people gave them."""
