"""Writing and reading result files."""
