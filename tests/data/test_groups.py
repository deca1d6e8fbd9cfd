"""Parsing --group, and detecting dummy columns."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from xplain_cli.data.groups import merge_dummy_groups

COLORS = pd.DataFrame({"color": np.resize(["red", "green", "dark_blue"], 60)})
BINARY_COLUMNS = pd.DataFrame(
    {"has_car": np.arange(60) % 2, "has_home": np.arange(60) % 5 == 0}
).astype(int)


def get_merged_names(xplain, features):
    _, data = xplain.prepare_inputs(LinearRegression().fit(features, np.arange(60)), features)
    return [
        group.name
        for group in merge_dummy_groups(data.groups, data.columns, data.rows.feature_matrix)
    ]


@pytest.mark.parametrize("drop_first", [False, True])
def test_dummies_are_merged_and_other_binary_columns_are_not(xplain, drop_first):
    dummies = pd.get_dummies(COLORS, drop_first=drop_first, dtype=int)
    assert get_merged_names(xplain, BINARY_COLUMNS.join(dummies)) == [
        "has_car",
        "has_home",
        "color",
    ]


def test_dummies_without_prefix_are_merged(xplain):
    dummies = pd.get_dummies(COLORS.color, dtype=int)
    assert get_merged_names(xplain, BINARY_COLUMNS.join(dummies))[2:] == ["dark_blue / green / red"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--group", "has_car,has_home"], "NAME=A,B"),
        (["--group", "g=has_cat"], "Did you mean 'has_car'?"),
        (["--group", "g=has_car", "--group", "h=has_car"], "two groups"),
        (["--group", "has_home=has_car"], "is taken"),
    ],
)
def test_invalid_groups_are_rejected(xplain, flags, cause):
    assert cause in xplain.get_error(
        "shap", LinearRegression().fit(BINARY_COLUMNS, range(60)), BINARY_COLUMNS, *flags
    )
