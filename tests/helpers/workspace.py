"""Driving xplain as users do: through files and the command line."""

import json
import re
import runpy
from functools import cache
from itertools import count
from pathlib import Path

import joblib
import pandas as pd
import typer.testing
from jsonschema import Draft202012Validator
from typer.testing import CliRunner

from xplain_cli.api.request import CommonOptions
from xplain_cli.cli import checkpoints
from xplain_cli.cli.app import build_app
from xplain_cli.io.models.loading import load_model
from xplain_cli.io.resolution.preparation import prepare_inputs
from xplain_cli.io.tables.loading import read_tables

ROOT = Path(__file__).parents[2]
GENERATE = runpy.run_path(str(ROOT / "docs" / "generate.py"))
get_app = cache(build_app)
# A process normally runs one command. These results are constant, so thousands of runs share them.
typer.testing._get_command = cache(typer.testing._get_command)
checkpoints.version = cache(checkpoints.version)


@cache
def get_validator(command):
    return Draft202012Validator(
        GENERATE["build_schema"](command, GENERATE["get_result_types"]()[command])
    )


class Workspace:
    """Runs commands in a directory. Frames and models among the arguments are saved there first."""

    def __init__(self, directory):
        self.directory = Path(directory)
        self.out = self.directory / "out"
        self._numbers = count()

    def __call__(self, command, *arguments, plots=False):
        """Run a command that must succeed, and return its JSON, which must fit its schema."""
        outcome = self.run_command(command, *arguments, *([] if plots else ["--no-plots"]))
        assert outcome.exit_code == 0, outcome.output
        result = json.loads((self.out / f"{command}.json").read_bytes())
        first_rows = {"rows": result["rows"][:5]} if isinstance(result.get("rows"), list) else {}
        get_validator(command).validate(result | first_rows)
        return result

    def get_error(self, command, *arguments):
        """Run a command that must be refused, and return its message."""
        outcome = self.run_command(command, *arguments)
        assert outcome.exit_code == 2, outcome.output
        assert "Traceback" not in outcome.stderr
        return outcome.stderr

    def run_command(self, command, *arguments):
        strings = [self.save_input(argument) for argument in arguments]
        trust = ["--trust"] if any(map(_contains_test_code, strings)) else []
        # As in `main`, which builds every command only for a config file.
        app = get_app(None if any(text.startswith("--config") for text in strings) else command)
        return CliRunner().invoke(app, [command, *strings, *trust, "--out", str(self.out)])

    def save_input(self, value):
        if isinstance(value, str | int | float | Path):
            return str(value)
        if isinstance(value, pd.DataFrame):
            path = self.directory / f"table{next(self._numbers)}.csv"
            value.to_csv(path, index=False)
        else:
            path = self.directory / f"model{next(self._numbers)}.pkl"
            joblib.dump(value, path)
        return str(path)

    def prepare_inputs(self, estimator, frame, background=None, **options):
        """The Model and ExplanationData that a command would get, for calling `compute`."""
        background = None if background is None else Path(self.save_input(background))
        common_options = CommonOptions(background=background, **options)
        tables = read_tables(Path(self.save_input(frame)), common_options)
        return prepare_inputs(
            load_model(estimator, common_options), tables, common_options, common_options
        )


def _contains_test_code(argument):
    """Whether this is a pickle of a class or function defined in a test, which needs --trust."""
    is_pickle = argument.endswith((".pkl", ".joblib")) and Path(argument).is_file()
    return is_pickle and re.search(rb"tests\.(\w+\.)*\w+[\x94\n]", Path(argument).read_bytes())
