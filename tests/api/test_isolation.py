"""A call prints nothing, writes nothing, and leaves the settings of the process unchanged."""

import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import xplain_cli
from tests.helpers.process import make_linear_case, run_process
from xplain_cli.api import progress

# It runs in a new process, because this one has imported every library and limited its threads.
SCRIPT = """
import csv, gc, logging, os, pickle, random, signal, sys, threading, warnings
import matplotlib, numpy as np, pandas as pd, sklearn, threadpoolctl
from sklearn.ensemble import HistGradientBoostingRegressor
import xplain_cli as xplain

frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"])
model = HistGradientBoostingRegressor(max_iter=3).fit(frame, frame.a)
os.chdir(sys.argv[1])

def get_settings():
    pools = threadpoolctl.threadpool_info()
    return {
        "warnings": list(warnings.filters),
        "logging": (logging.root.manager.disable, logging.root.level, list(logging.root.handlers)),
        "environment": dict(os.environ),
        "thread_limits": {pool["filepath"]: pool["num_threads"] for pool in pools},
        "random": pickle.dumps((random.getstate(), np.random.get_state())),
        "matplotlib": dict(dict.items(matplotlib.rcParams)),
        "interpreter": (sys.getswitchinterval(), gc.get_threshold(), list(sys.path), sys.stdout),
        "signal": signal.getsignal(signal.SIGINT),
        "libraries": (csv.field_size_limit(), sklearn.get_config(), np.geterr()),
        "files": os.listdir(),
    }

expected = get_settings()
xplain.plot_result(xplain.compute_shap_values(model, frame, jobs=2, plot_rows=0))
xplain.compute_lime_weights(model, frame, rows=[0], engine="lime", samples=100)
actual = get_settings()
print(*(name for name in expected if actual[name] != expected[name]), end="")
"""


class BlockingModel:
    """Its first prediction sets `started`, and then waits for `resumed`."""

    feature_names_in_ = ("a", "b")

    def __init__(self, started, resumed):
        self.get_events = lambda: (started, resumed)

    def predict(self, frame):
        started, resumed = self.get_events()
        started.set()
        assert resumed.wait(60)
        warnings.warn("from the model", stacklevel=1)
        return frame["a"] * 2.0


def test_call_is_silent_and_leaves_the_process_unchanged(tmp_path):
    thread_counts = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    process = run_process(tmp_path, program=[sys.executable, "-c", SCRIPT], env=thread_counts)
    assert (process.stdout, process.stderr) == ("", "")


class FilterClearingModel:
    """Clears the warnings filters, as scikit-learn's ensembles do when threads share them."""

    feature_names_in_ = ("a", "b")

    def predict(self, frame):
        warnings.resetwarnings()
        warnings.warn("from the model", stacklevel=1)
        return frame["a"] * 2.0


def test_call_is_silent_if_the_model_clears_the_warnings_filters(recwarn):
    expected = list(warnings.filters), warnings.showwarning
    xplain_cli.compute_importance(FilterClearingModel(), make_linear_case()[1], jobs=1)
    assert not recwarn.list
    assert (warnings.filters, warnings.showwarning) == expected


def test_overlapping_calls_restore_the_warnings_filters():
    frame, expected = make_linear_case()[1], list(warnings.filters)
    events = [(threading.Event(), threading.Event()) for _ in range(2)]
    with ThreadPoolExecutor(2) as executor:
        futures = []
        for started, resumed in events:
            model = BlockingModel(started, resumed)
            futures.append(executor.submit(xplain_cli.compute_importance, model, frame, jobs=1))
            assert started.wait(60)
        for (_, resumed), future in zip(events, futures, strict=True):
            resumed.set()
            future.result()
    assert warnings.filters == expected


def test_progress_is_reported_only_on_request(monkeypatch):
    updates = []
    monkeypatch.setattr(progress.ProgressLog, "record_step", lambda _, step: updates.append(step))
    xplain_cli.compute_shap_values(*make_linear_case())
    assert not updates
    xplain_cli.compute_shap_values(*make_linear_case(), progress=True)
    assert any(update.completed == update.total == 30 for update in updates)
