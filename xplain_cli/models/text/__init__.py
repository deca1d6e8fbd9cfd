"""Models of text: pipelines that take a list of strings, and transformers with their tokenizer."""
