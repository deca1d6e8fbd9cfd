"""In-memory data: columns, datasets, feature groups and row selection."""
