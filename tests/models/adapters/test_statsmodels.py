"""statsmodels results predict as the library does, and get exact SHAP values and coefficients."""

import copy
import pickle
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula
import statsmodels.formula.api as smf
from scipy.special import logit
from scipy.stats import norm

import xplain_cli
from tests.helpers.interpretable import NUMERIC_COLUMNS, assert_exact_shap, make_policies
from xplain_cli.parallel.task_serialization import serialize_task
from xplain_cli.parallel.worker_process import WorkerProcess

pytestmark = pytest.mark.filterwarnings("ignore:::statsmodels")

FRAME = make_policies(100)
ROWS, BACKGROUND = FRAME.head(6), FRAME.tail(20)
DESIGN = sm.add_constant(FRAME[NUMERIC_COLUMNS])
families, links = sm.families, sm.families.links


def fit_glm(target, family, **settings):
    return sm.GLM(FRAME[target], DESIGN, family, **settings).fit()


FITS = {
    "ols": lambda: sm.OLS(FRAME.cost, DESIGN).fit(cov_type="HAC", cov_kwds={"maxlags": 2}),
    "wls": lambda: sm.WLS(FRAME.cost, DESIGN, FRAME.years).fit(),
    "gls": lambda: sm.GLS(FRAME.cost, DESIGN, FRAME.years).fit(),
    "rlm": lambda: sm.RLM(FRAME.cost, DESIGN).fit(),
    "quantile": lambda: sm.QuantReg(FRAME.cost, DESIGN).fit(q=0.9),
    "lasso": lambda: sm.OLS(FRAME.cost, DESIGN).fit_regularized(alpha=0.01),
    "ridge": lambda: sm.OLS(FRAME.cost, DESIGN).fit_regularized(alpha=0.01, L1_wt=0),
    "gamma": lambda: fit_glm("cost", families.Gamma()),
    "inverse_gaussian": lambda: fit_glm("cost", families.InverseGaussian(links.Log())),
    "tweedie": lambda: fit_glm("claims", families.Tweedie(var_power=1.5)),
    "poisson_sqrt": lambda: fit_glm("claims", families.Poisson(links.Sqrt())),
    "constrained": lambda: sm.GLM(FRAME.claims, DESIGN, families.Poisson()).fit_constrained(
        "age = 0.3"
    ),
    "glm_negative_binomial": lambda: fit_glm("claims", families.NegativeBinomial(alpha=1)),
    "binomial": lambda: fit_glm("lapsed", families.Binomial()),
    "binomial_probit": lambda: fit_glm("lapsed", families.Binomial(links.Probit())),
    "cloglog": lambda: fit_glm("lapsed", families.Binomial(links.CLogLog())),
    "fraction": lambda: fit_glm("fraction", families.Binomial()),
    "glm_lasso": lambda: sm.GLM(FRAME.lapsed, DESIGN, families.Binomial()).fit_regularized(
        alpha=0.02, maxiter=5
    ),
    "logit": lambda: sm.Logit(FRAME.lapsed, DESIGN).fit(disp=0),
    "logit_l1": lambda: sm.Logit(FRAME.lapsed, DESIGN).fit_regularized(alpha=1, disp=0),
    "probit": lambda: sm.Probit(FRAME.lapsed, DESIGN).fit(disp=0),
    "multinomial": lambda: sm.MNLogit(FRAME.grade, DESIGN).fit(disp=0),
    "multinomial_binary": lambda: sm.MNLogit(FRAME.lapsed, DESIGN).fit(disp=0),
    "poisson": lambda: sm.Poisson(FRAME.claims, DESIGN).fit(disp=0),
    "negative_binomial": lambda: sm.NegativeBinomial(FRAME.claims, DESIGN).fit(disp=0),
    "negative_binomial_p": lambda: sm.NegativeBinomialP(FRAME.claims, DESIGN).fit(disp=0),
    "generalized_poisson": lambda: sm.GeneralizedPoisson(FRAME.claims, DESIGN).fit(disp=0),
}
CLASSIFIERS = ("binomial", "cloglog", "glm_lasso", "logit", "probit", "multinomial")


def get_last_column(values):
    return np.asarray(values).reshape(len(values), -1)[:, -1]


def explain_rows(model, **options):
    return xplain_cli.compute_shap_values(model, ROWS, background=BACKGROUND, **options)


