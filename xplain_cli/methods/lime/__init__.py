"""LIME: a local linear model for each row, image or text."""
