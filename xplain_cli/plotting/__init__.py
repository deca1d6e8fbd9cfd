"""The matplotlib code that several methods share."""
