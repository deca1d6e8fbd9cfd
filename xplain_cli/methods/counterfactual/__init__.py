"""Counterfactual explanations: the smallest plausible change that gives a row another outcome."""
