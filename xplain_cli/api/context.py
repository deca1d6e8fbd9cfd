"""The state of one run of a command, which the command line and the Python API share."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import joblib

from xplain_cli import parallel
from xplain_cli.api.output import RunOutput
from xplain_cli.api.request import Request
from xplain_cli.data.arrays import IMAGE_COMMANDS
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.exceptions import InputError
from xplain_cli.io.images.options import ImageOptions
from xplain_cli.io.models.code_scope import isolate_user_code
from xplain_cli.io.models.loading import LoadedModel, load_model
from xplain_cli.io.models.pretrained.loading import is_pretrained_source
from xplain_cli.io.models.pretrained.repository import HUB_PREFIX, get_hub_name
from xplain_cli.io.resolution.preparation import prepare_inputs
from xplain_cli.io.tables.file_source import FileSource
from xplain_cli.io.tables.loading import TableSources, read_tables
from xplain_cli.models.model import Model
from xplain_cli.options import Options
from xplain_cli.results.result import Result, Run
from xplain_cli.version import __version__
from xplain_cli.workflows.registry import load_presenter

_RECORDED_MODULES = ["numpy", "pandas", "sklearn", "xgboost", "lightgbm", "catboost", "torch"]
_RECORDED_MODULES += ["numba", "shap", "lime", "captum", "transformers", "timm"]


@dataclass
class RunContext:
    """A request with its loaded inputs, and the options and digests for the result's `run`."""

    request: Request
    output: RunOutput
    options: dict[str, Any] = field(default_factory=dict)
    """The options that apply to this run's kind of input, by option key."""
    sha256: dict[str, str] = field(default_factory=dict)
    """The digest of each input. --resume compares them, so they are set before any computation."""
    start_time: float = field(default_factory=time.monotonic)
    _loaded_models: dict[str, LoadedModel] = field(default_factory=dict)

    @cached_property
    def job_count(self) -> int:
        return self.request.common.jobs or joblib.cpu_count()

    @cached_property
    def tables(self) -> TableSources:
        """DATA and the background, read once for any number of models."""
        inputs = self.request.inputs
        return read_tables(inputs["data"], self.request.common, inputs.get("background"))

    @contextmanager
    def open_execution_scope(
        self,
        progress: parallel.ProgressCallback | None,
        get_checkpoint_path: Callable[[str], Path] | None = None,
    ) -> Iterator[None]:
        """Set up the workers and the scope of --code.

        A result's rows are streamed, so read them inside this block.
        """
        cluster = self.request.common.cluster
        config = parallel.ExecutionConfig(self.job_count, progress, cluster, get_checkpoint_path)
        with isolate_user_code(), parallel.use_execution(config):
            yield

    def record_options(self, *options: Options) -> None:
        """Record the common options and `options`, with the digest of a --codes file."""
        for group in (self.request.common, *options):
            self.options |= group.to_dict()
        if (codes := self.options.get("codes")) and codes.is_file():
            self.sha256["codes"] = FileSource(codes).sha256

    def load_model(self, name: str = "model") -> LoadedModel:
        """Load the input `name`, and record its digest if it is a file."""
        if name not in self._loaded_models:
            self._loaded_models[name] = load_model(self.request.inputs[name], self.request.common)
        loaded = self._loaded_models[name]
        if loaded.sha256:
            self.sha256[name] = loaded.sha256
        return loaded

    def takes_images(self, images: ImageOptions, name: str = "model") -> bool:
        """Whether DATA or `images` shows images, or the model `name` has an image processor."""
        inputs = self.request.inputs
        return images.is_image_data(inputs["data"]) or (
            is_pretrained_source(inputs[name]) and self.load_model(name).image_processor is not None
        )

    def prepare_inputs(self, loaded: LoadedModel) -> tuple[Model, ExplanationData]:
        if loaded.image_processor:
            raise InputError(
                f"The model takes images, and `xplain {self.request.command}` takes a table. Use "
                f"{IMAGE_COMMANDS}."
            )
        self.sha256 |= self.tables.sha256
        return prepare_inputs(loaded, self.tables, self.request.common, self.request.common)

    def finish_result[R: Result](self, result: R, plot_input: Any = None) -> R:
        """Add the record of the run. `plot_input` is what the figures need beside the result."""
        result.run = self.make_run_record(self.options, self.start_time)
        self.attach_plot_data(result, plot_input)
        return result

    def attach_plot_data(self, result: Result, plot_input: Any) -> None:
        if self.output.needs_plot_data and result.plot_data is None:
            load_presenter(result).attach_plot_data(result, plot_input)

    def make_run_record(self, options: Mapping[str, Any], start_time: float) -> Run:
        recorded = {
            key: to_recordable(self.job_count if key == "jobs" else value)
            for key, value in options.items()
            if key not in self.output.unrecorded_keys
        }
        seconds = round(time.monotonic() - start_time, 3)
        return Run(recorded, self.sha256, _list_versions(), seconds)


def to_recordable(value: Any) -> Any:
    """Convert an option's value for JSON, which is UTF-8 although a file name need not be."""
    if isinstance(value, list | tuple):
        return list(map(to_recordable, value))
    if isinstance(value, str | Path):
        return str(value).encode(errors="surrogateescape").decode(errors="replace")
    return value


def _list_versions() -> dict[str, str]:
    versions = {"xplain": __version__, "python": sys.version.split()[0]}
    for module in filter(sys.modules.get, _RECORDED_MODULES):
        name = "scikit-learn" if module == "sklearn" else module
        module_version = getattr(sys.modules[module], "__version__", None)
        versions[name] = str(module_version or _read_distribution_version(name))
    return versions


@cache
def _read_distribution_version(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:
        return "unknown"


def format_input_name(source: Any, follows_link: bool = True) -> str:
    """Name a model or DATA for a page's heading, without its parent directory."""
    if not isinstance(source, Path):
        return type(source).__name__
    if hub_name := get_hub_name(source):
        return HUB_PREFIX + hub_name
    if str(source) == "-":
        return "standard input"
    return source.resolve().name if follows_link else source.name
