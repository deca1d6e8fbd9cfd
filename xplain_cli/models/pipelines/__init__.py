"""Decomposing pipelines, and tracing columns through their steps."""
