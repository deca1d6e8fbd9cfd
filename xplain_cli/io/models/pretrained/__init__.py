"""Hugging Face and timm models: a model directory, `hf://NAME`, or a pipeline in memory."""
