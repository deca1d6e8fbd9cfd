"""LIME on the words of a text column."""
