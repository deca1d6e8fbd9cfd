"""Shapley value algorithms, and selection of the fastest one that a model supports."""
