"""Counterfactuals for the refused rows of credit, beside NICE."""

from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.measure import Comparison, measure_cpu_seconds
from benchmarks.workloads import load_workload
from xplain_cli.methods.counterfactual.compute import compute
from xplain_cli.methods.counterfactual.options import CounterfactualOptions

COMPARED_ROWS = 40


def compare_with_peers():
    credit = load_workload("credit")
    evaluator = QualityEvaluator(credit)
    refused = np.flatnonzero(~evaluator.is_approved(credit.features))
    originals = credit.features.iloc[refused]
    compared = originals.dropna().head(COMPARED_ROWS)
    peer_rows, peer_seconds = _run_nice(credit, compared, len(refused))
    peer_changes, peer_distance = evaluator.measure_changes(compared, peer_rows)

    xplain_rows, seconds = _run_xplain(credit, refused)
    changes, distance = evaluator.measure_changes(compared, xplain_rows.reindex(compared.index))
    quality, is_valid = evaluator.describe_quality(originals, xplain_rows)
    yield Comparison(
        f"Counterfactuals, credit, {len(refused):,} refused rows",
        seconds,
        "NICE",
        peer_seconds,
        20,
        f"{changes:.2f} columns changed against {peer_changes:.2f}, distance {distance:.3f} "
        f"against {peer_distance:.3f}; {quality}",
        is_valid and changes <= peer_changes and distance <= peer_distance / 2,
    )

    xplain_rows, seconds = _run_xplain(credit, refused, immutable=["Age,Marital"])
    quality, is_valid = evaluator.describe_quality(originals, xplain_rows)
    untouched = not _find_differences(originals.loc[xplain_rows.index], xplain_rows)[
        ["Age", "Marital"]
    ].any(axis=None)
    yield Comparison(
        "The same with Age and Marital immutable",
        seconds,
        "NICE (which has no constraints)",
        peer_seconds,
        None,
        quality,
        is_valid and untouched,
    )


def _run_xplain(credit, refused, **constraints):
    """The answered rows with their best answer applied, and the time for all rows."""
    model, data = credit.prepare_inputs()
    data = replace(data, rows=data.rows.select_rows(refused))
    options = CounterfactualOptions(**constraints)
    rows, seconds = measure_cpu_seconds(lambda: list(compute(model, data, options).rows))
    records = credit.features.to_dict("index")
    changed = {
        row.id: records[row.id] | {name: c.to for name, c in row.counterfactuals[0].changes.items()}
        for row in rows
        if row.counterfactuals
    }
    return pd.DataFrame.from_dict(changed, orient="index"), seconds


def _run_nice(credit, rows, scaled_to):
    """NICE with its defaults. It takes no missing values, so it learns from the complete rows."""
    from nice import NICE

    complete = credit.frame.dropna()
    table, names = complete[rows.columns].to_numpy(dtype=object), rows.columns
    text = [j for j, name in enumerate(names) if rows[name].dtype.kind not in "if"]

    def predict(values):
        return credit.estimator.predict_proba(pd.DataFrame(values, columns=names))

    peer, setup = measure_cpu_seconds(
        lambda: NICE(predict, table, text, y_train=complete.target.values)
    )
    peer_answers, seconds = measure_cpu_seconds(
        lambda: [peer.explain(row[None].copy())[0] for row in rows.to_numpy(dtype=object)]
    )
    answers = pd.DataFrame(peer_answers, columns=names, index=rows.index).infer_objects()
    return answers, setup + seconds * scaled_to / len(rows)


class QualityEvaluator:
    """Measures answers with the saved model and pandas alone."""

    def __init__(self, credit):
        self.estimator, self.real = credit.estimator, credit.features
        numbers = self.real.select_dtypes("number")
        self.ranges = numbers.max() - numbers.min()

    def is_approved(self, rows):
        return self.estimator.predict(rows) == 1

    def measure_changes(self, before, after):
        """The mean number of changed columns, and the mean distance."""
        changed = _find_differences(before, after)
        fractions = (after[self.ranges.index] - before[self.ranges.index]).abs() / self.ranges
        differences = fractions.reindex(columns=changed.columns).fillna(changed.astype(float))
        return changed.sum(axis=1).mean(), differences.sum(axis=1).mean()

    def describe_quality(self, originals, after):
        before, numbers = originals.loc[after.index], self.ranges.index
        pushed = after.copy()
        pushed[numbers] = after[numbers] + 0.1 * (after[numbers] - before[numbers]).fillna(0)
        answered, valid = len(after) / len(originals), self.is_approved(after).mean()
        robust = self.is_approved(pushed).mean()
        now, earlier = self.measure_isolation(after), self.measure_isolation(before)
        text = (
            f"{answered:.1%} answered, {valid:.0%} valid, {robust:.1%} hold 10% further, "
            f"nearest other real row at {now:.3f} against {earlier:.3f} before"
        )
        return text, answered >= 0.99 and valid == 1 and robust >= 0.95 and now <= 1.1 * earlier

    def measure_isolation(self, rows):
        """The mean distance to the nearest real row other than the row's own original."""
        distances = np.zeros((len(rows), len(self.real)))
        for name, real in self.real.items():
            if name in self.ranges:
                differences = np.abs(rows[name].values[:, None] - real.values) / self.ranges[name]
                one_missing = rows[name].isna().values[:, None] != real.isna().values
                distances += np.where(np.isnan(differences), one_missing, differences)
            else:
                categories = pd.Index(real.dropna().unique())
                distances += categories.get_indexer(rows[name])[:, None] != categories.get_indexer(
                    real
                )
        distances[np.arange(len(rows)), rows.index] = np.inf
        return distances.min(axis=1).mean()


def _find_differences(before, after):
    return (before != after) & (before.notna() | after.notna())
