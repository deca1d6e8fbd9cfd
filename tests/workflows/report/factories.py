"""Models with known behavior, and readers for a report's output."""

import json
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

METHODS = (
    "shap importance effects reasons counterfactual surrogate lime prototypes similar describe"
)
METHODS = [*METHODS.split(), "anchors"]
OPTIONAL_METHODS = {"evaluate", "fairness", "diff"}
"""These need --target, --sensitive and --baseline."""

# Each would leave a mark on the page, or break its structure, if it were read as markup.
HOSTILE_NUMERIC_COLUMN = "</script><img src=x onerror=window.marked=1>"
HOSTILE_CATEGORICAL_COLUMN = "\"'><b id=marked>{{ 7*7 }} $x$ &amp; <!--<script>" + "W" * 70
HOSTILE_CATEGORIES = ["<svg onload=window.marked=1>", "__proto__", "</td></table>שלום"]
HOSTILE_CLASSES = ['"><i id=marked>no', "</option></select>yes"]
HOSTILE_IDS = ["007", "7", "77", "</script><script>window.marked=1</script>", "9007199254740993"]


def skip_all_except(*methods):
    return "--skip", ",".join(
        name for name in (*METHODS, *sorted(OPTIONAL_METHODS)) if name not in methods
    )


def make_numeric_frame(rows=150, columns="abcd"):
    feature_matrix = np.random.default_rng(0).normal(size=(rows, len(columns))).round(2)
    return pd.DataFrame(feature_matrix, columns=list(columns))


def make_lending_model():
    """Return a model that predicts "yes" if 2a - b is positive, and its rows."""
    frame = make_numeric_frame()
    model = LogisticRegression().fit(frame, np.where(frame.a > 0, "yes", "no"))
    model.coef_, model.intercept_ = np.array([[2.0, -1.0, 0.0, 0.0]]), np.array([0.001])
    return model, frame


def make_markup_model():
    """A model, and its rows with an `id` column."""
    frame = make_numeric_frame(120, [HOSTILE_NUMERIC_COLUMN, "constructor"])
    frame[HOSTILE_CATEGORICAL_COLUMN] = HOSTILE_CATEGORIES * 40
    score = frame[HOSTILE_NUMERIC_COLUMN] + (
        frame[HOSTILE_CATEGORICAL_COLUMN] == HOSTILE_CATEGORIES[0]
    )
    encoder = make_column_transformer(
        (OneHotEncoder(), [HOSTILE_CATEGORICAL_COLUMN]), remainder="passthrough"
    )
    model = make_pipeline(encoder, LogisticRegression())
    model.fit(frame, np.array(HOSTILE_CLASSES)[(score > 0.3).astype(int)])
    ids = HOSTILE_IDS + [f"Cust-{n}" for n in range(len(frame) - len(HOSTILE_IDS))]
    return model, frame.assign(id=ids)


def read_result(xplain, command):
    return json.loads((xplain.out / f"{command}.json").read_bytes())


def read_page(xplain):
    return (xplain.out / "report.html").read_text(encoding="utf-8")


def read_page_data(xplain):
    return json.loads(re.search(r'id="page-data">(.*?)</script>', read_page(xplain), re.DOTALL)[1])


def read_field(xplain, key):
    """Return each table row's value of the field `key`, with categories as text."""
    field = next(field for field in read_page_data(xplain)["fields"] if field["key"] == key)
    if field["kind"] != "category":
        return field["values"]
    return [None if code is None else field["categories"][code] for code in field["values"]]


def read_page_text(xplain):
    return " ".join(ParsedPage(read_page(xplain)).text.split())


def index_runs(report):
    return {run["method"]: run for run in report["methods"]}


def find_methods_with_status(report, status):
    return {run["method"] for run in report["methods"] if run["status"] == status}


class ParsedPage(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += "" if self.lasttag == "script" else data
