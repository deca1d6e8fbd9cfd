"""The default limit that `monitor` and `diff` share. `--help` imports this module."""

DEFAULT_FALSE_ALARM_RATE = 0.002
"""The probability of reporting any change between two samples of one population."""
