"""Tree SHAP beside Woodelf, XGBoost, shapiq and shap."""

import copy
import time
from dataclasses import replace

import numpy as np

from benchmarks.measure import Comparison, measure_cpu_seconds
from benchmarks.workloads import load_workload
from xplain_cli.shapley.dispatch import select_explainer
from xplain_cli.shapley.explainer import ShapleyConfig


def compare_with_peers():
    flights, wide, diamonds = map(load_workload, ("flights", "wide", "diamonds"))
    yield _compare_with_woodelf("Tree SHAP, flights", flights, 20)
    yield _compare_with_xgboost(flights)
    yield _compare_with_woodelf("Tree SHAP, wide", wide, 8, trees=40)
    yield _compare_with_shapiq(diamonds)
    yield _compare_with_woodelf("Tree SHAP, diamonds, all rows", diamonds, 40, trees=2)
    yield _compare_with_woodelf(
        "Tree SHAP, flights, every row as background", flights, 10, marginal=True
    )
    yield _compare_with_shap(diamonds)
    yield _compare_with_woodelf(
        "SHAP interactions, flights, 20,000 rows", flights, 10, 20_000, pairs=True
    )


def _run_xplain(load, rows=None, background=None, pairs=False):
    """The values, and the CPU time from an unread model to all of them.

    xplain also runs the model's own predict on every row, as a check and for its results. The
    peers do not, so that is done beforehand here. The whole-command benchmark includes it.
    The library's margin, which xplain needs only for saturated probabilities, is timed.
    """

    def measure_rows(count):
        model, data = load()
        data = replace(data, background=data.background.select_rows(slice(background)))
        data = replace(data, rows=data.rows.select_rows(slice(count)))
        outputs, feature_matrix = [len(model.labels) - 1], data.rows.feature_matrix
        config = ShapleyConfig(outputs=outputs, use_background=bool(background), interactions=pairs)
        predictions = model.predict(feature_matrix)
        assert model.prediction_scale >= 0  # cached now, since `predict` is replaced below

        def explain_rows():
            explainer = select_explainer(model, data, config)
            for start in range(0, len(feature_matrix), explainer.rows_per_chunk):
                row_slice = slice(start, start + explainer.rows_per_chunk)
                model.predict = lambda _, row_slice=row_slice: predictions[row_slice]
                attribution = explainer.explain(feature_matrix[row_slice])
                yield (attribution.interactions if pairs else attribution.values)[:, 0]

        return measure_cpu_seconds(lambda: np.concatenate(list(explain_rows())))

    measure_rows(min(rows or 600, 600))  # compiles
    values, seconds = measure_rows(rows)
    # Many rows take other kernels, whose compiling would show in a short job.
    return measure_rows(rows) if seconds < 10 else (values, seconds)


def _make_comparison(job, xplain_seconds, peer_name, peer_seconds, target, values, reference):
    difference = np.abs(values - reference).max() / np.abs(reference).max()
    agreement = f"differ by {difference:.0e} of the largest value"
    return Comparison(
        job, xplain_seconds, peer_name, peer_seconds, target, agreement, difference < 1e-4
    )


def _truncate_trees(workload, count):
    """The workload with a model of its first trees only, and their fraction of all trees."""
    model, truncated = workload.estimator, copy.copy(workload)
    if hasattr(model, "booster_"):
        text = model.booster_.model_to_string(num_iteration=count)
        truncated.estimator = type(model.booster_)(model_str=text)
    else:
        truncated.estimator = copy.copy(model)
        truncated.estimator.estimators_ = model.estimators_[:count]
        truncated.estimator.n_estimators = count
    return truncated, count / model.n_estimators


