"""Nearest background rows with the same outcome and with a different outcome."""
