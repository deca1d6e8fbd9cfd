"""`--engine shap` on a CatBoost model."""

import numpy as np
from catboost import CatBoostRegressor

from tests.shapley.factories import compute_brute_force_values, get_row_field, make_gaussian_frame


def test_background_is_not_subsampled(xplain):
    frame = (make_gaussian_frame(150, 3) * 2).round()
    model = CatBoostRegressor(5, depth=3, verbose=0, allow_writing_files=False, thread_count=1)
    model.fit(frame, frame.x0 * frame.x1 + 50)
    result = xplain("shap", model, frame[:1], "--background", frame, "--engine", "shap")
    assert (result["background_rows"], result["exact"]) == (150, False)
    expected = compute_brute_force_values(model.predict, frame.iloc[0], frame)
    np.testing.assert_allclose(get_row_field(result, "values")[0], expected, atol=1e-5)
