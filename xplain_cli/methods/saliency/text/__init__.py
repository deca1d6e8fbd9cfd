"""Which tokens of a text a transformer responds to."""
