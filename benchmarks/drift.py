"""Simulate `monitor` on normal days, on planted faults and on a slow drift.

Usage: python -m benchmarks.drift [DAYS]

The reference is the model's own training rows, which is the harder case: the model scores them
better than any day's rows. The exit code is 1 if a requirement is missed.
"""

import sys
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

import xplain_cli as xplain

_MAX_ALERT_RATE = 0.01
_MAX_ROWS_PER_CALL = 500_000
_FAULT_ROWS, _FAULT_REPEATS = 1000, 20
_POSTCODE_WEIGHTS = 1 / np.arange(1, 3001)


def sample_applicants(row_count, generator):
    """Sample skewed, tied, missing, rare and high-cardinality columns, and the label `repaid`."""
    age = generator.normal(40, 10, row_count).round()
    income = np.exp(generator.normal(7 + age / 80, 0.4)).round(2)
    assets = generator.exponential(5000, row_count).round(-2) * (generator.random(row_count) < 0.7)
    jobs = ["fixed", "freelance", "part-time", "other"]
    postcodes = generator.choice(3000, row_count, p=_POSTCODE_WEIGHTS / _POSTCODE_WEIGHTS.sum())
    frame = pd.DataFrame(
        {
            "score": generator.normal(600, 50, row_count).round(1),
            "age": age,
            "income": np.where(generator.random(row_count) < 0.08, np.nan, income),
            "assets": assets,
            "job": generator.choice(jobs, row_count, p=[0.6, 0.25, 0.149, 0.001]),
            "defaulted": (generator.random(row_count) < 0.02).astype(int),
            "postcode": np.strings.add("P", postcodes.astype(str)),
            "unused": generator.normal(size=row_count).round(3),
        }
    )
    margin = (frame.score - 600) / 45 + 1.5 * (np.log(income) - 7.5) + np.log1p(assets / 2000) / 2
    margin += 1.0 * (frame.job == "fixed") - 2 * frame.defaulted - 1.0 * frame.income.isna()
    return frame.assign(repaid=(generator.random(row_count) < expit(margin - 0.3)).astype(int))


def _blank_income(day, generator):
    return day.income.mask(generator.random(len(day)) < 0.4)


FAULTS = {
    "unit change": ("assets", "unit_change", lambda day, _: day.assets * 100),
    "blanking": ("income", "missing", _blank_income),
    "renaming": ("job", "renamed_category", lambda day, _: day.job.replace("fixed", "permanent")),
    "half a deviation": ("score", "shift", lambda day, _: day.score + 25),
    "constant": ("score", "constant", lambda day, _: 600.0),
}
"""By name: the column, the expected kind of alert, and a function for the column's new values."""


@dataclass
class Simulation:
    seed: int
    reference_rows: int = 3000

    @cached_property
    def generator(self):
        return np.random.default_rng(self.seed)

    @cached_property
    def reference(self):
        return sample_applicants(self.reference_rows, self.generator)

    @cached_property
    def model(self):
        encoder = OneHotEncoder(handle_unknown="ignore", max_categories=8, sparse_output=False)
        columns = make_column_transformer(
            (encoder, ["job", "postcode"]), ("drop", ["unused"]), remainder="passthrough"
        )
        booster = XGBClassifier(n_estimators=40, max_depth=4, n_jobs=1, random_state=0)
        features = self.reference.drop(columns="repaid")
        return make_pipeline(columns, booster).fit(features, self.reference.repaid)

    def sample_day(self, row_count):
        return sample_applicants(row_count, self.generator)

    def monitor_days(self, days, **options):
        """Return the judged period of each frame in `days`. Alerts need no SHAP values."""
        data = pd.concat(day.assign(day=index) for index, day in enumerate(days))
        options = {"target": "repaid", "time": "day", "shap_rows": 0, "jobs": 1} | options
        return xplain.monitor_drift(self.model, data, background=self.reference, **options).periods

    def simulate_normal_days(self, day_count, max_rows, **options):
        """Return the periods of days whose sizes are log-uniform from 100 to `max_rows`."""
        sizes = self.generator.permutation(np.geomspace(100, max_rows, day_count).astype(int))
        batches = np.array_split(sizes, -(-sizes.sum() // _MAX_ROWS_PER_CALL))
        return [
            period
            for batch in batches
            for period in self.monitor_days(map(self.sample_day, batch), **options)
        ]

    def simulate_fault(self, name, day_count):
        """Return the first alert, or None, of each of `day_count` days with the fault `name`."""
        column, _, corrupt = FAULTS[name]
        days = [self.sample_day(_FAULT_ROWS) for _ in range(day_count)]
        periods = self.monitor_days(
            day.assign(**{column: corrupt(day, self.generator)}) for day in days
        )
        return [next(iter(period.alerts), None) for period in periods]

    def simulate_slow_drift(self, day_count, start, daily_shift):
        """From the day `start`, `score` moves by `daily_shift` standard deviations a day."""
        days = [self.sample_day(_FAULT_ROWS) for _ in range(day_count)]
        return self.monitor_days(
            day.assign(score=day.score + 50 * daily_shift * max(index - start, 0))
            for index, day in enumerate(days)
        )


def main(day_count):
    simulation, results = Simulation(seed=0), []
    periods = simulation.simulate_normal_days(day_count, 100_000)
    alerts = [alert for period in periods for alert in period.alerts[:1]]
    print(f"Normal days of 100 to 100,000 rows: {len(alerts)} of {day_count} alert")
    results.append(len(alerts) <= _MAX_ALERT_RATE * day_count)
    for name, (column, kind, _) in FAULTS.items():
        alerts = [alert for alert in simulation.simulate_fault(name, _FAULT_REPEATS) if alert]
        kinds = [alert.kind for alert in alerts if alert.feature == column]
        print(
            f"{name}: {column} is first on {len(kinds)} of {_FAULT_REPEATS} days, "
            f"as {kind} on {kinds.count(kind)}"
        )
        results.append(len(kinds) == _FAULT_REPEATS)
    periods = simulation.simulate_slow_drift(60, start=10, daily_shift=0.01)
    alert = next((alert for period in periods for alert in period.alerts), None)
    print(
        "A drift of 0.01 deviations a day from day 10: "
        + (f"first alert on day {alert.period}. {alert.text}" if alert else "no alert")
    )
    results.append(alert is not None and alert.feature == "score")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 300))
