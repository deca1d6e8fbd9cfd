"""The least that a nightly job does, in `prediction_script.py MODEL DATA OUTPUT.parquet`."""

import sys

import joblib
import pandas as pd

model_path, data_path, output_path = sys.argv[1:]
features = pd.read_csv(data_path).drop(columns="target")
probabilities = joblib.load(model_path).predict_proba(features)[:, 1]
pd.DataFrame({"probability": probabilities}).to_parquet(output_path)
