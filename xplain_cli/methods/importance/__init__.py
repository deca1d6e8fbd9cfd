"""Global feature importance: by permutation, by mean |SHAP|, or from the model's library."""
