"""Adding a period to a history of a year, beside adding the first, for a table of 50 columns."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
import pandas as pd
from msgspec import structs
from sklearn.linear_model import LogisticRegression

from benchmarks.measure import Comparison, build_xplain_arguments, measure_wall_seconds
from xplain_cli.workflows.monitor.history import update_history

_COLUMN_COUNT, _DAY_COUNT = 50, 365
_ALLOWED_SECONDS, _ALLOWED_MEGABYTES = 1.0, 20


def compare_with_peers():
    generator = np.random.default_rng(0)
    features = pd.DataFrame(generator.normal(size=(3000, _COLUMN_COUNT))).add_prefix("column_")
    labels = (features.sum(axis=1) + generator.normal(size=len(features)) > 0).astype(int)
    with TemporaryDirectory() as name:
        directory = Path(name)
        model, reference, day, history = (
            directory / file for file in ("model.pkl", "reference.csv", "day.csv", "history")
        )
        joblib.dump(LogisticRegression().fit(features, labels), model)
        features.assign(target=labels)[:2000].to_csv(reference, index=False)
        features.assign(target=labels)[2000:].to_csv(day, index=False)
        flags = ["--background", reference, "--target", "target", "--history", history]
        arguments = build_xplain_arguments(
            "monitor", model, day, directory, *flags, "--period", _DAY_COUNT
        )
        first_seconds = measure_wall_seconds(arguments)
        (period,) = update_history(history, [])
        earlier = [structs.replace(period, period=str(index)) for index in range(1, _DAY_COUNT)]
        update_history(history, earlier)
        last_seconds = measure_wall_seconds(arguments)
        megabytes = sum(path.stat().st_size for path in history.iterdir()) / 1e6
        period_count = len(json.loads((directory / "monitor.json").read_bytes())["periods"])
    yield Comparison(
        f"`monitor`, with plots, period {_DAY_COUNT} of a history",
        last_seconds,
        "the first period",
        first_seconds,
        first_seconds / (first_seconds + _ALLOWED_SECONDS),
        f"{last_seconds - first_seconds:+.2f} s; {period_count} periods in {megabytes:.1f} MB",
        period_count == _DAY_COUNT and megabytes < _ALLOWED_MEGABYTES,
    )
