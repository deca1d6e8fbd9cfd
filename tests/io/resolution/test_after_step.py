"""--after-step, against the pipeline's last steps on a table that was transformed beforehand."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from xgboost import DMatrix, XGBClassifier

import xplain_cli

FEATURES = ["amount", "price", "age", "home"]


def make_loans(row_count=200, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "amount": rng.integers(50, 100, row_count),
            "price": rng.integers(100, 200, row_count),
            "age": rng.integers(18, 70, row_count),
            "home": rng.choice(["own", "rent", "other"], row_count),
        }
    )
    risk = 8 * (frame.amount / frame.price - 0.5) + (frame.home == "rent")
    return frame.assign(
        loan=[f"L{index}" for index in range(row_count)],
        sex=rng.choice(["f", "m"], row_count),
        bad=(risk + rng.normal(size=row_count) > 0.5).astype(int),
    )


def add_features(frame):
    band = pd.cut(frame.age, [0, 30, 50, 100], labels=["young", "middle", "old"])
    return frame.assign(loan_to_value=100 * frame.amount / frame.price, band=band).drop(
        columns=["price", "age"]
    )


def make_encoder(sparse_threshold=0):
    return make_column_transformer(
        (OneHotEncoder(), ["home", "band"]),
        remainder="passthrough",
        sparse_threshold=sparse_threshold,
        verbose_feature_names_out=False,
    )


def fit_pipeline(estimator=None, sparse_threshold=0):
    steps = [
        ("ratios", FunctionTransformer(add_features)),
        ("encode", make_encoder(sparse_threshold)),
        ("model", estimator or LogisticRegression(solver="newton-cholesky")),
    ]
    return Pipeline(steps).fit(LOANS[FEATURES], LOANS.bad)


LOANS = make_loans()
PIPELINE = fit_pipeline()


def get_values(result):
    return pd.DataFrame([row["values"] for row in result["rows"]])


def test_shap_value_of_ratio_is_its_linear_term(xplain):
    background = make_loans(60, seed=1)
    flags = ["--after-step", "ratios", "--background", background, "--id", "loan"]
    result = xplain(
        "shap", PIPELINE, LOANS, *flags, "--where", "age>=60", "--target", "bad", "--include-values"
    )
    selected = LOANS[LOANS.age >= 60]
    ratios = add_features(selected).loan_to_value
    expected = PIPELINE[-1].coef_[0, -1] * (ratios - add_features(background).loan_to_value.mean())
    assert result["features"] == ["amount", "home", "loan_to_value", "band"]
    assert result["method"] == "linear"
    assert [row["id"] for row in result["rows"]] == list(selected.loan)
    assert {row["feature_values"]["band"] for row in result["rows"]} == {"old"}
    np.testing.assert_allclose(get_values(result).loan_to_value, expected, atol=1e-9)


def test_reason_is_the_ratio(xplain):
    result = xplain("reasons", PIPELINE, LOANS, "--after-step", "ratios", "--refused", "1")
    first_reasons = [row["reasons"][0]["feature"] for row in result["rows"] if row["reasons"]]
    assert pd.Series(first_reasons).mode()[0] == "loan_to_value"


@pytest.mark.parametrize("sparse_threshold", [0, 1])
def test_encoded_columns_match_xgboost_contributions(sparse_threshold):
    pipeline = fit_pipeline(XGBClassifier(n_estimators=5, max_depth=3), sparse_threshold)
    result = xplain_cli.compute_shap_values(pipeline, LOANS[FEATURES], after_step="encode")
    inputs = DMatrix(pipeline[:-1].transform(LOANS[FEATURES]))
    expected = pipeline[-1].get_booster().predict(inputs, pred_contribs=True)[:, :-1]
    assert result.features == list(pipeline["encode"].get_feature_names_out())
    np.testing.assert_allclose(result.values, expected, atol=1e-5)


def add_typed_features(frame):
    return add_features(frame).assign(
        home=frame.home.astype(pd.CategoricalDtype(["own", "rent", "other"])),
        is_large=frame.amount > 80,
    )


def test_derived_categories_reach_lightgbm_unchanged():
    booster = LGBMClassifier(n_estimators=5, min_child_samples=5, verbose=-1)
    steps = [("ratios", FunctionTransformer(add_typed_features)), ("model", booster)]
    pipeline = Pipeline(steps).fit(LOANS[FEATURES], LOANS.bad)
    result = xplain_cli.compute_shap_values(
        pipeline, LOANS[FEATURES], after_step="ratios", rows=[3, 7]
    )
    expected = booster.predict(add_typed_features(LOANS[FEATURES]).iloc[[3, 7]], pred_contrib=True)
    np.testing.assert_allclose(result.values, np.asarray(expected)[:, :-1], atol=1e-6)


def test_step_is_found_in_nested_pipelines_and_searches():
    prepare = Pipeline([("ratios", FunctionTransformer(add_features)), ("encode", make_encoder())])
    pipeline = Pipeline([("prepare", prepare), ("model", LogisticRegression(max_iter=500))])
    search = GridSearchCV(pipeline, {}, cv=2).fit(LOANS[FEATURES], LOANS.bad)
    feature_counts = [
        len(xplain_cli.compute_shap_values(search, LOANS[FEATURES], after_step=name).features)
        for name in ("ratios", "prepare__ratios", "encode", "prepare")
    ]
    assert feature_counts == [4, 4, 8, 8]


def test_options_name_derived_columns_and_columns_of_the_table(xplain):
    flags = ["--after-step", "ratios", "--group", "size=amount,loan_to_value"]
    result = xplain("shap", PIPELINE, LOANS, *flags, "--by", "band", "--where", "sex=f")
    assert result["features"] == ["size", "home", "band"]
    expected = add_features(LOANS[LOANS.sex == "f"]).band.value_counts()
    assert sorted(entry["row_count"] for entry in result["segments"]) == sorted(expected)


def test_fairness_rates_do_not_depend_on_the_step(xplain):
    flags = ["--sensitive", "sex,age", "--refused", "1", "--target", "bad"]
    expected = xplain("fairness", PIPELINE, LOANS, *flags)["attributes"]
    actual = xplain("fairness", PIPELINE, LOANS, *flags, "--after-step", "ratios")["attributes"]
    for key in ("group", "row_count", "selection_rate", "false_positive_rate"):
        actual_values, expected_values = (
            [group[key] for entry in attributes for group in entry["groups"]]
            for attributes in (actual, expected)
        )
        assert actual_values == expected_values
    assert "loan_to_value" in actual[0]["gap_attribution"]


def test_baseline_of_evaluate_needs_no_such_step(xplain):
    baseline = LogisticRegression().fit(LOANS[["amount", "price"]], LOANS.bad)
    flags = ["--target", "bad", "--baseline", baseline]
    expected = xplain("evaluate", PIPELINE, LOANS, *flags)
    actual = xplain("evaluate", PIPELINE, LOANS, *flags, "--after-step", "ratios")
    assert actual["differences"] == expected["differences"]
    assert "loan_to_value" in actual["loss_attribution"]


def test_exposure_is_a_column_of_the_table():
    pipeline = fit_pipeline(PoissonRegressor(max_iter=500))
    frame = LOANS[FEATURES].assign(years=np.linspace(0.5, 2, len(LOANS)))
    result = xplain_cli.compute_shap_values(pipeline, frame, after_step="ratios", exposure="years")
    expected = np.log(frame.years) - np.log(frame.years).mean()
    np.testing.assert_allclose(result.values[:, result.features.index("years")], expected)


@pytest.mark.parametrize(
    ("command", "step_name", "expected"),
    [
        ("shap", "ratio", "has no step 'ratio'"),
        ("shap", "model", "'model' is not a transformer"),
        ("counterfactual", "ratios", "does not apply to `xplain counterfactual`"),
        ("check", "ratios", "does not apply to `xplain check`"),
    ],
)
def test_invalid_request_is_refused(xplain, command, step_name, expected):
    message = xplain.get_error(command, PIPELINE, LOANS, "--after-step", step_name)
    assert expected in " ".join(message.split())


def test_step_without_names_or_pipeline_is_refused():
    numbers = LOANS[["amount", "price"]]
    steps = [("array", FunctionTransformer(np.asarray)), ("scale", StandardScaler())]
    pipeline = Pipeline([*steps, ("model", LinearRegression())]).fit(numbers, LOANS.bad)
    with pytest.raises(xplain_cli.XplainError, match="columns without names"):
        xplain_cli.compute_shap_values(pipeline, numbers, after_step="scale")
    with pytest.raises(xplain_cli.XplainError, match="needs a Pipeline"):
        estimator = LinearRegression().fit(numbers, LOANS.bad)
        xplain_cli.compute_shap_values(estimator, numbers, after_step="scale")
