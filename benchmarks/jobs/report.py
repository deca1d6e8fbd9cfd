"""The whole report on credit, in wall-clock time with every core free."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import Comparison, build_xplain_arguments, measure_wall_seconds
from benchmarks.workloads import load_workload

_ALLOWED_SECONDS = 15


def compare_with_peers():
    workload = load_workload("credit")
    with TemporaryDirectory() as directory:
        flags = "--target", "target", "--refused", "0"
        seconds = measure_wall_seconds(
            build_xplain_arguments(
                "report", workload.model_path, workload.data_path, directory, *flags
            )
        )
        methods = json.loads(Path(directory, "report.json").read_bytes())["methods"]
    methods = [entry for entry in methods if entry["method"] not in ("fairness", "diff")]
    done = sum(method["status"] == "done" for method in methods)
    note = f"{done} of {len(methods)} methods finished"
    job = "`report`, credit, with plots"
    yield Comparison(job, seconds, "allowed:", _ALLOWED_SECONDS, 1, note, done == len(methods))