@pytest.mark.parametrize("name", FITS)
def test_pickled_results_open_without_trust_and_get_exact_shap(xplain, name):
    results = FITS[name]()
    path = xplain.save_input(results)
    shuffled = FRAME[FRAME.columns[::-1]]
    model, data = xplain.prepare_inputs(path, shuffled)
    assert (model.task == "classification") == name.startswith(CLASSIFIERS)
    actual = model.predict(data.rows.feature_matrix)[:, -1]
    np.testing.assert_allclose(actual, get_last_column(results.predict(DESIGN)))

    slopes = get_last_column(results.params)[:4]
    class_options = {"class_": str(model.classes[-1])} if model.classes else {}
    assert_exact_shap(
        explain_rows(path, **class_options),
        lambda rows: slopes[0] + rows[NUMERIC_COLUMNS].to_numpy() @ slopes[1:],
        ROWS,
        BACKGROUND,
    )
    described = xplain_cli.describe_model(path).coefficients[-4:]
    assert [entry.name for entry in described] == list(DESIGN)
    np.testing.assert_allclose([entry.value for entry in described], slopes)


@pytest.mark.parametrize("name", ["ols", "binomial", "multinomial", "negative_binomial"])
@pytest.mark.parametrize("keeps_names", [True, False])
def test_results_without_their_data_predict_the_same(xplain, name, keeps_names):
    results = FITS[name]()
    expected = get_last_column(results.model.predict(results._results.params, DESIGN.to_numpy()))
    if keeps_names:
        assert results.model.exog_names[:4] == list(DESIGN)  # reading the names caches them
    else:
        results.model.data._cache.pop("xnames", None)
    results.save(path := xplain.directory / "small.pkl", remove_data=True)
    model, data = xplain.prepare_inputs(path, FRAME if keeps_names else FRAME[NUMERIC_COLUMNS])
    np.testing.assert_allclose(model.predict(data.rows.feature_matrix)[:, -1], expected)
    assert len(xplain_cli.describe_model(path).coefficients) in (4, 8)


@pytest.mark.parametrize(
    "design",
    [
        DESIGN.to_numpy()[:, [1, 2, 3, 0]],
        DESIGN.to_numpy()[:, 1:],
        DESIGN.set_axis(["const", 0, 1, 2], axis=1),
    ],
)
def test_array_takes_columns_by_position_with_or_without_constant(xplain, design):
    results = sm.OLS(FRAME.cost, design).fit()
    model, data = xplain.prepare_inputs(results, FRAME[NUMERIC_COLUMNS])
    np.testing.assert_allclose(model.predict(data.rows.feature_matrix)[:, 0], results.fittedvalues)


def test_column_that_was_constant_in_training_remains_an_input(xplain):
    results = sm.OLS(FRAME.cost, FRAME[NUMERIC_COLUMNS].assign(urban=1)).fit()
    model, data = xplain.prepare_inputs(results, FRAME)
    expected = results.predict(FRAME[NUMERIC_COLUMNS])
    np.testing.assert_allclose(model.predict(data.rows.feature_matrix)[:, 0], expected)


@pytest.mark.parametrize(
    ("engine", "formula"),
    [
        ("patsy", "lapsed ~ np.log(age) + C(region, Treatment('north')) + C(tier) + center(load)"),
        ("patsy", "lapsed ~ 0 + region * load + I(load / age) + age:urban:load"),
        ("formulaic", "lapsed ~ region * center(load) + C(tier)"),
    ],
)
def test_formula_gets_exact_shap_of_table_columns(xplain, monkeypatch, engine, formula):
    monkeypatch.setattr(statsmodels.formula.options, "formula_engine", engine)
    results = smf.probit(formula, FRAME).fit(disp=0)
    result = explain_rows(xplain.save_input(results), trust=True, class_="1")
    assert set(result.features) == {name for name in FRAME.columns[:5] if name in formula}
    assert_exact_shap(result, lambda rows: norm.ppf(results.predict(rows)), ROWS, BACKGROUND)


def test_formula_uses_quoted_names_and_functions_of_code_file(xplain):
    code = xplain.directory / "train.py"
    code.write_text("def square(values):\n    return values ** 2\n")
    frame = FRAME.rename(columns={"load": "load factor"})
    namespace = {"square": np.square}
    results = smf.ols("cost ~ square(age) + Q('load factor')", frame, eval_env=namespace).fit()
    assert "--code" in xplain.get_error("shap", results, frame, "--trust")
    rows = xplain("shap", results, frame[:20], "--trust", "--code", code)["rows"]
    np.testing.assert_allclose([row["prediction"] for row in rows], results.fittedvalues[:20])


