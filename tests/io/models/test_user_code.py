"""--code files that use deferred annotations and, on Python 3.15, lazy imports."""

import inspect
import subprocess
import sys

import pytest

from tests.io.models.payloads import FRAME
from xplain_cli.io.models.unpickle_policy import UnpicklePolicy
from xplain_cli.io.models.user_code import load_code
from xplain_cli.parallel.task_serialization import serialize_task

HELPERS = """
from dataclasses import dataclass
from typing import TYPE_CHECKING
{lazy}import math
{lazy}import absent_tracker_of_helpers

if TYPE_CHECKING:
    from decimal import Decimal

@dataclass
class Weight:
    size: Decimal = 3

    def get_size(self) -> Decimal:
        return math.floor(self.size)
"""
SCRIPT = """
from abc import ABC
from typing import TYPE_CHECKING
{lazy}import absent_tracker
{lazy}from annotated_helpers import Weight

if TYPE_CHECKING:
    from pandas import DataFrame, Series

def build_scaler():
    def scale(values: Series, size: int) -> Series:
        return values * size
    return scale

scale = build_scaler()

class Limits(ABC):
    offset: int = 100

class Scorer:
    training_rows: DataFrame

    def __init__(self, rows: DataFrame | None = None):
        self.rows = rows

    @property
    def size(self) -> Series:
        return Weight().get_size()

    def predict(self, X: DataFrame) -> Series:
        return scale(X["a"], self.size) + Limits.offset
"""
IMPORT_KEYWORDS = ["", "lazy "] if sys.version_info >= (3, 15) else [""]


@pytest.fixture(params=IMPORT_KEYWORDS, ids=lambda keyword: keyword.strip() or "eager")
def script(request, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    helpers = HELPERS if request.param else HELPERS.replace("import absent_tracker_of_helpers", "")
    (tmp_path / "annotated_helpers.py").write_text(helpers.format(lazy=request.param))
    (tmp_path / "train.py").write_text(SCRIPT.format(lazy=request.param))
    yield tmp_path / "train.py"
    sys.modules.pop("annotated_helpers", None)


def test_describe_accepts_type_checking_annotations(xplain, script):
    model = xplain.directory / "model.pkl"
    model.write_bytes(b"\x80\x02c__main__\nScorer\n)\x81}Vrows\nK\x07sb.")
    assert "Scorer" in str(xplain("describe", model, FRAME, "--code", script))


def test_model_reaches_a_worker_that_lacks_the_files(script):
    content = serialize_task(load_code(script).Scorer())
    worker = "import pickle, sys; print(pickle.load(sys.stdin.buffer).predict({'a': 2}))"
    assert subprocess.check_output([sys.executable, "-c", worker], input=content).strip() == b"106"


def test_imported_module_is_allowed_and_signatures_can_be_inspected(script):
    policy = UnpicklePolicy(script, code_module=load_code(script))
    assert policy.find_global("annotated_helpers", "Weight")().get_size() == 3
    assert (
        inspect.signature(policy.code_module.Scorer).parameters["rows"].annotation
        == "DataFrame | None"
    )
