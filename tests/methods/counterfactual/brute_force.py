"""A table small enough to predict every possible row, and the nearest counterfactuals in it."""

import numpy as np
import pandas as pd

VALUES = {
    "a": np.arange(26),
    "b": np.r_[np.arange(26) / 10, np.nan],
    "term": [12, 24, 48],
    "city": ["Lima", "Oslo", "Pune"],
}
RANGES = {"a": 25, "b": 2.5, "term": 36}
GRID = pd.MultiIndex.from_product(VALUES.values(), names=list(VALUES)).to_frame(index=False)
FRAME = GRID.sample(400, random_state=0).reset_index(drop=True)
SCORE = (
    FRAME.a / 10
    + np.sin(3 * FRAME.b.fillna(1))
    - FRAME.term / 40
    + (FRAME.city == "Lima") * 0.7
    + np.random.default_rng(0).normal(0, 0.3, len(FRAME))
)


def compute_costs(row, immutable=(), only_up=(), ranges=None, steps=None, max_changes=4):
    """Return the cost of changing `row` into each row of GRID, or inf if that is forbidden."""
    costs, change_counts = np.zeros(len(GRID)), np.zeros(len(GRID))
    for name, old in row.items():
        new = GRID[name].to_numpy()
        is_changed = ~pd.isna(new) if pd.isna(old) else new != old
        is_forbidden = pd.isna(new) | (name in immutable)
        sizes = np.abs(new - old) / RANGES[name] if name in RANGES and pd.notna(old) else 1
        if name in only_up:
            is_forbidden |= ~(new > old)
        if name in (steps or {}):
            is_forbidden |= (new - old) % steps[name] != 0
        costs += np.where(is_changed, np.where(is_forbidden, np.inf, 0.25 + sizes), 0)
        change_counts += is_changed
        if name in (ranges or {}):
            costs[(new < ranges[name][0]) | (new > ranges[name][1])] = np.inf
    return np.where(change_counts <= max_changes, costs, np.inf)


def to_flags(immutable=(), only_up=(), ranges=None, steps=None, max_changes=4):
    """Return the command-line form of the constraints that `compute_costs` takes."""
    return [
        f"--max-changes={max_changes}",
        *(f"--immutable={name}" for name in immutable),
        *(f"--only-up={name}" for name in only_up),
        *(f"--range={name}={low}:{high}" for name, (low, high) in (ranges or {}).items()),
        *(f"--step={name}={step}" for name, step in (steps or {}).items()),
    ]


def apply_changes(row, counterfactual):
    return row.to_dict() | {name: c["to"] for name, c in counterfactual["changes"].items()}


def mark_grid_rows(values):
    """Return a mask of the rows of GRID that have all of `values`, a mapping by column."""
    return np.all(
        [GRID[name].isna() if pd.isna(v) else GRID[name] == v for name, v in values.items()], axis=0
    )


def compute_valid_range(is_reached, changed_row, name, low=-np.inf, high=np.inf):
    """Return the ends of the run of values of `name`, around the new one, that reach the goal."""
    others = {key: value for key, value in changed_row.items() if key != name}
    is_selected = mark_grid_rows(others) & GRID[name].between(low, high)
    values, fails = GRID[name][is_selected], ~is_reached[is_selected]
    runs = np.cumsum(fails)
    run = values[(runs == runs[values == changed_row[name]][0]) & ~fails]
    return [run.min(), run.max()]
