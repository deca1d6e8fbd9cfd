"""Category texts that pandas reinterprets, and a check of a model that is trained on them."""

import numpy as np
import pandas as pd

WITH_MISSING, BOOLEANS, ZIP_CODES = (
    ["a", "b", ""],
    ["TRUE", "FALSE", ""],
    ["02134", "10001", "94105"],
)


def assert_predictions_match_training(xplain, make_model, texts, trained_as):
    generator = np.random.default_rng(0)
    codes = generator.integers(3, size=120)
    table = pd.DataFrame({"x": generator.normal(size=120).round(2), "c": np.array(texts)[codes]})
    frame = table if trained_as == "written" else pd.read_csv(xplain.save_input(table))
    frame = frame.assign(c=list(map(str, frame["c"]))) if trained_as == "text" else frame
    estimator = make_model().fit(frame, 10.0 * codes + frame["x"])
    model, data = xplain.prepare_inputs(estimator, table)
    np.testing.assert_allclose(
        model.predict(data.rows.feature_matrix)[:, 0], estimator.predict(frame)
    )
    assert data.warnings == []