def _compare_with_woodelf(
    job, workload, target, rows=None, trees=None, marginal=False, pairs=False
):
    """Woodelf works tree by tree, so on slow jobs it runs on the first `trees` and is scaled."""
    from woodelf import WoodelfExplainer

    background = len(workload.frame) if marginal else None
    values, xplain_seconds = _run_xplain(workload.prepare_inputs, rows, background, pairs)
    fraction, features = 1, workload.features[:rows]
    if hasattr(workload.estimator, "estimators_"):
        features = _round_to_float32(features)
    if trees:
        workload, fraction = _truncate_trees(workload, trees)
        values, _ = _run_xplain(workload.prepare_inputs, rows)

    def run_peer():
        explainer = WoodelfExplainer(workload.estimator, workload.features if marginal else None)
        method = explainer.shap_interaction_values if pairs else explainer.shap_values
        return method(features, verbose=False)

    reference, peer_seconds = measure_cpu_seconds(run_peer)
    return _make_comparison(
        job, xplain_seconds, "Woodelf", peer_seconds / fraction, target, values, reference
    )


def _round_to_float32(features):
    """scikit-learn rounds inputs to float32. Woodelf and shapiq do not, and take wrong branches."""
    return features.astype(np.float32).astype(float)


def _extrapolate_per_row(build_explainer, explain_rows, rows, measured_rows):
    """A peer's values on `measured_rows` rows, and its setup time plus its time for `rows`."""
    explainer, setup_seconds = measure_cpu_seconds(build_explainer)
    explain_rows(explainer, 1)
    started = time.process_time()
    answers = explain_rows(explainer, measured_rows)
    return answers, setup_seconds + (time.process_time() - started) * rows / measured_rows


def _compare_with_xgboost(workload):
    import xgboost

    values, xplain_seconds = _run_xplain(workload.prepare_inputs)

    def explain_rows(booster, count):
        matrix = xgboost.DMatrix(workload.features[:count], nthread=1)
        return booster.predict(matrix, pred_contribs=True)[:, :-1]  # without the base value

    def build_booster():
        booster = workload.estimator.get_booster().copy()
        booster.set_param("nthread", 1)
        return booster

    reference, peer_seconds = _extrapolate_per_row(
        build_booster, explain_rows, len(values), measured_rows=4000
    )
    job, peer_name = "Tree SHAP, flights", "XGBoost pred_contribs"
    return _make_comparison(
        job, xplain_seconds, peer_name, peer_seconds, None, values[: len(reference)], reference
    )


def _compare_with_shapiq(workload):
    import shapiq

    values, xplain_seconds = _run_xplain(workload.prepare_inputs, 500)
    rows = _round_to_float32(workload.features).to_numpy()

    def explain_rows(explainer, count):
        return np.array([explainer.explain(row).get_n_order_values(1) for row in rows[:count]])

    def build_explainer():
        return shapiq.TreeExplainer(workload.estimator, index="SV", max_order=1)

    reference, peer_seconds = _extrapolate_per_row(
        build_explainer, explain_rows, 500, measured_rows=40
    )
    job = "Tree SHAP, diamonds, 500 rows"
    return _make_comparison(job, xplain_seconds, "shapiq", peer_seconds, 20, values[:40], reference)


def _compare_with_shap(workload):
    import shap

    values, xplain_seconds = _run_xplain(workload.prepare_inputs, background=100)
    features = workload.features

    def explain_rows(explainer, count):
        return explainer.shap_values(features[:count], check_additivity=False)

    def build_explainer():
        return shap.TreeExplainer(workload.estimator, features[:100])

    peer_values, peer_seconds = _extrapolate_per_row(
        build_explainer, explain_rows, len(features), measured_rows=40
    )
    # shap rounds thresholds to float32 in this mode, so the oracle is brute force over predict.
    exact = np.array(
        [
            _compute_brute_force_values(workload.estimator, features[:100], features.iloc[i])
            for i in range(3)
        ]
    )
    comparison = _make_comparison(
        "Tree SHAP, diamonds, 100 background rows",
        xplain_seconds,
        "shap",
        peer_seconds,
        5,
        values[:3],
        exact,
    )
    peer_error = np.abs(peer_values[:3] - exact).max() / np.abs(exact).max()
    comparison.agreement = (
        f"xplain and brute force {comparison.agreement}; shap by {peer_error:.0e}"
    )
    return comparison


def _compute_brute_force_values(model, background, row):
    from tests.helpers.oracles import build_marginal_game, compute_shapley_values

    return compute_shapley_values(build_marginal_game(model.predict, row, background))
