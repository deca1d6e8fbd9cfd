"""Anchors on flights, beside the anchor-exp package."""

from dataclasses import replace

import numpy as np
from anchor.anchor_tabular import AnchorTabularExplainer

from benchmarks.measure import Comparison, measure_cpu_seconds
from benchmarks.workloads import load_workload
from xplain_cli.methods.anchors.compute import compute
from xplain_cli.methods.anchors.options import AnchorsOptions

ROWS, PEER_ROWS, REFERENCE_SAMPLES = 5_000, 20, 4_000
MIN_PRECISION = 0.95


def compare_with_peers():
    flights = load_workload("flights")
    # anchor-exp takes no missing values.
    complete = flights.features.dropna()
    _run_xplain(flights, complete, 1)  # compiles the kernel
    rows, seconds = _run_xplain(flights, complete, ROWS)
    peer_rules, setup_seconds, peer_seconds = _run_peer(flights.estimator, complete)
    rules = [
        {
            c.feature: (_get_bound(c.low, -np.inf), _get_bound(c.high, np.inf))
            for c in row.conditions
        }
        for row in rows[:PEER_ROWS]
    ]
    actual, peer = (
        _measure_rules(flights.estimator, complete, each) for each in (rules, peer_rules)
    )
    yield Comparison(
        f"Anchors, flights, {ROWS:,} rows",
        seconds,
        "anchor-exp",
        setup_seconds + peer_seconds * ROWS / PEER_ROWS,
        50,
        "coverage {:.2f}, and {:.0%} of rules truly reach the precision; ".format(*actual)
        + "anchor-exp {:.2f} and {:.0%}".format(*peer),
        bool((actual >= peer).all()),
    )


def _get_bound(bound, default):
    return bound if isinstance(bound, int | float) else default


def _run_xplain(flights, complete, count):
    model, data = flights.prepare_inputs()
    background = data.background.select_rows(complete.index.to_numpy())
    data = replace(data, rows=background.select_rows(slice(count)), background=background)
    options = AnchorsOptions(min_precision=MIN_PRECISION)
    return measure_cpu_seconds(lambda: list(compute(model, data, options).rows))


def _run_peer(estimator, frame):
    """Return each row's bounds by column, the seconds of the set-up, and those of the rows."""
    np.random.seed(0)
    table = frame.to_numpy(float)
    explainer, setup_seconds = measure_cpu_seconds(
        lambda: AnchorTabularExplainer(["on time", "late"], list(frame), table)
    )
    # The names in an explanation are rounded, so the bounds are read from the discretizer.
    add_names, rules = explainer.add_names_to_exp, []

    def record_bounds(row, explanation, mapping):
        rules.append({})
        for j, operator, index in map(mapping.get, explanation["feature"]):
            low, high = rules[-1].get(frame.columns[j], (-np.inf, np.inf))
            edge = explainer.disc.maxs[j][index]
            bounds = (low, min(high, edge)) if operator == "leq" else (max(low, edge), high)
            rules[-1][frame.columns[j]] = bounds
        add_names(row, explanation, mapping)

    explainer.add_names_to_exp = record_bounds
    _, seconds = measure_cpu_seconds(
        lambda: [
            explainer.explain_instance(row, estimator.predict, threshold=MIN_PRECISION).names()
            for row in table[:PEER_ROWS]
        ]
    )
    return rules, setup_seconds, seconds


def _measure_rules(estimator, frame, rules):
    """Return the mean coverage of the rules, and the share whose true precision is enough."""
    generator, measures = np.random.default_rng(0), []
    for rule, decision in zip(rules, estimator.predict(frame[: len(rules)]), strict=True):
        sample = frame.sample(REFERENCE_SAMPLES, random_state=generator)
        is_covered = np.ones(len(frame), bool)
        for name, (low, high) in rule.items():
            passes = frame[name].between(low, high, "right")
            replacements = generator.choice(frame[name][passes], len(sample))
            sample[name] = np.where(passes[sample.index], sample[name], replacements)
            is_covered &= passes.to_numpy()
        precision = np.mean(estimator.predict(sample) == decision)
        measures.append((is_covered.mean(), precision >= MIN_PRECISION))
    return np.mean(measures, axis=0)
