"""Prototypes and criticisms on flights, beside mmd-critic, which needs about 4 GB for them."""

import tracemalloc
from dataclasses import replace

import numpy as np
from mmd_critic import MMDCritic
from mmd_critic.kernels import RBFKernel

from benchmarks.measure import Comparison, measure_cpu_seconds
from benchmarks.workloads import load_workload
from xplain_cli.methods.prototypes.compute import compute
from xplain_cli.methods.prototypes.options import PrototypesOptions

ROWS = 15_000
MAX_BYTES = 0.5e9
# The paper's witness, as the peer has it.
OPTIONS = PrototypesOptions(count=10, criticisms=5, witness="absolute")


def compare_with_peers():
    model, data = load_workload("flights").prepare_inputs()
    rows = data.rows.select_rows(slice(ROWS))
    data = replace(data, rows=rows, background=rows)
    compute(model, data, OPTIONS)  # imports
    result, seconds = measure_cpu_seconds(lambda: compute(model, data, OPTIONS))
    tracemalloc.start()
    compute(model, data, OPTIONS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    (prototypes, criticisms), peer_seconds = measure_cpu_seconds(
        lambda: _run_mmd_critic(rows.feature_matrix, result.width)
    )
    same = sum(row.id == id_ for row, id_ in zip(result.prototypes, prototypes, strict=True))
    # Later criticisms differ: the peer's log-determinant term is constant, so it spreads none out.
    same_first = result.criticisms[0].id == criticisms[0]
    yield Comparison(
        f"10 prototypes and 5 criticisms, flights, {ROWS:,} rows",
        seconds,
        "mmd-critic",
        peer_seconds,
        10,
        f"{same} of 10 prototypes equal, first criticism {'equal' if same_first else 'different'}; "
        f"{peak / 1e6:.0f} MB of working memory",
        same == 10 and same_first and peak < MAX_BYTES,
    )


def _run_mmd_critic(feature_matrix, width):
    scores = np.nan_to_num(
        (feature_matrix - np.nanmean(feature_matrix, axis=0)) / np.nanstd(feature_matrix, axis=0)
    )
    missing = np.isnan(feature_matrix)
    points = np.hstack([scores, missing[:, missing.any(axis=0)]])
    critic = MMDCritic(points, RBFKernel(width), labels=np.arange(len(points)))
    prototype_points, prototypes = critic.select_prototypes(OPTIONS.count)
    return prototypes, critic.select_criticisms(OPTIONS.criticisms, prototype_points)[1]
