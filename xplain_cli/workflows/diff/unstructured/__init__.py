"""Comparing models of images or text, which have no columns to attribute a change to."""
