"""A network's layers and their activations."""
