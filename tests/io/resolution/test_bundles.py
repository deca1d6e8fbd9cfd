"""A model saved with a threshold, a scaler, column names or a label encoder."""

from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import LabelEncoder, MinMaxScaler, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeRegressor

from tests.helpers.estimators import (
    CREDIT,
    DIABETES,
    PROGRESSION,
    get_evidence,
    predict_saved_model,
    prepare_saved_model,
)
from xplain_cli.exceptions import InputError
from xplain_cli.io.models.loading import load_model
from xplain_cli.io.resolution.transformer import resolve_transformer_without_data
from xplain_cli.models.options import ModelOptions

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(5, 3, size=(120, 2)), columns=["a", "b"])
Y = FRAME.a + RNG.normal(0, 3, 120)
SCALER = StandardScaler().fit(FRAME)
SCALED = LinearRegression().fit(SCALER.transform(FRAME), Y)
EXPECTED = SCALED.predict(SCALER.transform(FRAME))
CLASSIFIER = LogisticRegression().fit(FRAME, (Y > 5).astype(int))
MULTI_LABEL = MultiOutputClassifier(LogisticRegression()).fit(FRAME, (FRAME > 5) * 1)
PROBABILITIES = CLASSIFIER.predict_proba(FRAME)[:, 1]


def predict_decisions(xplain, saved, **options):
    model, data = prepare_saved_model(xplain, saved, FRAME, **options)
    assert model.diagnostics.warnings == []
    return model.predict_class_indices(data.rows.feature_matrix).tolist()


@pytest.mark.parametrize(
    "extras",
    [
        {"threshold": 0.8},
        {"best_threshold": np.float32(0.8), "auc": 0.83},
        {"decisionThreshold": 0.8, "variance_threshold": 0.01, "f1_at_threshold": 0.6},
        {"config": {"cut_off": 0.8, "test_size": 0.2}},
        {"thr": np.array(0.8)},
        {"threshold": np.array([0.8]), "version": "0.1"},
        {"threshold": "0.8"},
        {"threshold": 0.8, "mean_auc": 0.83, "std_auc": 0.01, "importances": {"cut": 0.2}},
    ],
)
def test_named_threshold_sets_decisions(xplain, extras):
    expected = (PROBABILITIES >= 0.8).tolist()
    assert expected != CLASSIFIER.predict(FRAME).tolist()
    assert predict_decisions(xplain, {"model": CLASSIFIER, **extras}) == expected


@pytest.mark.parametrize(
    "saved",
    [
        {"model": CLASSIFIER, "auc": 0.83, "p_value": 0.04, "scores": [0.8, 0.7]},
        {"model": CLASSIFIER, "correlation_threshold": 0.9, "thresholds": np.array([0.1, 0.2])},
        (CLASSIFIER, 42, 3.5, "v1"),
        {"model": CLASSIFIER, "cutoff": 2023},
        (CLASSIFIER, 0.5),
        (CLASSIFIER, [0.8, 0.7]),
    ],
)
def test_other_numbers_leave_decisions_unchanged(xplain, saved):
    assert predict_decisions(xplain, saved) == CLASSIFIER.predict(FRAME).tolist()


@pytest.mark.parametrize(
    ("saved", "key"),
    [
        ((CLASSIFIER, 0.8), "1"),
        ({"model": CLASSIFIER, "t": 0.8}, "t"),
        ({"model": CLASSIFIER, "threshold": 0.3, "best_threshold": 0.8}, "best_threshold"),
        ({"model": CLASSIFIER, "thresholds": {"review": 0.3, "refuse": 0.8}}, "thresholds.refuse"),
    ],
)
def test_option_resolves_ambiguous_threshold(xplain, saved, key):
    with pytest.raises(InputError, match=f"--threshold-key {key} to decide at 0.8"):
        predict_decisions(xplain, saved)
    assert predict_decisions(xplain, saved, threshold_key=key) == (PROBABILITIES >= 0.8).tolist()
    assert predict_decisions(xplain, saved, threshold=0.3) == (PROBABILITIES >= 0.3).tolist()
    assert (
        predict_decisions(xplain, saved, threshold_key="none") == CLASSIFIER.predict(FRAME).tolist()
    )


Artifact = namedtuple("Artifact", ["model", "auc", "threshold"])


def test_named_tuple_fields_name_their_numbers(xplain):
    saved = Artifact(CLASSIFIER, 0.6, 0.8)
    assert predict_decisions(xplain, saved) == (PROBABILITIES >= 0.8).tolist()


def test_misspelled_threshold_key_is_rejected(xplain):
    with pytest.raises(InputError, match="Did you mean 'operating'"):
        predict_decisions(xplain, {"model": CLASSIFIER, "operating": 0.8}, threshold_key="operatin")


