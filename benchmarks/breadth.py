"""Time and peak memory of whole commands, over kinds of model and shapes of table.

Each cell of the printed table is seconds / megabytes. A run that passes --limit is stopped, and
its cell holds the estimate of the time left that it had printed, if any.
"""

import argparse
import re
import signal
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.process import run_measured

DIRECTORY = Path(__file__).with_name("workloads") / "breadth"
MODELS = ["forest", "booster", "linear", "svm", "classes", "sparse", "calibrated", "stack"]
COMMANDS = {
    "shap": ("compute_shap_values", {}),
    "lime": ("compute_lime_weights", {}),
    "counterfactual": ("find_counterfactuals", {}),
    "reasons": ("compute_reasons", {"refused": "0"}),
    "anchors": ("find_anchors", {}),
    "similar": ("find_similar_rows", {}),
    "importance": ("compute_importance", {}),
    "surrogate": ("fit_surrogate", {}),
    "prototypes": ("find_prototypes", {}),
    "effects": ("compute_effects", {}),
    "describe": ("describe_model", {}),
    "evaluate": ("evaluate_model", {}),
    "fairness": ("measure_fairness", {"sensitive": "x0", "refused": "0"}),
    "monitor": ("monitor_drift", {}),
    "report": ("build_report", {}),
    "check": ("check_model", {"protected": "x0", "max_flip_rate": 1, "max_share": 0.99}),
    "diff": ("compare_models", {}),
}
"""Each command's function in the Python API, and its options."""
_ESTIMATE = re.compile(r"about [^,;\n]*?(left|to go)|about \d[^,;.\n]*")


def prepare_workload(model, columns, rows):
    """The model, its retrained twin, the data and 1,000 background rows."""
    directory = DIRECTORY / f"{model}-{columns}"
    paths = [directory / name for name in ("old.pkl", "new.pkl", f"{rows}.csv", "1000.csv")]
    if not all(path.exists() for path in paths):
        # In a process of its own, since a child's peak memory starts from its parent's.
        script = ["-m", "benchmarks.synthetic", directory, model, str(columns), str(rows)]
        subprocess.run([sys.executable, *script], check=True)
    return paths


class TimeLimitError(BaseException):
    """Stops an API call. It is no Exception, which xplain would take for a fault of the model."""


def raise_time_limit_error(signal_number, frame):
    raise TimeLimitError


def measure_cell(command, model, columns, rows, settings):
    old, new, data, background = prepare_workload(model, columns, rows)
    models = [old, new] if command == "diff" else [new]
    options = {"target": "target", **COMMANDS[command][1]}
    if rows < 1000 or command == "monitor":
        options["background"] = background
    with TemporaryDirectory() as directory:
        if command == "monitor":
            options["history"] = Path(directory, "history")
        if settings.api:
            return measure_function(command, models, data, options, settings)
        return measure_command([command, *models, data], options, directory, settings)


def measure_function(command, model_paths, data_path, options, settings):
    """Seconds of a call on an estimator and a frame in memory. One process makes all the calls."""
    import joblib
    import pandas as pd

    import xplain_cli

    arguments = [*map(joblib.load, model_paths), pd.read_csv(data_path)]
    clock = time.process_time if settings.cpu else time.perf_counter
    signal.signal(signal.SIGALRM, raise_time_limit_error)
    signal.setitimer(signal.ITIMER_REAL, settings.limit)
    started = clock()
    try:
        getattr(xplain_cli, COMMANDS[command][0])(*arguments, **options)
    except TimeLimitError:
        return f"over {settings.limit:g}"
    except xplain_cli.XplainError as error:
        print(f"{command} {data_path}: {error}", file=sys.stderr)
        return "error"
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return f"{clock() - started:.2f}"


def measure_command(arguments, options, directory, settings):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    flags += ["--out", directory, *([] if settings.plots else ["--no-plots"])]
    variables = {"NUMBA_CACHE_DIR": directory, "MPLCONFIGDIR": directory} if settings.cold else {}
    run = run_measured([*arguments, *flags], settings.limit, variables)
    if run.code is None:
        estimates = [match[0] for match in _ESTIMATE.finditer(run.messages)]
        return f"over {settings.limit:g} ({estimates[-1] if estimates else 'NO ESTIMATE'})"
    if run.code > 1:
        print(f"{arguments}: {run.messages}", file=sys.stderr)
        return f"exit {run.code}"
    return f"{run.cpu if settings.cpu else run.seconds:.1f} / {run.peak / 1e6:.0f}"


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.breadth", description=__doc__)
    parser.add_argument("--commands", nargs="+", default=list(COMMANDS), choices=list(COMMANDS))
    parser.add_argument("--models", nargs="+", default=MODELS, choices=MODELS)
    parser.add_argument("--columns", nargs="+", type=int, default=[5, 500])
    parser.add_argument("--rows", nargs="+", type=int, default=[1, 1000, 100_000])
    parser.add_argument("--api", action="store_true", help="call the Python functions instead")
    parser.add_argument("--plots", action="store_true")
    parser.add_argument("--cold", action="store_true", help="as on a new install")
    parser.add_argument("--cpu", action="store_true", help="CPU seconds, for a busy machine")
    parser.add_argument("--limit", type=float, default=30, help="seconds; default 30")
    settings = parser.parse_args()
    print(f"| Model | Columns | Rows | {' | '.join(settings.commands)} |")
    print("|---" * (3 + len(settings.commands)) + "|")
    for model, columns, rows in product(settings.models, settings.columns, settings.rows):
        table_cells = [
            measure_cell(command, model, columns, rows, settings) for command in settings.commands
        ]
        print(f"| {model} | {columns} | {rows:,} | {' | '.join(table_cells)} |", flush=True)


if __name__ == "__main__":
    main()
