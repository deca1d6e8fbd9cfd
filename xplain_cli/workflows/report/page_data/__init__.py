"""The JSON that the page's script reads. It is stored by field, with one entry per table row."""
