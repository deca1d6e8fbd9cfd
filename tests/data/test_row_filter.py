"""--where, compared with the same selections in pandas."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LinearRegression

import xplain_cli
from tests.helpers.frames import make_applicant_pipeline, make_mixed_applicants
from tests.helpers.images import make_noise_images

FEATURES, SCORE = make_mixed_applicants(120)
MODEL = make_applicant_pipeline(LinearRegression()).fit(FEATURES, SCORE)
TABLE = FEATURES.assign(
    zip=["02134", "2134", "90210"] * 40,
    band=["<=50K", ">50K", "a,b", "missing", None] * 24,
    day=pd.date_range("2024-01-01", periods=120),
    paid=[True, False] * 60,
    **{"x<3": np.arange(120) % 3},
)


def select_ids(table=TABLE, **options):
    return [row.id for row in xplain_cli.compute_shap_values(MODEL, table, **options).rows]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("age<=25", TABLE.age <= 25),
        (" AGE ≥ 60 ", TABLE.age >= 60),
        (["age>25", "age<40"], (TABLE.age > 25) & (TABLE.age < 40)),
        ("age==30,31, 32", TABLE.age.isin([30, 31, 32])),
        ("b<-0.5", TABLE.b < -0.5),
        ("b=missing", TABLE.b.isna()),
        ("b!=NA", TABLE.b.notna()),
        ("city=oslo,'Lima'", TABLE.city.isin(["Oslo", "Lima"])),
        ("city!=Oslo", TABLE.city != "Oslo"),
        ("city=Pune,missing", TABLE.city.isna() | (TABLE.city == "Pune")),
        ("zip=02134", TABLE.zip == "02134"),
        ("zip>3000", TABLE.zip == "90210"),
        ("band=<=50K", TABLE.band == "<=50K"),
        ("band=a,b", TABLE.band == "a,b"),
        ("band=missing", TABLE.band == "missing"),
        ("band=NA", TABLE.band.isna()),
        ("day>=2024-04-01", TABLE.day >= "2024-04-01"),
        ("paid=true", TABLE.paid),
        ("x<3=1,0", TABLE["x<3"] < 2),
    ],
)
def test_where_selects_the_same_rows_as_pandas(where, expected):
    assert select_ids(where=where) == np.flatnonzero(expected).tolist()


def test_where_combines_with_rows_and_sample():
    assert select_ids(where="paid=true", rows=[9, 8, 1, 2]) == [8, 2]
    sampled_ids = select_ids(where="paid=true", sample=50)
    assert len(sampled_ids) == 50
    assert TABLE.paid[sampled_ids].all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "agee<3"}, "no column 'agee'. Did you mean 'age'"),
        ({"where": "city=Olso"}, "no category 'Olso'. Did you mean 'Oslo'"),
        ({"where": "city<Oslo"}, "needs numbers or dates"),
        ({"where": "city="}, "must have the form"),
        ({"where": "age"}, "must have the form"),
        ({"where": "age>__import__('os')"}, "needs a number"),
        ({"where": "age<nan"}, "needs a number"),
        ({"where": "day<yesterday"}, "needs a date"),
        ({"where": "25<age<40"}, "one condition for each"),
        ({"where": "age>200"}, "'age>200' matches no row"),
        ({"where": ["city=Oslo", "city=Lima"]}, "no row of DATA satisfies all"),
        ({"where": "paid=true", "rows": [1]}, "none of the rows that rows="),
    ],
)
def test_where_rejects_invalid_conditions(options, message):
    with pytest.raises(xplain_cli.XplainError, match=message) as error:
        select_ids(**options)
    assert error.value.parameter == "where"


def test_where_from_a_config_keeps_the_background_and_is_recorded(xplain):
    config = xplain.directory / "config.toml"
    config.write_text('where = ["zip=02134", "day<2024-03-01"]')
    expected = xplain("shap", MODEL, TABLE)
    saved = xplain.out.rename(xplain.directory / "all")
    actual = xplain("shap", MODEL, TABLE, "--config", config)
    assert [row["id"] for row in actual["rows"]] == list(range(0, 60, 3))
    for row in actual["rows"]:
        assert row["values"] == pytest.approx(expected["rows"][row["id"]]["values"])
    assert actual["run"]["options"]["where"] == ["zip=02134", "day<2024-03-01"]
    selected = xplain.out.rename(xplain.directory / "selected")
    assert "--where" in xplain.get_error("diff", saved, selected, "--where", "age<30")


def test_where_applies_to_the_table_of_a_network_but_not_to_images():
    table = TABLE[["a", "age", "zip"]]
    options = {"where": "zip=90210", "outputs": "logits"}
    result = xplain_cli.compute_saliency(
        torch.nn.Linear(2, 2), table, columns=["a", "age"], **options
    )
    assert [row.id for row in result.rows] == list(range(2, 120, 3))
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(48, 2))
    with pytest.raises(xplain_cli.XplainError, match="does not apply to images"):
        xplain_cli.compute_saliency(
            network, make_noise_images(2, 4, 4, 3), preprocess="plain", **options
        )
