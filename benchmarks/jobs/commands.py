"""Whole commands, in wall-clock time with every core free, beside scripts that use the peers."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.measure import Comparison, build_xplain_arguments, measure_wall_seconds
from benchmarks.workloads import load_workload

_SCRIPT = Path(__file__).parent.parent / "peer_script.py"
_FEW_ROWS = {
    "shap": ["--rows", "0-4", "--plot-rows", "3"],
    "lime": ["--rows", "0-4", "--plot-rows", "3"],
    "importance": ["--target", "target"],
    "effects": ["--features", "hour,distance", "--grid", "20"],
    "reasons": ["--refused", "1"],
    "surrogate": [],
    "similar": ["--rows", "0-4", "--plot-rows", "3"],
}


def compare_with_peers():
    with TemporaryDirectory() as name:
        directory = Path(name)
        yield _compare_whole_flights(directory)
        yield from _compare_few_rows(directory)
        yield from _compare_two_jobs(directory)


def _compare_whole_flights(directory):
    workload = load_workload("flights")
    xplain_seconds = measure_wall_seconds(
        build_xplain_arguments(
            "shap", workload.model_path, workload.data_path, directory, "--no-plots"
        ),
        5,
    )
    peer_seconds = measure_wall_seconds(
        [_SCRIPT, "woodelf", workload.model_path, workload.data_path, directory]
    )
    rows = json.loads((directory / "shap.json").read_bytes())["rows"]
    reference = np.array(json.loads((directory / "result.json").read_bytes()))
    difference = np.abs([list(row["values"].values()) for row in rows] - reference).max()
    difference /= np.abs(reference).max()
    job, agreement = (
        "`shap --no-plots`, flights",
        f"differ by {difference:.0e} of the largest value",
    )
    return Comparison(
        job, xplain_seconds, "Woodelf script", peer_seconds, 6, agreement, difference < 1e-4
    )


def _compare_few_rows(directory):
    workload, data = load_workload("flights"), directory / "few.csv"
    workload.frame[:200].to_csv(data, index=False)
    for command, flags in _FEW_ROWS.items():
        for plots in (False, True):
            arguments = build_xplain_arguments(
                command, workload.model_path, data, directory, *flags
            )
            arguments += [] if plots else ["--no-plots"]
            job = f"`{command}`, a few rows{', with plots' if plots else ''}"
            script = [_SCRIPT, command + "+plots" * plots, workload.model_path, data, directory]
            peer_seconds = measure_wall_seconds(script)
            yield _compare_with_allowance(job, measure_wall_seconds(arguments), peer_seconds, 0.4)
            if not plots:
                cold = measure_wall_seconds(
                    arguments, 1, NUMBA_CACHE_DIR=str(directory / f"new-{command}")
                )
                yield _compare_with_allowance(f"{job}, nothing compiled", cold, peer_seconds, 5.0)


def _compare_with_allowance(job, xplain_seconds, peer_seconds, allowed):
    note = f"{xplain_seconds - peer_seconds:+.2f} s, where {allowed:+g} s is allowed"
    return Comparison(
        job,
        xplain_seconds,
        "script",
        peer_seconds,
        peer_seconds / (peer_seconds + allowed),
        note,
        True,
    )


def _compare_two_jobs(directory):
    for command, name, rows in (
        ("shap", "diamonds", 10_000),
        ("shap", "lending", 300),
        ("counterfactual", "flights", 40_000),
    ):
        workload, times, answers = load_workload(name), [], []
        for jobs in (2, 1):
            flags = ["--no-plots", "--sample", rows, "--jobs", jobs]
            flags += ["--background", workload.data_path] if name == "diamonds" else []
            arguments = build_xplain_arguments(
                command, workload.model_path, workload.data_path, directory, *flags
            )
            times.append(measure_wall_seconds(arguments, 2))  # the first may also compile
            answers.append(json.loads((directory / f"{command}.json").read_bytes())["rows"])
        same = answers[0] == answers[1]
        job = f"`{command} --jobs 2`, {name}, {rows:,} rows"
        yield Comparison(job, times[0], "`--jobs 1`", times[1], 1.7, "identical rows", same)
