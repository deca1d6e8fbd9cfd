"""Reading a saved explanation as an operand."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from xplain_cli.exceptions import InputError
from xplain_cli.io.results.image_result import MapResult
from xplain_cli.io.results.loading import read_result
from xplain_cli.methods.shap.result import ShapResult
from xplain_cli.results.result import Result
from xplain_cli.workflows.diff.unstructured.operands import is_unstructured_result

_LOCAL_COMMANDS = ("shap", "lime", "saliency")


def read_saved_result(
    path: Path, list_result_types: Callable[[str], Sequence[type[Result]]]
) -> tuple[Result, str]:
    """Return the result at `path`, and the SHA-256 of its JSON.

    It is a table's SHAP result, or a result of `shap`, `lime` or `saliency` on images or text.
    """

    def make_error(command: str) -> InputError:
        return InputError(f"{path} is a result of `xplain {command}`; expected `xplain shap`.")

    def get_result_types(command: str) -> Sequence[type[Result]]:
        if command not in _LOCAL_COMMANDS:
            raise make_error(command)
        return list_result_types(command)

    result, sha256 = read_result(path, get_result_types)
    if isinstance(result, MapResult):
        _attach_maps(result, path.with_name(Path(result.maps.file).name))
    if is_unstructured_result(result):
        return result, sha256
    if not isinstance(result, ShapResult):
        raise make_error(result.command)
    features = set(result.features)
    if any(row.values.keys() != features for row in result.rows):
        raise InputError(
            f"{path} is not a complete result (a row lacks some features). Save it again."
        )
    return result, sha256


def _attach_maps(result: MapResult, path: Path) -> None:
    """Memory-map the maps, if their file is complete. Decisions can be compared without them."""
    with suppress(OSError, ValueError, EOFError):
        maps = np.load(path, mmap_mode="r", allow_pickle=False)
        if maps.shape == tuple(result.maps.shape):
            result.loaded_arrays[result.maps.file] = maps
