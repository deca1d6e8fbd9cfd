"""A check that the Python API leaves an estimator unchanged, and the rows for it."""

import io
import pickle

import numpy as np
import pandas as pd

import xplain_cli

RNG = np.random.default_rng(0)
FRAME, OTHER_FRAME = (pd.DataFrame(RNG.normal(size=(40, 3)), columns=[*"abc"]) for _ in range(2))
LABELS, OTHER_LABELS = (FRAME.a > 0).astype(int), (OTHER_FRAME.b > 0).astype(int)


def serialize_estimator(estimator):
    """Pickle without the memo, which depends on the identity of strings and not on the state."""
    pickler = pickle.Pickler(buffer := io.BytesIO())
    pickler.fast = True
    pickler.dump(estimator)
    return buffer.getvalue()


def assert_estimator_is_unmodified(make_estimator):
    estimator, reference = (make_estimator().fit(FRAME, LABELS) for _ in range(2))
    expected = serialize_estimator(estimator)
    xplain_cli.compute_shap_values(estimator, FRAME[:2], background=FRAME[:8])
    xplain_cli.describe_model(estimator)
    assert serialize_estimator(estimator) == expected
    np.testing.assert_array_equal(estimator.predict(FRAME), reference.predict(FRAME))
    for model in (estimator, reference):
        model.fit(OTHER_FRAME, OTHER_LABELS)
    np.testing.assert_array_equal(estimator.predict(FRAME), reference.predict(FRAME))