@pytest.mark.parametrize(
    ("model", "value"), [(SVC().fit(FRAME, Y > 5), 0.3), (CLASSIFIER, 80), (MULTI_LABEL, 0.3)]
)
def test_inapplicable_threshold_is_not_dropped_silently(xplain, model, value):
    saved = {"model": model, "threshold": value}
    with pytest.raises(InputError, match="--threshold-key none"):
        predict_decisions(xplain, saved)
    assert predict_decisions(xplain, saved, threshold_key="none") == model.predict(FRAME).tolist()


def test_result_records_threshold(xplain):
    result = xplain("shap", {"model": CLASSIFIER, "threshold": 0.8}, FRAME)
    assert [row["decision"] for row in result["rows"]] == (PROBABILITIES >= 0.8).tolist()
    assert result["warnings"] == []
    assert result["resolutions"] == [
        {"subject": "threshold", "value": "0.8 (key 'threshold')", "evidence": "the key's name"}
    ]


def test_saved_names_match_columns(xplain):
    model = LinearRegression().fit(FRAME.to_numpy(), Y)
    bundle = {"model": model, "features": ["a", "b"], "scores": {"mean": 0.9}, "cv_mean": 0.8}
    np.testing.assert_allclose(predict_saved_model(xplain, bundle, FRAME[["b", "a"]]), EXPECTED)


@pytest.mark.parametrize(
    "bundle",
    [
        {"model": SCALED, "scaler": SCALER},
        (SCALER, SCALED),
        {"m": SCALED, "pre": {"s": SCALER}},
        {"model": make_pipeline(SCALER, SCALED), "scaler": SCALER},
    ],
)
def test_bundled_scaler_is_applied_once(xplain, bundle):
    np.testing.assert_allclose(predict_saved_model(xplain, bundle, FRAME[["b", "a"]]), EXPECTED)


@pytest.mark.parametrize("is_scaled", [True, False])
@pytest.mark.parametrize(
    ("estimator", "scaler"),
    [
        (RandomForestRegressor(5, max_depth=5, random_state=0), StandardScaler()),
        (DecisionTreeRegressor(max_depth=2), MinMaxScaler()),
        (SVR(), StandardScaler()),
        (Ridge(), StandardScaler()),
    ],
)
def test_model_statistics_show_whether_scaler_was_applied(xplain, estimator, scaler, is_scaled):
    scaled = scaler.fit_transform(DIABETES.to_numpy())
    inputs = scaled if is_scaled else DIABETES.to_numpy()
    bundle = {"model": estimator.fit(inputs, PROGRESSION), "scaler": scaler}
    for row_count in (len(DIABETES), 2):
        actual = predict_saved_model(xplain, bundle, DIABETES[:row_count])
        np.testing.assert_allclose(actual, estimator.predict(inputs[:row_count]))
    loaded_model = load_model(xplain.directory / xplain.save_input(bundle), ModelOptions())
    assert hasattr(resolve_transformer_without_data(loaded_model).estimator, "steps") == is_scaled


@pytest.mark.parametrize("is_scaled", [True, False])
@pytest.mark.parametrize("load_dataset", [load_iris, load_breast_cancer])
def test_scaler_of_classifier_is_resolved_where_both_store_names(xplain, load_dataset, is_scaled):
    frame, labels = load_dataset(return_X_y=True, as_frame=True)
    scaler = StandardScaler().set_output(transform="pandas").fit(frame)
    inputs = scaler.transform(frame) if is_scaled else frame
    model = LogisticRegression(solver="newton-cholesky").fit(inputs, labels)
    actual = predict_saved_model(xplain, {"model": model, "scaler": scaler}, frame)
    np.testing.assert_allclose(actual, model.predict_proba(inputs)[:, -1])


def test_scaler_of_classifier_is_resolved_for_batch_of_one_class(xplain):
    frame, labels = load_iris(return_X_y=True, as_frame=True)
    scaler = StandardScaler().fit(frame.to_numpy())
    inputs = scaler.transform(frame.to_numpy())
    model = LogisticRegression().fit(inputs, labels)
    for row_count in (5, 40):
        actual = predict_saved_model(xplain, {"model": model, "scaler": scaler}, frame[-row_count:])
        np.testing.assert_allclose(actual, model.predict_proba(inputs[-row_count:])[:, -1])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()])
