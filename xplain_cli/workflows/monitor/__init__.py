"""`monitor`: measure periods against a reference, keep them in a history, and raise alerts.

`compute` measures each period, using `reference`, `impact`, `attribution` and `performance`.
`history` stores the measures, and `timeline` and `alerts` evaluate all of them by the run's limits.
"""
