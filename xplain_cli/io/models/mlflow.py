"""Reading an MLflow model directory without MLflow."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from xplain_cli.exceptions import InputError, format_list, summarize_exception

_MANIFEST_NAME = "MLmodel"
# BaseLoader keeps every scalar as text, so that version 1.10 does not become the float 1.1.
_YAML_NULLS = (None, "", "null", "~")
# Maps a flavor to its distribution, the key of its model file and the key of its version.
_FLAVORS = {
    "sklearn": ("scikit-learn", "pickled_model", "sklearn_version"),
    "xgboost": ("xgboost", "data", "xgb_version"),
    "lightgbm": ("lightgbm", "data", "lgb_version"),
    "catboost": ("catboost", "data", "catboost_version"),
    "onnx": ("onnx", "data", "onnx_version"),
}


@dataclass(frozen=True)
class MlflowManifest:
    """The parsed contents of an MLmodel file."""

    path: Path
    model_file: Path
    versions: dict[str, str]
    feature_names: tuple[str, ...] | None
    code_directory: Path | None
    """Where MLflow copied the model's `code_paths`."""


def is_mlflow_path(path: Path) -> bool:
    """Whether `path` is a directory or an MLmodel file."""
    return path.is_dir() or path.name == _MANIFEST_NAME


def read_manifest(path: Path) -> MlflowManifest:
    """Read the manifest of an MLflow model, given the directory or the MLmodel file."""
    manifest_path = path / _MANIFEST_NAME if path.is_dir() else path
    if not manifest_path.is_file():
        raise InputError(
            f"{manifest_path.parent} is a directory with no MLmodel file in it. Pass the "
            "model file, or the directory of an MLflow model."
        )
    import yaml

    try:
        document = yaml.load(manifest_path.read_bytes(), yaml.BaseLoader)
        return _parse_manifest(manifest_path, document)
    except (yaml.YAMLError, OSError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{manifest_path} is not a valid MLflow manifest ({summarize_exception(error)}). "
            "Log the model again, or pass its file directly."
        ) from error


def _parse_manifest(path: Path, document: dict[str, Any]) -> MlflowManifest:
    flavors = document["flavors"]
    flavor_name = next((name for name in _FLAVORS if name in flavors), None)
    if flavor_name is None:
        raise InputError(
            f"{path.parent} has the MLflow flavors {format_list(flavors)}, and xplain supports "
            f"{format_list(_FLAVORS)}. Save the model inside it to a separate file, and pass that."
        )
    distribution, file_key, version_key = _FLAVORS[flavor_name]
    flavor = flavors[flavor_name]
    model_file = flavor.get(file_key) or flavors["python_function"]["model_path"]
    has_code = flavor.get("code") not in _YAML_NULLS
    return MlflowManifest(
        path,
        _resolve_artifact(path.parent, model_file),
        {distribution: str(flavor[version_key])} if version_key in flavor else {},
        _parse_feature_names(document.get("signature")),
        _resolve_artifact(path.parent, flavor["code"]) if has_code else None,
    )


def _resolve_artifact(directory: Path, relative_path: str) -> Path:
    """Join the paths without resolving symbolic links, which artifact caches use."""
    normalized = Path(os.path.normpath(relative_path))
    if normalized.anchor or normalized.parts[:1] == ("..",):
        raise ValueError(f"{relative_path!r} is outside the model directory")
    return directory / normalized


def _parse_feature_names(signature: Any) -> tuple[str, ...] | None:
    inputs = json.loads(signature["inputs"] or "null") if isinstance(signature, dict) else None
    if not inputs or not all("name" in item and item["type"] != "tensor" for item in inputs):
        return None
    return tuple(str(item["name"]) for item in inputs)
