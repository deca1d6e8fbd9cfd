"""The Python API leaves a CatBoost estimator unchanged."""

from catboost import CatBoostClassifier

from tests.io.models.immutability import assert_estimator_is_unmodified


def test_estimator_pickles_predicts_and_refits_as_before():
    assert_estimator_is_unmodified(
        lambda: CatBoostClassifier(3, verbose=0, allow_writing_files=False, thread_count=2)
    )
