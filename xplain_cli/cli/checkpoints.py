"""--resume: the conditions under which the chunks of an interrupted run are reused."""

import hashlib
import json
import sys
from contextlib import suppress
from dataclasses import fields
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import cloudpickle

from xplain_cli.api.context import RunContext
from xplain_cli.console import print_stderr
from xplain_cli.io.results.options import OutputOptions
from xplain_cli.io.results.output_directory import OutputDirectory
from xplain_cli.options import to_option_key
from xplain_cli.version import __version__

_LIBRARIES = ["numpy", "scipy", "pandas", "scikit-learn", "xgboost", "lightgbm", "catboost"]
_LIBRARIES += ["torch", "numba", "shap", "lime", "captum", "transformers", "timm"]
_IGNORED_KEYS = {to_option_key(field.name) for field in fields(OutputOptions)}


class CheckpointLocator:
    """Names each step's checkpoint file by a digest of everything that its chunks depend on."""

    def __init__(self, directory: OutputDirectory, context: RunContext) -> None:
        self._directory, self._context = directory, context
        self._step_count = 0

    def __call__(self, step: str) -> Path:
        self._step_count += 1
        sha256, resume = self._context.sha256, self._context.request.common.resume
        dependencies = [self._step_count, step, self._options, sha256, self._environment]
        digest = hashlib.sha256(json.dumps(dependencies, sort_keys=True, default=str).encode())
        path = self._directory.get_checkpoint_path(digest.hexdigest(), resume and bool(sha256))
        if resume and self._step_count == 1:
            self._print_resume_status(path.exists())
        return path

    def _print_resume_status(self, is_resumed: bool) -> None:
        if not is_resumed and self._directory.staging_directory.follows_unfinished_run:
            print_stderr(
                "xplain: warning: not resuming, because the stopped job had other inputs, options "
                "or library versions. Starting from the beginning."
            )
        elif not self._context.request.common.quiet:
            print_stderr(
                "Resuming the stopped job." if is_resumed else "No stopped job to resume: starting."
            )

    @property
    def _options(self) -> dict[str, Any]:
        options = self._context.options
        return {key: value for key, value in options.items() if key not in _IGNORED_KEYS}

    @cached_property
    def _environment(self) -> dict[str, str]:
        """The library versions, and the digests of the files that options name, such as --code."""
        environment = {"xplain": __version__, "python": sys.version}
        for name in _LIBRARIES:
            with suppress(PackageNotFoundError):
                environment[name] = version(name)
        values = [value for key, value in self._options.items() if key not in self._context.sha256]
        # The modules beside a --code file are those that cloudpickle serializes by value.
        user_modules = map(sys.modules.get, cloudpickle.cloudpickle.list_registry_pickle_by_value())
        for path in (*values, *(getattr(module, "__file__", None) for module in user_modules)):
            with suppress(OSError):
                if isinstance(path, str | Path) and Path(path).is_file():
                    with Path(path).open("rb") as file:
                        environment[str(path)] = hashlib.file_digest(file, "sha256").hexdigest()
        return environment
