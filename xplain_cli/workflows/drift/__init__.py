"""Changes in one column's distribution, which `monitor` and `diff` both report."""
