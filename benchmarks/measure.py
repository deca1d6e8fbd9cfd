"""Timing, and the record of one comparison."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass

import numpy as np


@dataclass
class Comparison:
    job: str
    xplain_seconds: float
    """Seconds for the whole job."""
    peer: str
    peer_seconds: float
    """Seconds for the same job, scaled up where the peer ran on part of it."""
    target: float | None
    agreement: str
    """How the two answers compare, in a few words with figures."""
    agrees: bool


def measure_cpu_seconds(job):
    """What `job()` returns, and the CPU time it took."""
    started = time.process_time()
    answer = job()
    return answer, time.process_time() - started


def measure_wall_seconds(arguments, repeats=3, **variables):
    """The best of several runs. The peers get back the threads that this process gave up."""
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        command = [sys.executable, *map(str, arguments)]
        subprocess.run(command, env=environment | variables, check=True, capture_output=True)
        times.append(time.perf_counter() - started)
    return min(times)


def build_xplain_arguments(command, model, data, out, *flags):
    return ["-m", "xplain_cli", command, model, data, "--out", out, *flags]


def compute_relative_error(values, reference):
    """The mean, over rows, of the L2 distance from the reference relative to its length."""
    distance = np.linalg.norm(np.subtract(values, reference), axis=-1)
    return float(np.mean(distance / np.linalg.norm(reference, axis=-1)))
