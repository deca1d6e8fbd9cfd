"""SHAP values of the words of a text column."""