def test_unused_scaler_is_not_applied_to_unconverged_classifier(xplain, scaler):
    table = pd.get_dummies(CREDIT[:1200].drop(columns="Status"), dtype=int).fillna(0)
    inputs = table.to_numpy(dtype=float)
    model = LogisticRegression(max_iter=200).fit(inputs, CREDIT.Status[:1200])
    for rows in (table, table[:5]):
        with pytest.raises(InputError, match="--bundle model"):
            predict_saved_model(xplain, {"model": model, "scaler": scaler.fit(inputs)}, rows)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_unused_scaler_is_not_applied_to_saturated_perceptron(xplain):
    table, labels = load_breast_cancer(return_X_y=True, as_frame=True)
    inputs = table.to_numpy()
    model = MLPClassifier(
        hidden_layer_sizes=(8,), max_iter=40, learning_rate_init=0.02, random_state=0
    )
    bundle = {"model": model.fit(inputs, labels), "scaler": StandardScaler().fit(inputs)}
    with pytest.raises(InputError, match="--bundle model"):
        predict_saved_model(xplain, bundle, table)


@pytest.mark.parametrize("is_scaled", [True, False])
def test_split_thresholds_show_whether_counts_were_scaled(xplain, is_scaled):
    counts = np.random.default_rng(0).poisson(1.5, (300, 4))
    scaler = MinMaxScaler().fit(counts)
    inputs = scaler.transform(counts) if is_scaled else counts
    model = DecisionTreeRegressor(max_depth=6, random_state=0).fit(inputs, counts.sum(axis=1))
    table = pd.DataFrame(counts, columns=list("abcd"))
    actual = predict_saved_model(xplain, {"model": model, "scaler": scaler}, table)
    np.testing.assert_allclose(actual, model.predict(inputs))


def test_scaler_without_evidence_needs_target_or_option(xplain):
    scaler = StandardScaler().fit(FRAME.to_numpy())
    inputs = scaler.transform(FRAME.to_numpy())
    network = MLPRegressor(hidden_layer_sizes=2, solver="lbfgs", tol=0.1, random_state=0)
    bundle = {"model": network.fit(inputs, Y), "scaler": scaler}
    with pytest.raises(InputError, match=r"--bundle scaler,model if.*--bundle model if"):
        predict_saved_model(xplain, bundle, FRAME)
    expected = network.predict(inputs)
    np.testing.assert_allclose(
        predict_saved_model(xplain, bundle, FRAME, bundle="scaler,model"), expected
    )
    untransformed = predict_saved_model(xplain, bundle, FRAME, bundle="model")
    np.testing.assert_allclose(untransformed, network.predict(FRAME.to_numpy()))
    model, data = prepare_saved_model(xplain, bundle, FRAME.assign(y=Y), target="y")
    np.testing.assert_allclose(model.predict(data.rows.feature_matrix)[:, 0], expected)
    assert "--target" in get_evidence(model, "bundle_transformer")


def test_bundled_imputer_is_applied(xplain):
    frame = FRAME.assign(a=FRAME.a.mask(FRAME.b > 7))
    imputer = SimpleImputer().fit(frame.to_numpy())
    inputs = imputer.transform(frame.to_numpy())
    tree = DecisionTreeRegressor(max_depth=3).fit(inputs, Y)
    np.testing.assert_allclose(
        predict_saved_model(xplain, (imputer, tree), frame), tree.predict(inputs)
    )


@pytest.mark.parametrize(
    "extras",
    [
        {"scaler": SCALER, "imputer": SimpleImputer().fit(FRAME)},
        {"scaler": StandardScaler().fit(FRAME[["a"]])},
        {"y_scaler": SCALER},
        {"mean": SCALER.mean_, "std": SCALER.scale_},
        {"prepare": np.log1p},
        {"other": CLASSIFIER},
    ],
)
def test_bundle_with_several_possible_chains_is_rejected(xplain, extras):
    message = xplain.get_error("shap", {"model": SCALED, **extras}, FRAME)
    assert all(repr(key) in message for key in extras)
    assert "--bundle" in message


def test_bundle_option_chains_steps(xplain):
    bundle = {"model": SCALED, "scaler": SCALER, "fill": SimpleImputer().fit(FRAME)}
    np.testing.assert_allclose(
        predict_saved_model(xplain, bundle, FRAME, bundle="fill,scaler,model"), EXPECTED
    )
    assert "Did you mean 'model'" in xplain.get_error("shap", bundle, FRAME, "--bundle", "modl")


def test_target_may_hold_codes_or_labels_of_bundled_encoder(xplain):
    bundle = {"model": CLASSIFIER, "label_encoder": LabelEncoder().fit(["bad", "good"])}
    codes = (Y > 5).astype(int)
    for target in (codes, np.array(["bad", "good"])[codes]):
        model, data = prepare_saved_model(xplain, bundle, FRAME.assign(y=target), target="y")
        assert data.rows.target[:, 0].tolist() == codes.tolist()
        assert (
            model.diagnostics.warnings,
            "0 is bad, 1 is good" in model.diagnostics.notes[0],
        ) == ([], True)
