"""The `diff` workflow, which compares two models or SHAP results."""
