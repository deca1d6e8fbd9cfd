"""Loading a model from a file, a model directory, hf://NAME or an in-memory object."""

import hashlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xplain_cli.data.images import ImageProcessor
from xplain_cli.diagnostics import Resolution
from xplain_cli.exceptions import InputError, summarize_exception
from xplain_cli.io.models import breaking_changes, onnx_files, versions
from xplain_cli.io.models.blockers import BlockedError, build_install_hint, contains_module
from xplain_cli.io.models.bundles import BundleMetadata, unpack_bundle
from xplain_cli.io.models.formats import MODEL_FORMATS, detect_format, parse_model_file
from xplain_cli.io.models.mlflow import MlflowManifest, is_mlflow_path, read_manifest
from xplain_cli.io.models.pretrained import loading as pretrained
from xplain_cli.io.models.pretrained.repository import is_pretrained_path, open_repository
from xplain_cli.io.models.unpickle_policy import parse_trusted_packages
from xplain_cli.io.models.user_code import use_code_directory
from xplain_cli.io.tables.file_source import make_read_error, reject_lfs_pointer
from xplain_cli.models.adapters import is_network
from xplain_cli.models.adapters.working_copy import make_working_copy
from xplain_cli.models.options import ModelOptions

if TYPE_CHECKING:
    from xplain_cli.models.networks.network import Network

_IN_MEMORY_PATH = Path("model")
"""What error messages call an in-memory model: the name of the API's parameter."""


@dataclass(frozen=True)
class LoadedModel:
    """An estimator, with what its source reveals about it."""

    estimator: Any
    """A working copy that shares its fitted arrays with the source, or a Network."""
    sha256: str | None
    """The digest of the model file. None for an in-memory model."""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    resolutions: list[Resolution] = field(default_factory=list)
    feature_names: tuple[str, ...] | None = None
    """The names saved with the model, for an estimator that stores none."""
    version_mismatches: Sequence[versions.VersionMismatch] = ()
    bundle_metadata: BundleMetadata = field(default_factory=BundleMetadata)

    @property
    def image_processor(self) -> ImageProcessor | None:
        """The preprocessing that was saved with a pretrained image model."""
        return self.estimator.image_processor if is_network(self.estimator) else None


def load_model(source: Any, options: ModelOptions) -> LoadedModel:
    """Load `source`: a path, or an estimator, bundle, PyTorch module or checkpoint dict.

    An in-memory `source` is never modified. Call this inside `isolate_user_code`, so that --code
    and MLflow code leave no state in the process.
    """
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if is_pretrained_path(path):
            repository = open_repository(path, options.trust)
            sha256 = repository.compute_sha256()
            return _describe_network(
                pretrained.load_pretrained_network(repository, options), sha256
            )
        if is_mlflow_path(path):
            return _load_mlflow_model(read_manifest(path), options)
        return _load_file(path, options)
    if parts := pretrained.find_pretrained_parts(source):
        network = pretrained.build_pretrained_network(parts, _IN_MEMORY_PATH, options)
        return _describe_network(network, sha256=None)
    if onnx_files.is_onnx_proto(source):
        with _translate_load_errors(_IN_MEMORY_PATH, ()):
            model, _ = onnx_files.load_onnx(None, source.SerializeToString(), options)
        return LoadedModel(model, sha256=None, notes=model.notes)
    if _contains_pytorch_object(source):
        return load_network_model(source, options)
    bundle = unpack_bundle(source, _IN_MEMORY_PATH, options.bundle)
    return LoadedModel(
        make_working_copy(bundle.estimator),
        sha256=None,
        feature_names=bundle.feature_names,
        bundle_metadata=bundle.metadata,
    )


def load_network_model(source: Any, options: ModelOptions) -> LoadedModel:
    """Load `source`, a path or an in-memory object, as a PyTorch network whatever it contains."""
    if isinstance(source, str | os.PathLike):
        return _load_file(Path(source), options, format_name="pytorch")
    from xplain_cli.io.models.torch.modules import wrap_network

    return _describe_network(wrap_network(source, _IN_MEMORY_PATH, options), sha256=None)


