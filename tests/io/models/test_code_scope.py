"""--code leaves no state in the process after an API call."""

import sys

import pandas as pd
import pytest
import sklearn
from cloudpickle.cloudpickle import list_registry_pickle_by_value

import xplain_cli
from tests.io.models.payloads import FRAME

SCRIPT = """
import sys
from pathlib import Path

import pandas as pd
import sklearn

sys.path.insert(0, str(Path(__file__).parent / "library"))
sklearn.set_config(transform_output="pandas")
pd.set_option("display.max_rows", 3)

from scoped_offsets.values import OFFSET
from scoped_settings import FACTOR

class Scorer:
    def predict(self, rows):
        assert sklearn.get_config()["transform_output"] == "pandas"
        return rows["a"] * FACTOR + OFFSET
"""


def write_project(directory, factor, script=SCRIPT):
    """Write a model and its script, which imports a sibling module and a namespace package."""
    package_directory = directory / "library" / "scoped_offsets"
    package_directory.mkdir(parents=True)
    (package_directory / "values.py").write_text(f"OFFSET = {100 * factor}\n")
    (directory / "scoped_settings.py").write_text(f"FACTOR = {factor}\n")
    (directory / "train.py").write_text(script)
    (directory / "model.pkl").write_bytes(b"\x80\x02c__main__\nScorer\n)\x81.")
    return directory / "model.pkl", directory / "train.py"


def read_process_state():
    return {
        "path": list(sys.path),
        "modules": {name for name in sys.modules if name.startswith(("scoped_", "xplain_user"))},
        "registry": list_registry_pickle_by_value(),
        "sklearn": sklearn.get_config(),
        "pandas": pd.get_option("display.max_rows"),
    }


def test_consecutive_code_files_use_their_own_modules(tmp_path):
    expected = read_process_state()
    for factor in (2, 3):
        model_path, code_path = write_project(tmp_path / str(factor), factor)
        result = xplain_cli.compute_shap_values(model_path, FRAME, code=code_path)
        assert result.to_frame()["prediction"].tolist() == list(factor * (FRAME.a + 100))
        assert read_process_state() == expected


def test_failing_code_file_is_undone(tmp_path):
    expected = read_process_state()
    model_path, code_path = write_project(tmp_path, 2, SCRIPT + "class Broken(Absent): pass")
    with pytest.raises(xplain_cli.XplainError, match="NameError"):
        xplain_cli.compute_shap_values(model_path, FRAME, code=code_path)
    assert read_process_state() == expected
