"""Every scikit-learn estimator and XGBoost's and LightGBM's load with no flag, once fitted."""

import inspect
import io
import pickle
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import xgboost
from lightgbm import LGBMClassifier, early_stopping
from scipy import sparse, stats
from sklearn import compose, metrics, model_selection, pipeline, preprocessing
from sklearn.experimental import enable_halving_search_cv, enable_iterative_imputer  # noqa: F401
from sklearn.gaussian_process import kernels
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils import all_estimators

from xplain_cli.io.models.pickles import load_pickle
from xplain_cli.io.models.unpickle_policy import UnpicklePolicy

NUMBERS = np.random.default_rng(0).random((40, 4)) + 0.1
CLASSES = np.arange(40) % 2
FRAME = pd.DataFrame(NUMBERS, columns=list("abcd")).assign(e=pd.Categorical(["x", "y"] * 20))
ESTIMATORS = dict(all_estimators())
FAST_SETTINGS = {"n_estimators": 2, "max_iter": 5, "n_components": 2, "perplexity": 5, "n_best": 2}
INPUTS = [
    (NUMBERS, CLASSES),
    (NUMBERS, np.c_[CLASSES, 1 - CLASSES]),
    (NUMBERS, np.arange(40) % 3 + 1),
    (NUMBERS[:, 0], CLASSES),
    (NUMBERS @ NUMBERS.T, CLASSES),
    (["one two", "two three"] * 20, CLASSES),
    ([{"a": 1}, {"b": 2}],),
    (CLASSES,),
]


def build_estimator(name, **settings):
    estimator_class = ESTIMATORS[name]
    inner = Ridge() if "Regress" in name else LogisticRegression()
    scaler = preprocessing.StandardScaler()
    required = {
        "estimator": inner.fit(NUMBERS, CLASSES),
        "base_estimator": inner,
        "estimators": [("inner", inner)],
        "steps": [("inner", inner)],
        "transformers": [("scale", scaler, [0])],
        "transformer_list": [("scale", scaler)],
        "param_grid": {"C": [1, 2]},
        "param_distributions": {"C": stats.loguniform(1, 2), "max_iter": stats.randint(5, 9)},
        "dictionary": NUMBERS[:2],
    }
    parameters = inspect.signature(estimator_class).parameters
    arguments = {
        k: v for k, v in required.items() if k in parameters and _is_required(name, parameters[k])
    }
    arguments |= {k: v for k, v in FAST_SETTINGS.items() if k in parameters and name != "TSNE"}
    if name.startswith("Halving"):
        arguments |= {"cv": 2, "min_resources": 20}
    return estimator_class(**arguments | ({"perplexity": 5} if name == "TSNE" else {}) | settings)


def _is_required(name, parameter):
    is_wrapper = name in ("SelfTrainingClassifier", "ClassifierChain", "RegressorChain")
    return parameter.default is parameter.empty or (is_wrapper and parameter.name == "estimator")


def fit_estimator(estimator, candidate_inputs=INPUTS):
    errors = []
    for inputs in candidate_inputs:
        try:
            with warnings.catch_warnings(action="ignore"):
                return estimator.fit(*inputs)
        except (ValueError, TypeError, AttributeError, IndexError) as error:
            errors.append(error)
    raise ExceptionGroup("no input fits", errors)


def assert_loads(estimator):
    joblib_buffer = io.BytesIO()
    joblib.dump(estimator, joblib_buffer)
    for content in (
        joblib_buffer.getvalue(),
        pickle.dumps(estimator, 3),
        pickle.dumps(estimator, 5),
    ):
        assert type(load_pickle(content, UnpicklePolicy(Path("model.pkl")))) is type(estimator)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_loads(name):
    assert_loads(fit_estimator(build_estimator(name)))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("KNeighborsClassifier", {"algorithm": "ball_tree", "metric": "manhattan"}),
        ("MLPClassifier", {"solver": "sgd", "random_state": np.random.RandomState(0)}),
        ("SGDClassifier", {"loss": "modified_huber"}),
        ("HistGradientBoostingRegressor", {"loss": "poisson", "early_stopping": True}),
        ("GradientBoostingRegressor", {"loss": "huber"}),
        ("CalibratedClassifierCV", {"method": "isotonic"}),
        ("GaussianProcessRegressor", {"kernel": kernels.Matern() + kernels.WhiteKernel()}),
        ("GridSearchCV", {"scoring": "roc_auc", "cv": model_selection.StratifiedKFold(2)}),
        ("GridSearchCV", {"scoring": metrics.make_scorer(metrics.fbeta_score, beta=2)}),
        ("TransformedTargetRegressor", {"func": np.log1p, "inverse_func": np.expm1}),
        ("FunctionTransformer", {"func": np.clip, "kw_args": {"a_min": 0, "a_max": 1}}),
        ("OrdinalEncoder", {"dtype": np.float32, "min_frequency": 2}),
        ("SimpleImputer", {"missing_values": pd.NA, "add_indicator": True}),
    ],
)
def test_usual_settings_load(name, settings):
    assert_loads(fit_estimator(build_estimator(name, **settings)))


def test_models_fitted_on_frames_and_sparse_matrices_load():
    encode = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(), compose.make_column_selector(dtype_include="category")),
        (preprocessing.StandardScaler(), FRAME.columns[:2]),
        remainder="passthrough",
    )
    assert_loads(pipeline.make_pipeline(encode, LogisticRegression()).fit(FRAME, CLASSES))
    assert_loads(build_estimator("SVC").fit(sparse.csr_matrix(NUMBERS), CLASSES))
    metadata_frame = FRAME.assign(
        f="text", g=pd.Timestamp("2024-01-01", tz="UTC"), h=pd.cut(FRAME.a, 2)
    )
    assert_loads(
        {"rows": metadata_frame, "means": FRAME.a, "types": metadata_frame.convert_dtypes().dtypes}
    )


def test_pipeline_with_memory_loads_and_predicts(tmp_path):
    vectorizer = ESTIMATORS["CountVectorizer"](tokenizer=str.split, token_pattern=None)
    model = pipeline.make_pipeline(vectorizer, Ridge(), memory=joblib.Memory(tmp_path, verbose=0))
    model.fit(["a b", "b c"], [0, 1])
    loaded = load_pickle(pickle.dumps(model), UnpicklePolicy(tmp_path))
    assert loaded.predict(["c"]) == model.predict(["c"])


def test_boosters_load():
    stopping = xgboost.callback.EarlyStopping(rounds=1)
    xgboost_model = xgboost.XGBClassifier(
        n_estimators=3, enable_categorical=True, callbacks=[stopping]
    )
    xgboost_model.fit(FRAME, CLASSES, eval_set=[(FRAME, CLASSES)], verbose=False)
    lightgbm_model = LGBMClassifier(n_estimators=3, verbose=-1)
    lightgbm_model.fit(FRAME, CLASSES, eval_set=[(FRAME, CLASSES)], callbacks=[early_stopping(1)])
    for model in (
        xgboost_model,
        xgboost_model.get_booster(),
        lightgbm_model,
        lightgbm_model.booster_,
    ):
        assert_loads(model)
