"""Listing the files that loading a model reads, which no output may overwrite."""

from contextlib import suppress
from pathlib import Path

from xplain_cli.exceptions import InputError
from xplain_cli.io.models.mlflow import is_mlflow_path, read_manifest
from xplain_cli.io.models.onnx_files import list_data_files
from xplain_cli.io.models.pretrained.repository import is_pretrained_path, list_repository_files
from xplain_cli.models.options import ModelOptions


def list_model_files(path: Path, options: ModelOptions) -> list[Path]:
    """List the existing files among the model, its directory and the --code modules.

    A missing or malformed model is not reported here; `load_model` reports it.
    """
    files = [path, *list_data_files(path)]
    if is_pretrained_path(path):
        files += list_repository_files(path)
    elif is_mlflow_path(path):
        with suppress(InputError):
            manifest = read_manifest(path)
            files += [manifest.path, manifest.model_file]
            if manifest.code_directory:
                files += manifest.code_directory.rglob("*")
    if options.code:
        files += [options.code, *options.code.parent.glob("*.py")]
    return [file for file in dict.fromkeys(files) if file.is_file()]
