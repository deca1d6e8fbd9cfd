"""Activation maximization for a filter or a class."""
