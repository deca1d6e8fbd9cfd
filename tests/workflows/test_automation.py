"""The xplain commands of the cron line and the GitHub Actions job, as the docs print them."""

import json
import re
import shlex
import shutil
from pathlib import Path

import joblib
import pytest
import yaml
from typer.testing import CliRunner

from tests.helpers.workspace import ROOT, get_app

PAGE = (ROOT / "docs" / "automation.md").read_text(encoding="utf-8")
TRAINING_ROW_COUNT = 3000


def parse_commands(language):
    (block,) = re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
    return [shlex.split(words) for words in re.findall(r"(?:^|&& |run: )xplain ([^&\n]+)", block)]


def run_commands(language):
    return [
        (words[0], CliRunner().invoke(get_app(), words).exit_code)
        for words in parse_commands(language)
    ]


@pytest.fixture(scope="module")
def project_template(tmp_path_factory, credit, retrain):
    directory, training_rows = tmp_path_factory.mktemp("project"), credit[:TRAINING_ROW_COUNT]
    for name, seed in (("released.pkl", 1), ("model.pkl", 2)):
        joblib.dump(retrain(training_rows.sample(frac=0.9, random_state=seed)), directory / name)
    training_rows.to_csv(directory / "train.csv", index=False)
    credit[TRAINING_ROW_COUNT:].to_csv(directory / "holdout.csv", index=False)
    shutil.copy(ROOT / "docs" / "examples" / "release.toml", directory)
    return directory


@pytest.fixture(autouse=True)
def _enter_project_copy(project_template, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(project_template, tmp_path / "project"))


def test_the_cron_line_alerts_only_on_a_bad_day(credit):
    today = credit.sample(500, random_state=0)
    today.drop(columns="Status").to_csv("today.csv", index=False)
    assert run_commands("crontab") == [("monitor", 0)]
    today.assign(Assets=100 * today.Assets).to_csv("today.csv", index=False)
    assert run_commands("crontab") == [("monitor", 1)]
    today.to_csv("labeled.csv", index=False)
    assert run_commands("console") == [("monitor", 1)]
    result = json.loads(Path("monitor/monitor.json").read_bytes())
    assert [period["label_count"] for period in result["periods"]] == [500, 500]
    assert (result["alerts"][0]["feature"], result["alerts"][0]["kind"]) == (
        "Assets",
        "unit_change",
    )


def test_actions_job_passes_for_equivalent_retrained_model():
    assert run_commands("yaml") == [("diff", 0), ("check", 0)]
    (summary,) = re.findall(r"run: cat (\S+)", PAGE)
    assert "Passed 18 checks" in Path(summary).read_text(encoding="utf-8")


def test_actions_job_fails_for_inverted_labels(credit, retrain):
    rows = credit[:TRAINING_ROW_COUNT]
    joblib.dump(retrain(rows.replace({"Status": {"good": "bad", "bad": "good"}})), "model.pkl")
    assert CliRunner().invoke(get_app(), parse_commands("yaml")[-1]).exit_code == 1
    checks = json.loads(Path("explained/check.json").read_bytes())["checks"]
    failures = {check["name"]: check["text"] for check in checks if not check["passed"]}
    assert {"min-score:roc_auc", "increasing:Seniority", "reason-change"} <= failures.keys()
    assert "inverted" in failures["min-score:roc_auc"]


def test_actions_job_writes_summary_when_diff_fails():
    Path("released.pkl").write_bytes(b"not a model")
    (block,) = re.findall(r"^```yaml\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
    steps = yaml.safe_load(block)["jobs"]["check"]["steps"]
    diff_index = next(i for i, step in enumerate(steps) if "xplain diff" in step.get("run", ""))
    assert {step.get("if") for step in steps[diff_index + 1 :]} == {"${{ !cancelled() }}"}
    assert run_commands("yaml") == [("diff", 2), ("check", 2)]
    assert "released.pkl" in Path("explained/check.md").read_text(encoding="utf-8").replace(
        "\\", ""
    )
