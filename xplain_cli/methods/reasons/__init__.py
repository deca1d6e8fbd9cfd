"""The `reasons` command: the features that count against each refused or flagged row."""
