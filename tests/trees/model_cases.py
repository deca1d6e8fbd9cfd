"""Small tree models of every family and training mode. CatBoost's are in test_catboost.py."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn import ensemble, tree
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler

XGBOOST_VERSION = tuple(int(part) for part in xgboost.__version__.split(".")[:2])


@dataclass
class ModelCase:
    fit: Callable
    """From features and target to a fitted model."""
    predict_margin: Callable
    """From the model and rows to its own margin."""
    target: str = "value"
    has_missing: bool = True
    has_categories: bool = False
    unit: str = "value"


def make_training_data(case, seed, rows=160):
    """Generate decimals, timestamps and small integers, which expose rounding at thresholds."""
    rng = np.random.default_rng(seed)
    category_codes = rng.integers(5, size=rows)
    features = pd.DataFrame(
        {
            "price": rng.normal(size=rows).round(1),
            "kind": pd.Categorical.from_codes(
                category_codes, ["north", "east", "NA", "west", "south"]
            ),
            "seen at": 1.7e9 + rng.integers(2000, size=rows),
            "count": rng.integers(-1, 3, size=rows).astype(float),
        }
    )
    is_late = features["seen at"] > 1.7e9 + 900
    signal = (
        features.price * is_late
        + np.array([0, 2, -1, 1, -2])[category_codes]
        + (features["count"] == 0)
    )
    signal += 0.3 * rng.normal(size=rows)
    if not case.has_categories:
        features["kind"] = category_codes.astype(float)
    if case.has_missing:
        features = features.mask(rng.random(features.shape) < 0.08)
    targets = {
        "value": signal,
        "positive": np.exp(signal / 2),
        "two values": np.column_stack([signal, is_late * 3.0]),
        "binary": (signal > 0).astype(int),
        "three classes": np.digitize(signal, [-0.5, 1.0]),
    }
    return features, targets[case.target]


def predict_values(model, rows):
    return model.predict(rows)


def predict_probabilities(model, rows):
    return model.predict_proba(rows)


def predict_decision_scores(model, rows):
    return model.decision_function(rows)


def predict_xgboost_margin(model, rows):
    if isinstance(model, xgboost.Booster):
        return model.predict(xgboost.DMatrix(rows), output_margin=True)
    return model.predict(rows, output_margin=True)


def predict_lightgbm_margin(model, rows):
    return model.predict(rows, raw_score=True)


def predict_path_length(model, rows):
    """Invert the anomaly score's definition, for 64 samples per tree."""
    return -np.log2(-model.score_samples(rows)) * 2 * (np.log(63) + np.euler_gamma - 63 / 64)


def make_trainer(estimator_class, **settings):
    return lambda X, y: estimator_class(random_state=0, **settings).fit(X, y)


def make_xgboost_trainer(estimator_class=xgboost.XGBRegressor, **settings):
    return make_trainer(estimator_class, **{"n_estimators": 5, "max_depth": 4} | settings)


def make_lightgbm_trainer(estimator_class=lightgbm.LGBMRegressor, **settings):
    small_params = {
        "min_child_samples": 4,
        "min_data_per_group": 4,
        "cat_smooth": 1,
        "num_leaves": 9,
    }
    return make_trainer(estimator_class, n_estimators=5, verbose=-1, **small_params, **settings)


def fit_early_stopped_xgboost(X, y):
    model = xgboost.XGBRegressor(n_estimators=60, learning_rate=0.9, early_stopping_rounds=4)
    model.fit(X[:100], y[:100], eval_set=[(X[100:], y[100:])], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    return model


def fit_early_stopped_lightgbm(X, y):
    model = lightgbm.LGBMRegressor(learning_rate=0.9, min_child_samples=3, verbose=-1)
    stop = [lightgbm.early_stopping(4, verbose=False)]
    return model.fit(X[:100], y[:100], eval_set=[(X[100:], y[100:])], callbacks=stop)


def fit_lightgbm_with_ordered_categories(X, y):
    return make_lightgbm_trainer()(X.assign(kind=X.kind.cat.as_ordered()), y)


def make_one_hot_trainer(final, sparse=False):
    def fit(X, y):
        numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
        prepare = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore"), ["kind"]),
            (numbers, ["price"]),
            (make_pipeline(SimpleImputer(), KBinsDiscretizer(4, strategy="uniform")), ["seen at"]),
            remainder=SimpleImputer(),
            sparse_threshold=float(sparse),
        ).fit(X)
        return make_pipeline(prepare, final(prepare.transform(X), y))

    return fit


