"""Metrics of predictions against labels, and the labels in the form that they take."""
