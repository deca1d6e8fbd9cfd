"""A linear model whose effects have closed forms, and samples from its population."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import xplain_cli as xplain

FEATURES = ["income", "debt", "job", "unused"]


def sample_frame(row_count, seed):
    """`amount` is 2 × income - debt + (job is fixed), and `repaid` is a noisy threshold of it."""
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "income": generator.normal(10, 1, row_count).round(3),
            "debt": generator.exponential(1, row_count).round(3),
            "job": generator.choice(["fixed", "freelance", "none"], row_count, p=[0.6, 0.3, 0.1]),
            "unused": generator.normal(size=row_count).round(3),
        }
    )
    frame["amount"] = 2 * frame.income - frame.debt + (frame.job == "fixed")
    return frame.assign(repaid=(frame.amount + generator.logistic(size=row_count) > 19).astype(int))


def fit_pipeline(estimator, frame, target):
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["job"]), (SimpleImputer(), ["income", "debt"])
    )
    return make_pipeline(columns, estimator).fit(frame[FEATURES], frame[target])


REFERENCE = sample_frame(2000, seed=0)
REGRESSOR = fit_pipeline(LinearRegression(), REFERENCE, "amount")
CLASSIFIER = fit_pipeline(LogisticRegression(), REFERENCE, "repaid")


def monitor_frame(frame, model=REGRESSOR, **options):
    """Run the API without SHAP values, unless `options` asks for them."""
    defaults = {"background": REFERENCE, "shap_rows": 0, "jobs": 1}
    return xplain.monitor_drift(model, frame, **defaults | options)


def monitor_days(days, model=REGRESSOR, **options):
    """Monitor each frame of `days` as a period, labeled by its index."""
    frame = pd.concat(day.assign(day=index) for index, day in enumerate(days))
    return monitor_frame(frame, model, time="day", **options)
