"""The `report` command: every applicable method, and one HTML page with their findings."""
