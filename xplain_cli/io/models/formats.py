"""The table of model file formats: how each is detected from its contents, and loaded."""

import io
import pickle
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from xplain_cli.exceptions import InputError
from xplain_cli.io.models import native, onnx_files
from xplain_cli.io.models.decompression import decompress_model, validate_archive_size
from xplain_cli.io.models.extras import check_extra_installed
from xplain_cli.io.models.pickles import load_pickle
from xplain_cli.io.models.unpickle_policy import UnpicklePolicy
from xplain_cli.models.options import ModelOptions

_PYTORCH_SUFFIXES = (".pt", ".pth", ".pt2", ".safetensors")
_PYTORCH_MEMBERS = ("/data.pkl", "archive_format", "/version", "exported_program.json")
_LEGACY_PYTORCH_MAGIC = pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2)
_SKOPS_MEMBER = "schema.json"
_TABLE_SUFFIXES = {".csv", ".tsv", ".parquet"}


@dataclass(frozen=True)
class ModelFile:
    """The contents of a model file, and the options for loading it."""

    path: Path
    content: bytes
    payload: bytes
    """`content` decompressed. For a zip archive: skops's non-array members, or else empty."""
    member_names: Sequence[str]
    """The members of a zip archive; empty for other files."""
    options: ModelOptions
    code_directory: Path | None
    """The code that MLflow logged with the model."""

    def build_policy(self) -> UnpicklePolicy:
        return UnpicklePolicy.from_options(self.path, self.options, self.code_directory)


class ModelFormat(NamedTuple):
    """The functions that detect and load one file format."""

    detect: Callable[[ModelFile], bool]
    load: Callable[[ModelFile], Any]
    """Returns an estimator, a bundle, a Network or an OnnxFile, importing its library then."""


def parse_model_file(
    path: Path, content: bytes, options: ModelOptions, code_directory: Path | None
) -> ModelFile:
    """Decompress `content` or list its members, within the limits of `decompression`."""
    if not content.startswith(b"PK\x03\x04"):
        payload = decompress_model(path, content)
        return ModelFile(path, content, payload, (), options, code_directory)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        validate_archive_size(path, archive, len(content))
        names = archive.namelist()
        if _SKOPS_MEMBER in names:
            payload = b"".join(archive.read(name) for name in names if not name.endswith(".npy"))
        elif any(name.endswith(_PYTORCH_MEMBERS) for name in names):
            payload = b""
        else:
            raise ValueError("it is a zip archive, but neither skops's nor PyTorch's")
    return ModelFile(path, content, payload, names, options, code_directory)


def _is_pytorch(file: ModelFile) -> bool:
    return (
        (bool(file.member_names) and not _is_skops(file))
        or file.path.suffix.lower() in _PYTORCH_SUFFIXES
        or file.payload.startswith(_LEGACY_PYTORCH_MAGIC)
    )


def _is_skops(file: ModelFile) -> bool:
    return _SKOPS_MEMBER in file.member_names


def _is_pickle(file: ModelFile) -> bool:
    return file.payload.startswith(pickle.PROTO) or file.payload.endswith(pickle.STOP)


def _load_pytorch(file: ModelFile) -> Any:
    check_extra_installed(f"{file.path} is a PyTorch file, and opening it", "torch")
    from xplain_cli.io.models.torch.modules import load_network

    return load_network(file.path, file.content, file.options)


def _load_skops(file: ModelFile) -> Any:
    from xplain_cli.io.models.skops_files import load_skops

    return load_skops(file.content, file.build_policy())


MODEL_FORMATS: dict[str, ModelFormat] = {
    "pytorch": ModelFormat(_is_pytorch, _load_pytorch),
    "skops": ModelFormat(_is_skops, _load_skops),
    "onnx": ModelFormat(
        lambda file: onnx_files.is_onnx(file.payload),
        lambda file: onnx_files.load_onnx(file.path, file.payload, file.options),
    ),
    "xgboost": ModelFormat(
        lambda file: native.is_xgboost(file.payload),
        lambda file: native.load_xgboost(file.payload),
    ),
    "lightgbm": ModelFormat(
        lambda file: native.is_lightgbm(file.payload),
        lambda file: native.load_lightgbm(file.payload),
    ),
    "catboost": ModelFormat(
        lambda file: native.is_catboost(file.payload),
        lambda file: native.load_catboost(file.path, file.payload),
    ),
    "pickle": ModelFormat(_is_pickle, lambda file: load_pickle(file.payload, file.build_policy())),
}
"""In order of detection. Pickle is last, because protocols 0 and 1 have no magic number."""


def detect_format(file: ModelFile) -> str:
    """Return the first key of MODEL_FORMATS that matches `file`, or raise InputError."""
    for name, model_format in MODEL_FORMATS.items():
        if model_format.detect(file):
            return name
    if _TABLE_SUFFIXES.intersection(map(str.lower, file.path.suffixes)):
        raise InputError(f"{file.path} is a table, not a model. Pass MODEL first and DATA second.")
    raise InputError(
        f"{file.path} is not a model in a supported format. Pass a pickle, joblib, skops, ONNX "
        "or PyTorch file, a booster's native file or an MLflow directory, and then the table."
    )
