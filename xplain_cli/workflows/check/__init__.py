"""The `check` workflow: release rules, their outcomes, and reports for CI."""
