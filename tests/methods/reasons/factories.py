"""A scorecard with known coefficients, its data, and a reader of reasons."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder


def make_borrowers():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "Income": np.arange(1.0, 101),
            "Debt": rng.permutation(100),
            "Home": np.tile(["rent", "owner", "owner", "parents"], 25),
        }
    )


def make_scorecard(rows):
    """Log-odds of `bad`: 4 if renting, 9 if Income is missing, -0.1 Income, +0.02 Debt."""
    encode = make_column_transformer(
        (OneHotEncoder(categories=[["owner", "parents", "rent"]]), ["Home"]),
        (SimpleImputer(strategy="constant", fill_value=-90), ["Income"]),
        remainder="passthrough",
    )
    model = make_pipeline(encode, LogisticRegression())
    model.fit(rows, np.resize(["bad", "good"], len(rows)))
    model[-1].coef_, model[-1].intercept_ = -np.array([[0, 0, 4, -0.1, 0.02]]), np.array([-1.0])
    return model


def get_reason_texts(row):
    return [reason["text"] for reason in row["reasons"]]
