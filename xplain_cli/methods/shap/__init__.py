"""The `shap` command: Shapley values of each row."""
