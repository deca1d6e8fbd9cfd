"""Loading an ONNX file so that onnxruntime reads and runs nothing else.

External tensor data is copied into the graph here, and onnxruntime receives only bytes.
"""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from xplain_cli.exceptions import InputError, format_list
from xplain_cli.io.models.extras import check_extra_installed
from xplain_cli.models.options import ModelOptions

if TYPE_CHECKING:
    from xplain_cli.models.onnx.model import OnnxModel

# Protobuf has no magic number. A model starts with `ir_version` and the tag of a later field.
_HEADER = re.compile(rb"\x08[\x01-\x3f][\x12\x1a\x22\x28\x32\x3a\x42]")
_BUILT_IN_DOMAINS = {"", "ai.onnx", "ai.onnx.ml", "com.microsoft"}
_NATIVE_CODE_OPERATORS = {"EPContext", "Snpe", "PythonOp", "ATen"}
_DATA_SUFFIXES = (".data", "_data")
_MAX_MODEL_BYTES = 2**31 - 1
"""The limit of a protobuf message."""


class OnnxFile(NamedTuple):
    """A loaded ONNX model, with the digest of its graph and its external data."""

    model: OnnxModel
    sha256: str
    """The digest of the graph followed by its external data."""


def is_onnx(content: bytes) -> bool:
    """Whether `content` starts like an ONNX model."""
    return _HEADER.match(content) is not None


def is_onnx_proto(source: Any) -> bool:
    """Whether `source` is an `onnx.ModelProto`, without importing onnx."""
    return type(source).__name__ == "ModelProto" and "onnx" in type(source).__module__


def list_data_files(path: Path) -> list[Path]:
    """List the paths at which exporters put the external data of the model at `path`."""
    names = [path.name + suffix for suffix in _DATA_SUFFIXES] + [f"{path.stem}.data"]
    return [path.parent / name for name in names]


def load_onnx(path: Path | None, content: bytes, options: ModelOptions) -> OnnxFile:
    """Load the model in `content`, read from `path` unless it was in memory."""
    subject = str(path or "The model")
    purpose = f"{subject} is an ONNX model, and opening it"
    check_extra_installed(purpose, "onnx", "onnx", "onnxruntime")
    import onnx

    from xplain_cli.models.networks.output_spec import read_class_names
    from xplain_cli.models.onnx.model import OnnxModel

    proto = onnx.ModelProto.FromString(content)
    if not proto.graph.node:
        raise ValueError("its graph has no nodes")
    messages = list(_iter_messages(proto))
    _check_operators(
        subject, proto, [message for message in messages if isinstance(message, onnx.NodeProto)]
    )
    digest, byte_count = hashlib.sha256(content), len(content)
    for tensor in messages:
        if isinstance(tensor, onnx.TensorProto) and tensor.data_location == tensor.EXTERNAL:
            entries = {entry.key: entry.value for entry in tensor.external_data}
            data_path = _resolve_data_file(path, entries.get("location", ""), options.trust)
            data = _read_range(data_path, entries, _MAX_MODEL_BYTES - byte_count)
            digest.update(data)
            byte_count += len(data)
            tensor.raw_data, tensor.data_location = data, tensor.DEFAULT
            del tensor.external_data[:]
    model = OnnxModel.from_proto(proto, options.outputs, read_class_names(options.classes))
    return OnnxFile(model, digest.hexdigest())


def _iter_messages(message: Any) -> Iterator[Any]:
    """Yield every nested message: tensors also occur in attributes, subgraphs and functions."""
    yield message
    for descriptor in message.DESCRIPTOR.fields:
        if descriptor.message_type is None:
            continue
        value = getattr(message, descriptor.name)
        if not hasattr(value, "DESCRIPTOR"):  # a repeated field
            for member in value:
                yield from _iter_messages(member)
        elif message.HasField(descriptor.name):
            yield from _iter_messages(value)


def _check_operators(subject: str, proto: Any, nodes: list[Any]) -> None:
    functions = {(function.domain, function.name) for function in proto.functions}
    custom_operators = {
        f"{node.domain}.{node.op_type}"
        for node in nodes
        if (node.domain not in _BUILT_IN_DOMAINS and (node.domain, node.op_type) not in functions)
        or node.op_type in _NATIVE_CODE_OPERATORS
    }
    if custom_operators:
        raise InputError(
            f"{subject} was not opened: it uses {format_list(sorted(custom_operators))}, and "
            "xplain runs no custom operators or compiled code. Export it with standard operators."
        )


def _resolve_data_file(path: Path | None, location: str, is_trusted: bool) -> Path:
    """Return the file at `location`, if the model at `path` may read it."""
    if path is None:
        raise InputError(
            f"The ONNX model keeps tensors in {location!r}. Pass the path of its file, or load it "
            "with its external data."
        )
    data_path = path.parent / location
    # In a Hugging Face cache, both files are symbolic links into one directory.
    directories = (path.parent.resolve(), path.resolve().parent)
    if not any(data_path.resolve().is_relative_to(directory) for directory in directories):
        raise InputError(
            f"{path} was not opened: it reads tensors from {location!r}, which is outside its "
            "directory. Save it again as one file."
        )
    if not (is_trusted or data_path in list_data_files(path)):
        raise InputError(
            f"{path} was not opened: it reads tensors from {location!r}, and only a file named "
            f"after the model, such as {path.name}.data, is read by default. If that file belongs "
            "to the model, pass --trust."
        )
    if not data_path.is_file():
        raise InputError(f"{path} keeps its tensors in {data_path}, which is missing. Copy it too.")
    return data_path


def _read_range(path: Path, entries: dict[str, str], max_bytes: int) -> bytes:
    """Read the `offset` and `length` in `entries`, which default to the whole file."""
    file_size, offset = path.stat().st_size, int(entries.get("offset", 0))
    length = int(entries.get("length", file_size - offset))
    if not 0 <= offset <= offset + length <= file_size:
        raise EOFError(f"{path.name} is truncated")
    if length > max_bytes:
        raise InputError(f"With {path}, the ONNX model exceeds the limit of 2 GiB.")
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(length)
