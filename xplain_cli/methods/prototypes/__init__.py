"""Prototypes and criticisms of a dataset, by MMD-critic."""
