"""Distances, neighbors, association and weighted statistics."""
