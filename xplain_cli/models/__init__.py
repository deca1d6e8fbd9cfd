"""In-memory models: prediction, output descriptions, capabilities and library adapters."""
