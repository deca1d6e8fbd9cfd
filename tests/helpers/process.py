"""Running xplain as a process of its own, and a small model to run it on."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

from tests.helpers.workspace import ROOT

XPLAIN = [sys.executable, "-m", "xplain_cli"]


def run_process(*arguments, program=XPLAIN, env=None, **settings):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    return subprocess.run(
        [*program, *map(str, arguments)],
        env=os.environ | (env or {}),
        **{"cwd": ROOT, "timeout": 300, "encoding": "utf-8", **streams, **settings},
    )


def make_linear_case(names=("a", "b"), rows=30):
    """A model whose weights are 1, 2, 3 and so on, and its table."""
    values = np.random.default_rng(0).normal(size=(rows, len(names))).round(3)
    frame = pd.DataFrame(values, columns=list(names))
    return LinearRegression().fit(frame, values @ np.arange(1, len(names) + 1)), frame
