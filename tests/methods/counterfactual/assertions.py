"""Counterfactual checks that use only pandas and the estimator."""

import pandas as pd


def list_counterfactuals(result):
    return [
        (row, counterfactual) for row in result["rows"] for counterfactual in row["counterfactuals"]
    ]


def build_changed_rows(frame, pairs):
    """Return one row per (result row, changes) pair, indexed by the original row's ID."""
    records = [
        frame.loc[row["id"]].to_dict() | {name: change["to"] for name, change in changes.items()}
        for row, changes in pairs
    ]
    return pd.DataFrame(records, index=[row["id"] for row, _ in pairs])


def apply_counterfactuals(frame, result):
    return build_changed_rows(
        frame,
        [(row, counterfactual["changes"]) for row, counterfactual in list_counterfactuals(result)],
    )


def revert_each_change(frame, result):
    return build_changed_rows(
        frame,
        [
            (
                row,
                {
                    name: change
                    for name, change in counterfactual["changes"].items()
                    if name != reverted_name
                },
            )
            for row, counterfactual in list_counterfactuals(result)
            for reverted_name, reverted_change in counterfactual["changes"].items()
            if not reverted_change.get("required")
        ],
    )


def get_statuses(result):
    return {row["status"] for row in result["rows"]}
