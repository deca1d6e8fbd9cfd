"""How good a model is on labeled rows, where it fails, and which columns cause its loss."""
