"""The searches against their definitions on the full kernel matrix."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from tests.helpers.workspace import Workspace
from tests.methods.prototypes.factories import fit_dummy_pipeline, make_mixed_frame
from xplain_cli.methods.prototypes import kernel
from xplain_cli.methods.prototypes.compute import compute
from xplain_cli.methods.prototypes.options import PrototypesOptions


def compute_squared_distances(frame):
    numbers = frame[["a", "b"]]
    scores = ((numbers - numbers.mean()) / numbers.std(ddof=0)).fillna(0)
    indicators = pd.get_dummies(frame[["flag", "kind"]].astype(object), dummy_na=True)
    points = np.hstack([scores, numbers.isna(), indicators]).astype(float)
    return cdist(points, points, "sqeuclidean")


def compute_mmd2(matrix, rows):
    return matrix.mean() - 2 * matrix[rows].mean() + matrix[np.ix_(rows, rows)].mean()


@settings(max_examples=12)
@given(
    seed=st.integers(0, 10_000),
    count=st.integers(25, 120),
    witness=st.sampled_from(["signed", "absolute"]),
)
def test_each_greedy_step_is_optimal_on_full_kernel_matrix(tmp_path_factory, seed, count, witness):
    frame = make_mixed_frame(count, seed)
    loaded = Workspace(tmp_path_factory.mktemp("prototypes")).prepare_inputs(
        fit_dummy_pipeline(frame), frame
    )
    result = compute(*loaded, PrototypesOptions(count=6, criticisms=4, witness=witness))
    squared_distances = compute_squared_distances(frame)
    assert result.width == pytest.approx(
        np.sqrt(np.median(squared_distances[squared_distances > 0])) / 2, rel=1e-5
    )
    matrix = np.exp(-squared_distances / (2 * result.width**2))

    prototype_ids = [row.id for row in result.prototypes]
    for step, reported in enumerate(result.sets[0].mmd2_by_count):
        before = prototype_ids[:step]
        best = min(
            compute_mmd2(matrix, [*before, row]) for row in range(count) if row not in before
        )
        assert [reported, compute_mmd2(matrix, prototype_ids[: step + 1])] == pytest.approx(
            [best] * 2, abs=1e-6
        )
    assert result.mmd2 == pytest.approx(compute_mmd2(matrix, prototype_ids), abs=1e-6)
    fractions = np.bincount(squared_distances[prototype_ids].argmin(axis=0)) / count
    assert [row.share for row in result.prototypes] == pytest.approx(fractions)

    witness_values = matrix.mean(axis=0) - matrix[prototype_ids].mean(axis=0)
    scores = np.abs(witness_values) if witness == "absolute" else witness_values

    def compute_objective(rows):
        return scores[rows].sum() + np.linalg.slogdet(matrix[np.ix_(rows, rows)])[1]

    criticism_ids = [row.id for row in result.criticisms]
    fractions = np.bincount(squared_distances[prototype_ids + criticism_ids].argmin(axis=0)) / count
    for step, row in enumerate(result.criticisms):
        candidates = set(range(count)) - {*prototype_ids, *criticism_ids[:step]}
        best = max(compute_objective([*criticism_ids[:step], other]) for other in candidates)
        assert compute_objective(criticism_ids[: step + 1]) == pytest.approx(best, abs=1e-5)
        assert row.witness == pytest.approx(witness_values[row.id], abs=1e-6)
        assert (
            row.nearest_prototype
            == prototype_ids[squared_distances[row.id, prototype_ids].argmin()]
        )
        assert row.distance**2 == pytest.approx(
            squared_distances[row.id, prototype_ids].min(), rel=1e-4
        )
        assert row.share == pytest.approx(fractions[6 + step])


@pytest.mark.parametrize("width", [1.0, 0.002])
def test_tiled_sums_match_full_kernel_matrix(xplain, width):
    frame = make_mixed_frame(1300, 0)
    result = xplain("prototypes", fit_dummy_pipeline(frame), frame, "--width", width, "--jobs", 2)
    matrix = np.exp(-compute_squared_distances(frame) / (2 * width**2))
    prototype_ids = [row["id"] for row in result["prototypes"]]
    assert prototype_ids[0] == matrix.mean(axis=0).argmax()
    assert result["mmd2"] == pytest.approx(compute_mmd2(matrix, prototype_ids), abs=1e-6)


def test_sampled_kernel_means_are_accurate_and_noted(xplain, monkeypatch):
    frame = make_mixed_frame(2500, 1)
    loaded = xplain.prepare_inputs(fit_dummy_pipeline(frame), frame)
    exact = compute(*loaded, PrototypesOptions())
    monkeypatch.setattr(kernel, "MAX_EXACT_ROWS", 1000)
    monkeypatch.setattr(kernel, "KERNEL_SAMPLE_SIZE", 1000)
    result = compute(*loaded, PrototypesOptions())
    matrix = np.exp(-compute_squared_distances(frame) / (2 * result.width**2))
    expected = compute_mmd2(matrix, [row.id for row in result.prototypes])
    assert result.mmd2 == pytest.approx(expected, abs=6e-4)
    assert expected < 1.25 * exact.mmd2
    assert (exact.sets[0].exact, result.sets[0].exact) == (True, False)
    assert "estimated from a sample" in result.notes[0]


def test_memory_is_linear_in_row_count(xplain):
    frame = make_mixed_frame(40_000, 0)
    loaded = xplain.prepare_inputs(fit_dummy_pipeline(frame), frame)
    tracemalloc.start()
    try:
        compute(*loaded, PrototypesOptions())
        assert tracemalloc.get_traced_memory()[1] < 1000 * len(frame)
    finally:
        tracemalloc.stop()
