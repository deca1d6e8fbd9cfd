"""Weighted rows against repeated rows and the full kernel matrix."""

import numpy as np
import pytest

from tests.methods.prototypes.factories import fit_dummy_pipeline, make_mixed_frame
from xplain_cli.methods.prototypes import kernel


@pytest.fixture
def frame():
    rows = make_mixed_frame(600, seed=3)
    return rows.assign(key=rows.index, w=(rows.a > 2) * 5 + rows.index % 3)


def find_prototypes(xplain, frame, *flags):
    model = fit_dummy_pipeline(frame.drop(columns=["key", "w"]))
    return xplain("prototypes", model, frame, "--id", "key", "--width", 1.2, *flags)


def test_integer_weights_match_repeated_rows(xplain, frame):
    expected = find_prototypes(xplain, frame.loc[frame.index.repeat(frame.w)])
    actual = find_prototypes(xplain, frame, "--weight", "w")
    assert actual["mmd2"] == pytest.approx(expected["mmd2"], abs=1e-6)
    for kind in ("prototypes", "criticisms"):
        assert [row["id"] for row in actual[kind]] == [row["id"] for row in expected[kind]]
        fractions = [row["share"] for row in expected[kind]]
        assert [row["share"] for row in actual[kind]] == pytest.approx(fractions)


def test_sampled_kernel_means_approach_exact_weighted_means(xplain, frame, monkeypatch):
    expected = find_prototypes(xplain, frame, "--weight", "w")
    monkeypatch.setattr(kernel, "MAX_EXACT_ROWS", 100)
    monkeypatch.setattr(kernel, "KERNEL_SAMPLE_SIZE", 400)
    actual = find_prototypes(xplain, frame, "--weight", "w")
    assert not actual["sets"][0]["exact"]
    assert actual["mmd2"] == pytest.approx(expected["mmd2"], rel=0.25)
    assert np.all(frame.w[[int(row["id"]) for row in actual["prototypes"]]] > 0)
