"""Loading PyTorch networks."""
