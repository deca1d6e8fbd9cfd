"""Time and peak memory of `shap --format parquet` on rows like flights, at two sizes.

Usage: python -m benchmarks.large [ROWS], where ROWS is the larger size; default 5,000,000.
With 16 cores or more, it also compares `--jobs 16` with `--jobs 1`.
It exits 1 if a target is missed. Allow about 350 bytes a row in the temporary directory.
"""

import os
import subprocess
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

from benchmarks.process import run_measured

MAX_BYTES = 1.5e9
MAX_SLOWDOWN = 11
MANY_JOBS, MIN_SPEEDUP = 16, 8

PREPARE = """
from benchmarks.workloads import load_workload
print(load_workload("flights").model_path.parent)
"""
COUNT = """
import sys, pyarrow.parquet
print(pyarrow.parquet.read_metadata(sys.argv[1]).num_rows)
"""


def run_python(script, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.check_output(command, cwd=Path(__file__).parent.parent, text=True).strip()


def measure_command(flights, rows, directory, *flags):
    """Seconds and peak bytes of the whole command, figures included."""
    header, *lines = (flights / "data.csv").read_bytes().splitlines(keepends=True)
    with (directory / "data.csv").open("wb") as data:
        data.write(header)
        data.writelines(islice(cycle(lines), rows))
    command = ["shap", flights / "model.pkl", data.name, "--target", "target", *flags]
    run = run_measured([*command, "--format", "parquet", "--out", directory / "out"])
    if run.code != 0 or int(run_python(COUNT, directory / "out" / "shap.parquet")) != rows:
        sys.exit(f"xplain did not write {rows:,} rows.")
    return run.seconds, run.peak


def main(rows=5_000_000):
    flights = Path(run_python(PREPARE))
    with tempfile.TemporaryDirectory() as directory:
        measure_command(flights, 20_000, Path(directory))  # compiles the kernels
        measurements = {
            size: measure_command(flights, size, Path(directory)) for size in (rows // 10, rows)
        }
        speedup = None
        if os.process_cpu_count() >= MANY_JOBS:
            serial, parallel = (
                measure_command(flights, rows, Path(directory), "--jobs", jobs)[0]
                for jobs in (1, MANY_JOBS)
            )
            speedup = serial / parallel
    print("| Rows | Seconds | Peak memory |\n|---|---|---|")
    for size, (seconds, peak) in measurements.items():
        print(f"| {size:,} | {seconds:.1f} | {peak / 1e9:.2f} GB |")
    slowdown, peak = measurements[rows][0] / measurements[rows // 10][0], measurements[rows][1]
    print(f"\nTen times the rows took {slowdown:.1f} times as long.")
    if speedup is not None:
        print(f"--jobs {MANY_JOBS} was {speedup:.1f} times as fast as --jobs 1.")
        if speedup < MIN_SPEEDUP:
            sys.exit(f"Missed: at least {MIN_SPEEDUP} times as fast.")
    if slowdown > MAX_SLOWDOWN or peak > MAX_BYTES:
        sys.exit(f"Missed: at most {MAX_SLOWDOWN} times as long, in {MAX_BYTES / 1e9} GB.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
