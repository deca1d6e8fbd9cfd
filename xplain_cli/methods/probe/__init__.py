"""Linear probes of a network's layers."""
