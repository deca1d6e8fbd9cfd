"""Global surrogates: interpretable models fitted to a model's predictions."""