def make_pipeline_predictor(predict_margin):
    return lambda model, rows: predict_margin(model[-1], model[0].transform(rows))


def predict_log_values(model, rows):
    return np.log(model.predict(rows))


BINARY = {"target": "binary", "unit": "log_odds"}
MULTICLASS = {"target": "three classes", "unit": "margin"}
POISSON = {"target": "positive", "unit": "log"}
MULTICLASS_PROBABILITY = {"target": "three classes", "unit": "probability"}
ADABOOST_PARAMS = {"n_estimators": 4, "estimator": tree.DecisionTreeClassifier(max_depth=2)}
HISTOGRAM_PARAMS = {"max_iter": 5, "min_samples_leaf": 4}
Forest, Boosting = ensemble.RandomForestRegressor, ensemble.GradientBoostingClassifier

CASES = {
    "tree": ModelCase(make_trainer(tree.DecisionTreeRegressor), predict_values),
    "forest": ModelCase(make_trainer(Forest, n_estimators=3), predict_values),
    "forest, two outputs": ModelCase(
        make_trainer(Forest, n_estimators=3), predict_values, "two values"
    ),
    "forest, three classes": ModelCase(
        make_trainer(ensemble.RandomForestClassifier, n_estimators=3, class_weight="balanced"),
        predict_probabilities,
        **MULTICLASS_PROBABILITY,
    ),
    "extra trees": ModelCase(
        make_trainer(ensemble.ExtraTreesClassifier, n_estimators=3),
        predict_probabilities,
        has_missing=False,
        **MULTICLASS_PROBABILITY,
    ),
    "bagging": ModelCase(
        make_trainer(
            ensemble.BaggingClassifier, n_estimators=3, max_features=3, bootstrap_features=True
        ),
        predict_probabilities,
        **MULTICLASS_PROBABILITY,
    ),
    "adaboost": ModelCase(
        make_trainer(ensemble.AdaBoostClassifier, **ADABOOST_PARAMS),
        predict_decision_scores,
        has_missing=False,
        **BINARY,
    ),
    "adaboost, three classes": ModelCase(
        make_trainer(ensemble.AdaBoostClassifier, **ADABOOST_PARAMS),
        lambda model, rows: model.decision_function(rows) / 2,
        has_missing=False,
        **MULTICLASS,
    ),
    "boosting": ModelCase(
        make_trainer(Boosting, n_estimators=4), predict_decision_scores, has_missing=False, **BINARY
    ),
    "boosting, three classes": ModelCase(
        make_trainer(Boosting, n_estimators=3),
        predict_decision_scores,
        has_missing=False,
        **MULTICLASS,
    ),
    "boosting, exponential": ModelCase(
        make_trainer(Boosting, n_estimators=4, loss="exponential"),
        predict_decision_scores,
        "binary",
        False,
        unit="margin",
    ),
    "boosting, stopped early": ModelCase(
        make_trainer(ensemble.GradientBoostingRegressor, learning_rate=0.9, n_iter_no_change=2),
        predict_values,
        has_missing=False,
    ),
    "histogram boosting": ModelCase(
        make_trainer(ensemble.HistGradientBoostingClassifier, **HISTOGRAM_PARAMS),
        predict_decision_scores,
        **MULTICLASS,
    ),
    "histogram boosting, categories": ModelCase(
        make_trainer(
            ensemble.HistGradientBoostingRegressor,
            categorical_features=["kind"],
            **HISTOGRAM_PARAMS,
        ),
        predict_values,
        has_categories=True,
    ),
    "histogram boosting, poisson": ModelCase(
        make_trainer(ensemble.HistGradientBoostingRegressor, loss="poisson", **HISTOGRAM_PARAMS),
        predict_log_values,
        **POISSON,
    ),
    "isolation forest": ModelCase(
        make_trainer(ensemble.IsolationForest, n_estimators=4, max_samples=64, max_features=3),
        predict_path_length,
        has_missing=False,
        unit="path_length",
    ),
    "forest behind one-hot": ModelCase(
        make_one_hot_trainer(make_trainer(Forest, n_estimators=3)),
        predict_values,
        has_categories=True,
    ),
    "xgboost": ModelCase(
        make_xgboost_trainer(xgboost.XGBClassifier), predict_xgboost_margin, **BINARY
    ),
    "xgboost, three classes": ModelCase(
        make_xgboost_trainer(xgboost.XGBClassifier), predict_xgboost_margin, **MULTICLASS
    ),
    "xgboost, poisson": ModelCase(
        make_xgboost_trainer(objective="count:poisson"), predict_xgboost_margin, **POISSON
    ),
    "xgboost, dart": ModelCase(
        make_xgboost_trainer(booster="dart", rate_drop=0.5), predict_xgboost_margin
    ),
    "xgboost, zero is missing": ModelCase(
        make_xgboost_trainer(missing=0.0), predict_xgboost_margin, has_missing=False
    ),
    "xgboost, pruned": ModelCase(
        make_xgboost_trainer(tree_method="exact", gamma=4.0), predict_xgboost_margin
    ),
    "xgboost, forest": ModelCase(
        make_xgboost_trainer(xgboost.XGBRFRegressor), predict_xgboost_margin
    ),
    "xgboost, two outputs": ModelCase(make_xgboost_trainer(), predict_xgboost_margin, "two values"),
    "xgboost, stopped early": ModelCase(fit_early_stopped_xgboost, predict_xgboost_margin),
    "xgboost, bare": ModelCase(
        lambda X, y: xgboost.train(
            {"objective": "multi:softmax", "num_class": 3}, xgboost.DMatrix(X, y), 3
        ),
        predict_xgboost_margin,
        **MULTICLASS,
    ),
    "xgboost, sparse": ModelCase(
        make_one_hot_trainer(make_xgboost_trainer(), sparse=True),
        predict_values,
        has_categories=True,
    ),
    "lightgbm": ModelCase(
        make_lightgbm_trainer(lightgbm.LGBMClassifier), predict_lightgbm_margin, **BINARY
    ),
    "lightgbm, three classes": ModelCase(
        make_lightgbm_trainer(lightgbm.LGBMClassifier), predict_lightgbm_margin, **MULTICLASS
    ),
    "lightgbm, categories": ModelCase(
        make_lightgbm_trainer(), predict_lightgbm_margin, has_categories=True
    ),
    "lightgbm, ordered categories": ModelCase(
        fit_lightgbm_with_ordered_categories, predict_lightgbm_margin, has_categories=True
    ),
    "lightgbm, poisson": ModelCase(
        make_lightgbm_trainer(objective="poisson"), predict_lightgbm_margin, **POISSON
    ),
    "lightgbm, dart": ModelCase(
        make_lightgbm_trainer(boosting_type="dart", drop_rate=0.5, skip_drop=0),
        predict_lightgbm_margin,
    ),
    "lightgbm, forest": ModelCase(
        make_lightgbm_trainer(boosting_type="rf", subsample=0.7, subsample_freq=1), predict_values
    ),
    "lightgbm, zero is missing": ModelCase(
        make_lightgbm_trainer(zero_as_missing=True), predict_lightgbm_margin
    ),
    "lightgbm, missing values unseen in training": ModelCase(
        lambda X, y: make_lightgbm_trainer()(X.fillna(1.0), y), predict_lightgbm_margin
    ),
    "lightgbm, stopped early": ModelCase(fit_early_stopped_lightgbm, predict_lightgbm_margin),
    "lightgbm, bare": ModelCase(
        lambda X, y: make_lightgbm_trainer(lightgbm.LGBMClassifier)(X, y).booster_,
        predict_lightgbm_margin,
        **BINARY,
    ),
    "lightgbm, sparse": ModelCase(
        make_one_hot_trainer(make_lightgbm_trainer(), sparse=True),
        make_pipeline_predictor(predict_lightgbm_margin),
        has_categories=True,
    ),
}

# Modes that only newer libraries can train.
if XGBOOST_VERSION >= (3, 1):
    CASES["xgboost, categories"] = ModelCase(
        make_xgboost_trainer(enable_categorical=True, max_cat_to_onehot=1),
        predict_xgboost_margin,
        has_categories=True,
    )
if XGBOOST_VERSION >= (3, 2):
    CASES["xgboost, vector leaves"] = ModelCase(
        make_xgboost_trainer(multi_strategy="multi_output_tree"),
        predict_xgboost_margin,
        "two values",
    )
if "categorical_features" in signature(Forest).parameters:
    for family in (Forest, ensemble.ExtraTreesRegressor):
        CASES[f"{family.__name__}, categories"] = ModelCase(
            make_trainer(family, n_estimators=3, categorical_features=["kind"]),
            predict_values,
            has_categories=True,
        )
