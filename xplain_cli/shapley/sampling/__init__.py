"""Sampled Shapley values with standard errors."""
