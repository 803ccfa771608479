"""The kinds of model, and the parts that they share."""