def _contains_pytorch_object(source: Any, max_depth: int = 2) -> bool:
    """Whether `source` is a module, or a dict with modules or tensors and no estimator."""
    torch = sys.modules.get("torch")  # no such object exists before torch is imported
    if torch is None:
        return False
    if not isinstance(source, Mapping) or max_depth == 0:
        return isinstance(source, torch.nn.Module | torch.Tensor)
    others = [
        value for value in source.values() if not _contains_pytorch_object(value, max_depth - 1)
    ]
    return len(others) < len(source) and not any(hasattr(value, "predict") for value in others)


def _describe_network(network: Network, sha256: str | None) -> LoadedModel:
    return LoadedModel(
        network,
        sha256,
        notes=network.notes,
        resolutions=network.resolutions,
        bundle_metadata=BundleMetadata(network.saved_numbers),
    )


def _load_mlflow_model(manifest: MlflowManifest, options: ModelOptions) -> LoadedModel:
    # Logged code comes from the same source as the model, so it runs only if the user trusts it.
    directory = manifest.code_directory
    packages = [package.partition(".")[0] for package in parse_trusted_packages(options)]
    is_trusted = directory is not None and (
        options.trust or any(contains_module(directory, package) for package in packages)
    )
    with use_code_directory(directory) if directory and is_trusted else nullcontext():
        loaded_model = _load_file(manifest.model_file, options, manifest)
    return replace(loaded_model, feature_names=loaded_model.feature_names or manifest.feature_names)


def _load_file(
    path: Path,
    options: ModelOptions,
    manifest: MlflowManifest | None = None,
    format_name: str | None = None,
) -> LoadedModel:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise make_read_error(path, error) from error
    reject_lfs_pointer(path, content)
    sha256 = hashlib.sha256(content).hexdigest()
    with _translate_load_errors(path, ()):
        file = parse_model_file(
            path, content, options, manifest.code_directory if manifest else None
        )
    format_name = format_name or detect_format(file)
    load = MODEL_FORMATS[format_name].load
    if format_name == "pytorch":  # a Network is not a bundle, and has no version to compare
        return _describe_network(load(file), sha256)
    if format_name == "onnx":  # neither has an ONNX graph
        with _translate_load_errors(path, ()):
            model, sha256 = load(file)
        return LoadedModel(model, sha256, notes=model.notes)
    declared_versions = manifest.versions if manifest else {}
    saved_versions = versions.read_saved_versions(file.payload) | declared_versions
    mismatches = versions.find_mismatches(saved_versions)
    breaking_changes.check_xgboost_compatibility(path, file.payload, mismatches)
    breaking_changes.check_lightgbm_compatibility(path, file.payload)
    with _translate_load_errors(path, mismatches):
        bundle = unpack_bundle(load(file), path, options.bundle)
        breaking_changes.check_sklearn_compatibility(path, bundle.estimator, mismatches)
        estimator = make_working_copy(bundle.estimator, copy_boosters=False)
    warnings, notes = versions.describe_mismatches(mismatches)
    return LoadedModel(
        estimator,
        sha256,
        warnings,
        notes,
        feature_names=bundle.feature_names,
        version_mismatches=mismatches,
        bundle_metadata=bundle.metadata,
    )


@contextmanager
def _translate_load_errors(
    path: Path, mismatches: Sequence[versions.VersionMismatch]
) -> Iterator[None]:
    """Convert any exception raised while loading `path` to an InputError with a hint."""
    try:
        yield
    except BlockedError as error:
        if not mismatches:
            raise
        raise InputError(f"{error}\n{versions.build_version_hint(mismatches)}") from error
    except InputError, MemoryError:
        raise
    except (Exception, SystemExit) as error:
        cause = summarize_exception(error)
        hint = "Check that it is a complete model file, saved with the installed library versions."
        if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
            hint = build_install_hint(error.name)
        elif mismatches:
            hint = versions.build_version_hint(mismatches)
        raise InputError(f"{path} does not open as a model ({cause}). {hint}") from error
