"""Adding, replacing and ordering the periods of a history."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from jsonschema import validate
from msgspec import structs
from sklearn.linear_model import Ridge

import xplain_cli
from tests.helpers.workspace import ROOT
from tests.workflows.monitor.factories import (
    CLASSIFIER,
    REFERENCE,
    fit_pipeline,
    monitor_frame,
    sample_frame,
)
from xplain_cli.workflows.monitor.history import update_history
from xplain_cli.workflows.monitor.summary import summarize_result

DAY = sample_frame(200, seed=1)
BAD_DAY = DAY.assign(income=DAY.income * 100)
STORED_HISTORY = ROOT / "tests" / "workflows" / "stored" / "history-1"
SCHEMA_PATH = ROOT / "docs" / "schemas" / "monitor-history.json"


@pytest.fixture(scope="module")
def period(tmp_path_factory):
    directory = tmp_path_factory.mktemp("history")
    monitor_frame(DAY, history=directory)
    return update_history(directory, [])[0]


def record_labels(directory, period, labels):
    periods = [structs.replace(period, period=label) for label in labels]
    return [entry.period for entry in update_history(directory, periods)]


def test_rerun_replaces_its_period_and_only_the_latest_decides(tmp_path):
    assert not monitor_frame(BAD_DAY, period="monday", history=tmp_path).passed
    assert monitor_frame(DAY, period="tuesday", history=tmp_path).passed
    result = monitor_frame(BAD_DAY[:150], period="monday", history=tmp_path)
    assert [(entry.period, entry.row_count) for entry in result.periods] == [
        ("monday", 150),
        ("tuesday", 200),
    ]
    assert (result.passed, result.alerts[0].period) == (True, "monday")


@pytest.mark.parametrize(
    ("labels", "is_reversed"),
    [
        (["2024-02-01", "2024-01-31 evening"], True),
        (["2024-W10", "2024-W09"], True),
        (["day-10", "day-9"], True),
        (["31/01/2024", "01/02/2024"], False),
        (["31012024", "01022024"], False),
        (["20240201", "20240131"], True),
        (["wed", "thu", "fri"], False),
        (["a", "A", "../a", "a?"], False),
    ],
)
def test_periods_are_ordered_by_label_or_else_by_arrival(tmp_path, period, labels, is_reversed):
    record_labels(tmp_path, period, labels)
    assert record_labels(tmp_path, period, labels[:1]) == labels[:: -1 if is_reversed else 1]
    assert len({path.name.lower() for path in tmp_path.glob("period-*")}) == len(labels)


def test_summary_reports_a_history_only_if_one_is_kept(tmp_path):
    assert "No history was kept" in summarize_result(monitor_frame(DAY)).notes[-1]
    summary = summarize_result(monitor_frame(DAY, history=tmp_path))
    assert summary.notes[-1] == "The history has 1 period."


def test_future_period_that_decides_the_exit_code_gets_a_warning(tmp_path):
    assert monitor_frame(DAY, history=tmp_path).warnings == []
    assert monitor_frame(DAY, period="2204-01-31", history=tmp_path).warnings == []
    [warning] = monitor_frame(BAD_DAY, history=tmp_path).warnings
    assert "future period '2204-01-31'" in warning


def test_late_labels_alert_although_a_later_period_has_a_few_labels(tmp_path):
    options = {"model": CLASSIFIER, "target": "repaid", "history": tmp_path}
    partly_labeled = DAY.assign(repaid=DAY.repaid.where(DAY.index < 10))
    assert monitor_frame(partly_labeled, period="day-2", **options).passed
    result = monitor_frame(DAY.assign(repaid=1 - DAY.repaid), period="day-1", **options)
    assert [(alert.kind, alert.period) for alert in result.current_alerts] == [
        ("performance", "day-1")
    ]


def test_concurrent_runs_lose_no_period(tmp_path, period):
    labels = [f"run {letter}" for letter in "abcdefgh"]
    with ThreadPoolExecutor(len(labels)) as executor:
        views = executor.map(lambda label: record_labels(tmp_path, period, [label]), labels)
        assert sorted(map(len, views)) == list(range(1, len(labels) + 1))
    assert sorted(record_labels(tmp_path, period, [])) == labels


def test_interrupted_write_keeps_the_earlier_period(tmp_path, period, monkeypatch):
    update_history(tmp_path, [period])

    def interrupt(path, target):
        path.write_bytes(path.read_bytes()[:100])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", interrupt)
        with pytest.raises(KeyboardInterrupt):
            update_history(tmp_path, [structs.replace(period, row_count=1)])
    assert update_history(tmp_path, [structs.replace(period, period="next")])[0] == period


def test_new_model_reference_or_option_is_marked(tmp_path):
    ridge = fit_pipeline(Ridge(100), REFERENCE, "amount")
    setups = [{}, {}, {"model": ridge}, {"model": ridge, "background": REFERENCE[:500]}]
    setups.append(setups[-1] | {"where": "debt>=0"})
    for index, options in enumerate(setups):
        result = monitor_frame(BAD_DAY, period=str(index), history=tmp_path, **options)
    changes = [entry.changed for entry in result.periods]
    assert changes == [[], [], ["model"], ["reference"], ["options"]]
    assert [entry.alerts[0].since for entry in result.periods] == ["0", "0", "2", "3", "4"]
    assert "From 4, the options changed." in result.notes[-1]


def test_history_holds_no_ids_or_single_values(tmp_path):
    day = DAY.assign(customer=[f"customer-{i}" for i in range(len(DAY))])
    day = day.assign(job=[f"person-{i}" for i in range(len(DAY))])
    day.loc[0, "income"] = 987654
    assert monitor_frame(day, id="customer", history=tmp_path).alerts[0].feature == "job"
    (path,) = tmp_path.glob("period-*.json")
    assert not any(text in path.read_text() for text in ("customer-", "person-", "987654"))
    validate(json.loads(path.read_bytes()), json.loads(SCHEMA_PATH.read_bytes()))


@pytest.mark.parametrize(("row_count", "has_shap_means"), [(1, False), (4, False), (5, True)])
def test_history_holds_no_shap_values_of_single_rows(tmp_path, row_count, has_shap_means):
    result = monitor_frame(DAY[:row_count], shap_rows=20, history=tmp_path)
    income = update_history(tmp_path, [])[0].columns[0]
    assert (income.mean_shap is not None) == (income.mean_abs_shap is not None) == has_shap_means
    assert xplain_cli.save_result(result, tmp_path / "out", plots=row_count == 1)


def test_stored_history_of_version_1_opens(tmp_path):
    history = shutil.copytree(STORED_HISTORY, tmp_path / "history")
    for path in history.glob("*.json"):
        validate(json.loads(path.read_bytes()), json.loads(SCHEMA_PATH.read_bytes()))
    result = monitor_frame(DAY, period="2024-03-03", history=history)
    first, second, _ = result.periods
    assert (first.period, first.alerts, first.label_count) == ("2024-03-01", [], 500)
    assert (second.alerts[0].feature, second.alerts[0].kind) == ("income", "missing")
    assert xplain_cli.save_result(result, tmp_path / "out", plots=False)


@pytest.mark.parametrize(
    ("content", "expected"),
    [('{"history_version": 2}', "Upgrade xplain"), ('{"history_ver', "Restore the file")],
)
def test_unreadable_history_is_an_error_and_stays_unchanged(tmp_path, content, expected):
    (tmp_path / "period-x.json").write_text(content)
    with pytest.raises(xplain_cli.InputError, match=f"period-x.json.*{expected}"):
        monitor_frame(DAY, history=tmp_path)
    assert [path.read_text() for path in tmp_path.glob("*.json")] == [content]


@pytest.mark.parametrize(
    ("every", "expected"),
    [
        ("day", {"2020-12-31": 50, "2021-01-03": 100, "2021-01-04": 50}),
        ("week", {"2020-W53": 150, "2021-W01": 50}),
        ("month", {"2020-12": 50, "2021-01": 150}),
    ],
)
def test_time_column_is_split_at_calendar_boundaries(every, expected):
    times = ["2021-01-04 00:00", "2021-01-03 23:59", "2020-12-31 12:00", "2021-01-03 00:00"]
    result = monitor_frame(DAY.assign(at=pd.to_datetime(times * 50)), time="at", every=every)
    assert [(entry.period, entry.row_count) for entry in result.periods] == [*expected.items()]
