"""Simulations of `evaluate`'s statistics: `python -m benchmarks.interval_coverage [TRIALS]`.

It prints how often each 95% interval covers the value on a large population, and how often the
slice search reports a slice of pure noise or finds a planted one.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.linear_model import LinearRegression, LogisticRegression

from xplain_cli.api.request import CommonOptions
from xplain_cli.data.column_values import ColumnValues
from xplain_cli.data.columns import Column
from xplain_cli.io.models.loading import load_model
from xplain_cli.io.resolution.preparation import prepare_inputs
from xplain_cli.io.tables.loading import read_tables
from xplain_cli.methods.evaluate.slices import RowLosses, find_error_slices
from xplain_cli.metrics.calibration import calibrate_scored_rows
from xplain_cli.metrics.defaults import list_default_metric_names
from xplain_cli.metrics.estimates import measure_metric, to_estimate
from xplain_cli.metrics.scored_rows import score_rows
from xplain_cli.models.output_selection import select_outputs

TASKS = {"binary": 2, "multi-class": 3, "regression": None}


def make_population(task, is_weighted, row_count=100_000):
    """Return the ScoredRows of a model that was fitted on 300 rows, and of one fitted on 40."""
    generator, class_count = np.random.default_rng(0), TASKS[task]
    features = pd.DataFrame(generator.normal(size=(row_count, 3)), columns=list("abc"))
    if class_count:
        margins = features.to_numpy()[:, :class_count] - 0.7 * np.arange(class_count)
        cumulative = softmax(margins, axis=1).cumsum(axis=1)
        labels = (generator.random((row_count, 1)) > cumulative).sum(axis=1)
    else:
        labels = features.a - features.b + generator.standard_t(8, row_count)
    frame = features.assign(y=labels, w=generator.uniform(0.2, 2, row_count))
    options = CommonOptions(target="y", weight="w" if is_weighted else None)
    tables, populations = read_tables(frame, options), []
    for count in (300, 40):
        estimator = LogisticRegression() if class_count else LinearRegression()
        loaded = load_model(estimator.fit(features[:count], labels[:count]), options)
        model, data = prepare_inputs(loaded, tables, options, options)
        populations.append(score_rows(model, data.rows, select_outputs(model, None)))
    return populations


def compute_estimates(new, old):
    estimates = {}
    for name in list_default_metric_names(new):
        measurement = measure_metric(name, new)
        estimates[name] = to_estimate(measurement)
        difference = measurement.subtract_paired(measure_metric(name, old))
        estimates[f"{name} difference"] = to_estimate(difference)
    if calibration := calibrate_scored_rows(old):
        estimates["calibration error"] = calibration.error
    return estimates


def measure_coverage(populations, sample_size, trial_count):
    """Return, by statistic, the fraction of the samples whose interval covers the true value."""
    generator, truth = np.random.default_rng(1), compute_estimates(*populations)
    coverage = dict.fromkeys(truth, 0.0)
    for _ in range(trial_count):
        indices = generator.integers(len(populations[0]), size=sample_size)
        for name, estimate in compute_estimates(
            *(p.select_rows(indices) for p in populations)
        ).items():
            coverage[name] += (estimate.low <= truth[name].value <= estimate.high) / trial_count
    return coverage


def simulate_slice_search(seed, row_count, factor, has_baseline=False):
    """Return the slices of squared errors that are `factor` times as high where x0 > 0.5 > x1."""
    generator = np.random.default_rng(seed)
    features = generator.normal(size=(8, row_count))
    columns = [ColumnValues(Column(f"x{j}", j), values) for j, values in enumerate(features)]
    errors, baseline_errors = generator.normal(size=(2, row_count))
    is_planted = (features[0] > 0.5) & (features[1] < 0.5)
    row_losses = RowLosses(np.where(is_planted, factor, 1) * errors**2, None, None)
    if has_baseline:
        row_losses = replace(
            row_losses, baseline_losses=(0.8 * errors + 0.6 * baseline_errors) ** 2
        )
    return find_error_slices(columns, row_losses, 6, seed)


def main(trial_count):
    print("| Task | Rows | Lowest coverage | Mean | Highest |\n|---|---|---|---|---|")
    for task in TASKS:
        for is_weighted, sample_size in ((False, 200), (True, 1000)):
            coverage = measure_coverage(
                make_population(task, is_weighted), sample_size, trial_count
            )
            lowest, highest = (select(coverage, key=coverage.get) for select in (min, max))
            print(
                f"| {task}{', weighted' * is_weighted} | {sample_size} "
                f"| {coverage[lowest]:.1%} ({lowest}) | {np.mean([*coverage.values()]):.1%} "
                f"| {coverage[highest]:.1%} ({highest}) |",
                flush=True,
            )
    for has_baseline in (False, True):
        noise, planted = (
            [
                simulate_slice_search(seed, 2000, factor, has_baseline)
                for seed in range(trial_count // 4)
            ]
            for factor in (1, 4)
        )
        is_found = [bool(found) and found[0].features == ["x0", "x1"] for found in planted]
        print(
            f"Slices{' against a baseline' * has_baseline}: reported for "
            f"{np.mean([bool(found) for found in noise]):.1%} of the noise tables; the planted one "
            f"came first for {np.mean(is_found):.1%}, among {np.mean([*map(len, planted)]):.2f}."
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
