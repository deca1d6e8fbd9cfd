"""A model's structure and, for a linear model or a single tree, its parameters."""