def test_formula_that_rebuilds_other_columns_is_refused(xplain):
    results = smf.ols("cost ~ age + load", FRAME, drop_cols=["age"]).fit()
    assert "drop_cols" in xplain.get_error("shap", results, FRAME, "--trust")


@pytest.mark.parametrize("engine", ["patsy", "formulaic"])
def test_stateful_transform_is_not_restored_from_modified_frame(xplain, monkeypatch, engine):
    monkeypatch.setattr(statsmodels.formula.options, "formula_engine", engine)
    frame = FRAME.copy()
    stateful, stateless = (smf.ols(f"cost ~ {name}(age)", frame).fit() for name in ("center", "I"))
    frame["age"] *= 2
    assert "no longer gives" in xplain.get_error("shap", stateful, FRAME, "--trust")
    model, data = xplain.prepare_inputs(xplain.save_input(stateless), FRAME, trust=True)
    np.testing.assert_allclose(model.predict(data.rows.feature_matrix)[:, 0], stateless.predict())


def test_formula_predicts_in_worker_process(xplain):
    results = smf.ols("cost ~ np.log(age) + region", FRAME).fit()
    model, data = xplain.prepare_inputs(results, FRAME)
    task = serialize_task(lambda chunk_slice: model.predict(data.rows.feature_matrix[chunk_slice]))
    with closing(WorkerProcess(task)) as worker:
        np.testing.assert_allclose(worker.run_chunk(slice(5))[:, 0], results.fittedvalues[:5])


def test_formula_without_its_data_remains_regressor_of_fractions(xplain):
    results = smf.glm("fraction ~ age", FRAME, family=families.Binomial()).fit()
    results.remove_data()
    assert xplain.prepare_inputs(results, FRAME)[0].task == "regression"


def test_formula_supplies_target_transform(xplain):
    results = smf.ols("np.log(claims + 1) ~ age + load", FRAME).fit()
    result = xplain_cli.evaluate_model(results, FRAME, target="claims", metric="r2")
    assert result.metrics["r2"].value == pytest.approx(results.rsquared)
    assert [entry.evidence for entry in result.resolutions] == ["the model's formula"]
    root = smf.ols("np.sqrt(cost) ~ age + load", FRAME).fit()
    assert "np.sqrt(cost)" in xplain.get_error("evaluate", root, FRAME, "--trust", "--target=cost")


@pytest.mark.parametrize("target", ["status", "C(status, levels=['active', 'lapsed'])"])
def test_formula_with_text_target_has_first_level_as_success(xplain, target):
    frame = FRAME.assign(status=np.where(FRAME.lapsed, "lapsed", "active"))
    results = smf.glm(f"{target} ~ age + load", frame, family=families.Binomial()).fit()
    model, data = xplain.prepare_inputs(results, frame)
    active = model.predict(data.rows.feature_matrix)[:, model.classes.index("active")]
    np.testing.assert_allclose(active, results.predict(frame))
    assert active[frame.status == "active"].mean() > active[frame.status == "lapsed"].mean()


@pytest.mark.parametrize(
    ("engine", "formula", "column", "value", "expected"),
    [
        ("patsy", "cost ~ age + region", "region", "south", "south"),
        ("formulaic", "cost ~ age + region", "region", "south", "south"),
        ("formulaic", "cost ~ age + C(tier)", "tier", 77, "77"),
        ("patsy", "cost ~ age + region", "age", np.nan, "age"),
        ("patsy", "cost ~ I(age - age.mean()) + region", "age", 2.0, "other rows"),
    ],
)
def test_formula_refuses_rows_that_it_cannot_predict(
    xplain, monkeypatch, engine, formula, column, value, expected
):
    monkeypatch.setattr(statsmodels.formula.options, "formula_engine", engine)
    frame = FRAME.copy()
    frame.loc[3, column] = value
    assert expected in xplain.get_error("shap", smf.ols(formula, FRAME).fit(), frame, "--trust")


@pytest.mark.parametrize(("options", "threshold"), [((), 0.5), (("--threshold", 0.7), 0.7)])
def test_binary_model_decides_at_threshold(xplain, options, threshold):
    results = FITS["cloglog"]()
    rows = xplain("shap", results, FRAME, *options)["rows"]
    assert [row["decision"] for row in rows] == list(results.predict(DESIGN) >= threshold)


