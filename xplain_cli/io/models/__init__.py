"""Loading a model from a file of any supported format, or from memory."""
