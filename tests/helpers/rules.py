"""An independent interpreter for the rules in results."""

import numpy as np
import pandas as pd


def apply_rule(rule, rows):
    """Apply a rule of the JSON to a frame, as a user would."""
    mask = pd.Series(True, rows.index)
    for condition in rule["conditions"]:
        values = rows[condition["feature"]]
        passes = values.isin(condition.get("levels", []))
        for part in condition.get("ranges", []):
            low = -np.inf if part["above"] is None else part["above"]
            high = np.inf if part["at_most"] is None else part["at_most"]
            passes |= (values > low) & (values <= high)
        mask &= passes | (values.isna() & condition["missing"])
    return mask.to_numpy()