@pytest.mark.parametrize("model_class", [sm.Poisson, sm.NegativeBinomialP])
def test_exposure_is_required_and_multiplies_prediction(xplain, model_class):
    results = model_class(FRAME.claims, DESIGN, exposure=FRAME.years).fit(disp=0)
    assert "--exposure none" in xplain.get_error("shap", results, FRAME)
    rates = np.exp(DESIGN @ results.params[:4])
    for name, expected in (("years", results.predict()), ("none", rates)):
        model, data = xplain.prepare_inputs(results, FRAME, exposure=name)
        np.testing.assert_allclose(model.predict(data.rows.feature_matrix)[:, 0], expected)


def test_stored_exposure_name_is_used_only_if_values_agree(xplain):
    results = fit_glm("claims", families.Poisson(), exposure=FRAME.years)
    result = xplain("shap", results, FRAME)
    assert result["features"] == [*NUMERIC_COLUMNS, "years"]
    np.testing.assert_allclose(
        [row["prediction"] for row in result["rows"]], np.log(results.predict())
    )
    logged = fit_glm("claims", families.Poisson(), offset=np.log(FRAME.years))  # also "years"
    assert "--offset COLUMN" in xplain.get_error("shap", logged, FRAME)
    rows = xplain("shap", logged, FRAME, "--exposure", "years")["rows"]
    np.testing.assert_allclose([row["prediction"] for row in rows], np.log(logged.predict()))


def test_offset_column_that_may_have_been_logged_is_not_guessed(xplain):
    frame = FRAME.assign(years=np.exp(2 * FRAME.load))  # its median is a typical logarithm too
    results = fit_glm("claims", families.Poisson(), offset=np.log(frame.years))
    assert "logarithm" in xplain.get_error("shap", results, frame)


def test_offset_is_added_to_log_odds(xplain):
    results = sm.Logit(FRAME.lapsed, DESIGN, offset=FRAME.years).fit(disp=0)
    result = xplain_cli.compute_shap_values(results, FRAME, offset="years", class_="1")
    totals = result.values.sum(axis=1) + result.base_values
    np.testing.assert_allclose(totals, logit(results.predict()))


def test_describe_reports_library_inference(xplain):
    results = smf.glm("claims ~ region * load", FRAME, family=families.Poisson()).fit()
    result = xplain("describe", results, FRAME, "--trust", plots=True)
    actual = pd.DataFrame(result["coefficients"]).set_index("name")
    expected = np.c_[results.params, results.bse, results.conf_int(), results.pvalues]
    assert list(actual.index) == results.model.exog_names
    fields = ["value", "standard_error", "low", "high", "p_value"]
    np.testing.assert_allclose(actual[fields], expected)
    assert result["steps"][0]["settings"]["link"] == "log"
    assert (xplain.out / "describe.png").exists()


def test_describe_reports_multinomial_inference_by_class():
    results = FITS["multinomial"]()
    coefficients = xplain_cli.describe_model(results).coefficients
    assert [entry.class_ for entry in coefficients] == ["b"] * 4 + ["c"] * 4
    np.testing.assert_allclose([(e.low, e.high) for e in coefficients], results.conf_int())


def test_in_memory_results_are_not_modified():
    results = sm.OLS(FRAME.cost, DESIGN).fit()
    before = pickle.dumps(copy.copy(results))
    xplain_cli.describe_model(results, FRAME)
    explain_rows(results)
    assert pickle.dumps(copy.copy(results)) == before


@pytest.mark.parametrize(
    "fit",
    [
        lambda: sm.tsa.AutoReg(FRAME.cost, 1).fit(),
        lambda: sm.MixedLM(FRAME.cost, DESIGN, FRAME.tier).fit(),
        lambda: sm.GLSAR(FRAME.cost, DESIGN).fit(),
    ],
)
def test_unsupported_model_is_refused_by_name(xplain, fit):
    path = xplain.save_input(fit())
    for options in ((), ("--trust",)):
        message = " ".join(xplain.get_error("shap", path, FRAME, *options).split())
        assert "not supported" in message and "OLS, WLS" in message


def test_unfitted_model_is_refused(xplain):
    assert "not fitted" in xplain.get_error("shap", sm.OLS(FRAME.cost, DESIGN), FRAME)
