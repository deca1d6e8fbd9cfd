"""Locating, downloading and hashing the files of a Hugging Face or timm model."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from xplain_cli.exceptions import InputError, summarize_exception, translate_exceptions
from xplain_cli.io.models.extras import check_extra_installed
from xplain_cli.io.tables.file_source import make_read_error, reject_lfs_pointer

HUB_PREFIX = "hf://"
_CONFIG_NAME = "config.json"
_METADATA_PATTERNS = ("*.json", "*.txt", "*.model")
_SAFETENSORS_PATTERN, _PICKLED_WEIGHTS_PATTERN = "*.safetensors", "pytorch_model*.bin"
_MODEL_PATTERNS = (
    *_METADATA_PATTERNS,
    _SAFETENSORS_PATTERN,
    _PICKLED_WEIGHTS_PATTERN,
    "*.pth",
    "*.py",
)
_LFS_POINTER_SIZE = 1024


@dataclass(frozen=True)
class Repository:
    """A local directory with the files of one model."""

    name: str
    """What error messages call the model: the directory, or hf://NAME."""
    directory: Path

    def read_json(self, file_name: str = _CONFIG_NAME) -> dict[str, Any]:
        """Return the object in a JSON file, or an empty dict if the file does not exist."""
        path = self.directory / file_name
        if not path.is_file():
            return {}
        try:
            return dict(json.loads(path.read_text("utf-8-sig")))
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"{self.name}: {file_name} is not a JSON object ({summarize_exception(error)}). "
                "Save or download the model again."
            ) from error

    @contextmanager
    def restrict_network(self) -> Iterator[None]:
        """Put huggingface_hub in offline mode, unless the model was given as hf://NAME.

        transformers looks up a backbone that config.json names even with `local_files_only`.
        """
        from huggingface_hub import constants

        was_offline = constants.HF_HUB_OFFLINE
        constants.HF_HUB_OFFLINE = was_offline or not self.name.startswith(HUB_PREFIX)
        try:
            yield
        finally:
            constants.HF_HUB_OFFLINE = was_offline

    def compute_sha256(self) -> str:
        """Return one digest of the names and contents of the model's files."""
        digest = hashlib.sha256()
        for path in list_repository_files(self.directory):
            try:
                with path.open("rb") as file:
                    reject_lfs_pointer(path, file.read(_LFS_POINTER_SIZE))
                    file.seek(0)
                    digest.update(path.name.encode(errors="surrogateescape"))
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            except OSError as error:
                raise make_read_error(path, error) from error
        return digest.hexdigest()


def get_hub_name(path: Path) -> str | None:
    """Return the NAME of hf://NAME, or None for a local path. `Path` keeps one of the slashes."""
    return "/".join(path.parts[1:]) if path.parts[:1] == (HUB_PREFIX.rstrip("/"),) else None


def is_pretrained_path(path: Path) -> bool:
    """Whether `path` is hf://NAME, or a directory with a config.json and no MLflow manifest."""
    return get_hub_name(path) is not None or (
        (path / _CONFIG_NAME).is_file() and not (path / "MLmodel").exists()
    )


def list_repository_files(directory: Path) -> list[Path]:
    """List the configuration, vocabulary, weight and code files in `directory`, by name."""
    paths = {path for pattern in _MODEL_PATTERNS for path in directory.glob(pattern)}
    return sorted(filter(Path.is_file, paths))


def open_repository(path: Path, trust: bool) -> Repository:
    """Return the directory `path`, or download hf://NAME[@REVISION] to Hugging Face's cache.

    Python files are downloaded only with `trust`. A local directory never uses the network.
    """
    hub_name = get_hub_name(path)
    if hub_name is None:
        return Repository(str(path), path)
    name = HUB_PREFIX + hub_name
    check_extra_installed(f"Opening {name}", "transformers", "huggingface_hub", "torch")
    repository_id, _, revision = hub_name.partition("@")
    patterns = [*_METADATA_PATTERNS, _SAFETENSORS_PATTERN, *(["*.py"] if trust else [])]
    with translate_exceptions(
        f"Cannot download {name}",
        "Check the name and the network, and set HF_TOKEN for a private model. A model "
        "directory needs no network.",
    ):
        directory = _download_files(repository_id, revision, patterns)
        if not any(directory.glob(_SAFETENSORS_PATTERN)):
            _download_files(repository_id, directory.name, [_PICKLED_WEIGHTS_PATTERN])
    return Repository(name, directory)


def _download_files(repository_id: str, revision: str, patterns: list[str]) -> Path:
    """Download the top-level files that match `patterns`; the directory is named by its commit."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    with disable_progress_bars():
        return Path(
            snapshot_download(
                repository_id,
                revision=revision or None,
                allow_patterns=patterns,
                ignore_patterns=["*/*"],
                max_workers=1,  # one weights file dominates the time
            )
        )
