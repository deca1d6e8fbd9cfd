"""Settings of the test process, and the fixtures that every directory uses."""

import gc
import os
import runpy

from xplain_cli.parallel.thread_limits import SINGLE_THREAD_ENVIRONMENT

os.environ.update(SINGLE_THREAD_ENVIRONMENT)
# LightGBM's estimators ignore OMP_NUM_THREADS, and their idle threads would busy-wait.
os.environ.update(OMP_WAIT_POLICY="passive")

import joblib
import pytest
from hypothesis import settings

from tests.helpers.workspace import ROOT, Workspace

gc.set_threshold(100_000)  # as the command does
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def xplain(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    """For each sample, the paths of its model, trained with the installed libraries, and data."""
    directory = tmp_path_factory.mktemp("samples")
    script = runpy.run_path(str(ROOT / "sample_models" / "train.py"))
    paths = {}
    for name in ("credit", "penguins", "diabetes"):
        joblib.dump(script[f"train_{name}"](), directory / f"{name}.pkl")
        paths[name] = (directory / f"{name}.pkl", ROOT / "sample_data" / f"{name}.csv")
    return paths


@pytest.fixture(scope="session")
def short_credit_sample(samples, tmp_path_factory):
    """The paths of the credit model and of a table with the first 300 rows of its data."""
    model_path, data_path = samples["credit"]
    short_path = tmp_path_factory.mktemp("short") / data_path.name
    short_path.write_bytes(b"".join(data_path.read_bytes().splitlines(keepends=True)[:301]))
    return model_path, short_path


def pytest_collection_finish():
    gc.freeze()  # excludes the imported libraries from `gc.collect` and `gc.get_referrers`


def pytest_sessionfinish(session):
    """A skipped test checks nothing, so it fails the run."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
