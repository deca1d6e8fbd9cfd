"""Shapley values of the pixels or patches of images."""
