"""Workloads of `breadth`: `python -m benchmarks.synthetic DIRECTORY MODEL COLUMNS ROWS`."""

import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier

_TRAINING_ROWS = 3000


def make_table(model, columns, rows, seed):
    generator = np.random.default_rng(seed)
    numbers = generator.normal(size=(rows, columns)).round(3)
    score = numbers @ (1 / np.arange(1, columns + 1)) + numbers[:, 1] * numbers[:, 2]
    score += generator.normal(scale=0.5, size=rows)
    frame = pd.DataFrame(numbers).add_prefix("x")
    if model == "sparse":
        shop = (generator.integers(1000) + np.arange(rows)) % 1000
        frame = frame.iloc[:, :-1].assign(shop=[f"shop {number}" for number in shop])
        score += np.sin(shop)
    cuts = np.linspace(-2, 2, 9) if model == "classes" else [0]
    return frame.assign(target=np.digitize(score, cuts))


def make_estimator(model):
    shops = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["shop"]),
        remainder="passthrough",
        sparse_threshold=1,
    )
    return {
        "forest": RandomForestClassifier(random_state=0),
        "booster": XGBClassifier(),
        "linear": make_pipeline(StandardScaler(), LogisticRegression()),
        "svm": make_pipeline(StandardScaler(), SVC()),
        "classes": XGBClassifier(n_estimators=50, max_depth=4),
        "sparse": make_pipeline(shops, LogisticRegression(max_iter=300)),
        "calibrated": CalibratedClassifierCV(XGBClassifier(n_estimators=50, max_depth=4), cv=3),
        "stack": StackingClassifier(
            [
                ("trees", XGBClassifier(n_estimators=50, max_depth=4)),
                ("linear", LogisticRegression()),
            ],
            cv=2,
        ),
    }[model]


def main(directory, model, columns, rows):
    directory.mkdir(parents=True, exist_ok=True)
    for seed, path in enumerate((directory / "old.pkl", directory / "new.pkl")):
        if not path.exists():
            training = make_table(model, columns, _TRAINING_ROWS, seed)
            joblib.dump(
                make_estimator(model).fit(training.drop(columns="target"), training.target), path
            )
    for count in (1000, rows):
        if not (path := directory / f"{count}.csv").exists():
            make_table(model, columns, count, seed=count + 2).to_csv(path, index=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], *map(int, sys.argv[3:]))
