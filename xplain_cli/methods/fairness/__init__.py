"""Decisions, errors and predictions by group, with the columns behind the gaps."""
