"""Train the sample models: `python sample_models/train.py [DIRECTORY]`.

Needs only scikit-learn, pandas and xgboost. See README.md beside this file.
"""

import sys
from pathlib import Path

import joblib
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBRegressor

HERE = Path(__file__).parent
DATA = HERE.parent / "sample_data"


def train_credit():
    """Gradient boosting behind a one-hot step: will a loan be repaid?"""
    rows = pd.read_csv(DATA / "credit.csv")
    features = rows.drop(columns="Status")
    text = ["Home", "Marital", "Records", "Job"]
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), text),
        remainder="passthrough",
    )
    trees = HistGradientBoostingClassifier(max_iter=120, max_depth=4, learning_rate=0.07)
    return make_pipeline(encode, trees).fit(features, rows.Status)


def train_penguins():
    """Logistic regression with imputation and scaling: which of three species?"""
    rows = pd.read_csv(DATA / "penguins.csv")
    features = rows.drop(columns=["species", "year"])
    text = ["island", "sex"]
    prepare = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), text),
        remainder=make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
    )
    return make_pipeline(prepare, LogisticRegression()).fit(features, rows.species)


def train_diabetes():
    """XGBoost: how far has the disease progressed a year later?"""
    rows = pd.read_csv(DATA / "diabetes.csv")
    trees = XGBRegressor(n_estimators=60, max_depth=3, learning_rate=0.1, random_state=0)
    return trees.fit(rows.drop(columns="progression"), rows.progression)


if __name__ == "__main__":
    output_directory = Path(sys.argv[1]) if len(sys.argv) > 1 else HERE
    trainers = {"credit": train_credit, "penguins": train_penguins, "diabetes": train_diabetes}
    for name, train in trainers.items():
        joblib.dump(train(), output_directory / f"{name}.pkl", compress=3)
